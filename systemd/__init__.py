"""The systemd unit, and what is installed beside it."""
