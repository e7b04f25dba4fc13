"""Regenerates the official models' shipped files. Run as `python -m models.export`."""

import os

# Set before torch, transformers or ONNX Runtime is imported.
os.environ.update(
    HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1"
)
