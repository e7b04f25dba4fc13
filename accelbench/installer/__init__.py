"""`bench service`: installing the daemon under systemd."""
