"""Figures for docs/performance.md. From tests/, run one with `python -m benchmarks.NAME`.

Each prints what it measured, and exits 1 if a target is missed.
"""
