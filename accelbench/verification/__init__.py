"""`bench verify`: every figure of a report, computed again from its evidence."""
