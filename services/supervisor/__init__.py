"""The process that spawns, paces and ends all the others."""
