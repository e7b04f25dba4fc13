"""An inference benchmark for edge boards and accelerators.

The public surface is the `bench` command, the config file and the report (docs/architecture.md).
Every module of this package is internal.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
