"""Judging finished results: their warnings."""
