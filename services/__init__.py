"""One module or folder per process."""
