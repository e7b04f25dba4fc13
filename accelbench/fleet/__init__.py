"""Run a plan of work over many boards (docs/fleet.md)."""
