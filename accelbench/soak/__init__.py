"""Soak runs: the evidence that they keep, and the verdict that follows from it."""
