"""What the operating system says about this machine and its processes."""
