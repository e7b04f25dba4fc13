"""The method: the timed loop, and the pure functions that turn evidence into figures."""
