"""Why a model is slow (docs/diagnose.md)."""
