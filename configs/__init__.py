"""The defaults in force."""
