"""Judging finished results: warnings and verification."""
