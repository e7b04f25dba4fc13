"""Regenerates the official models' shipped files. Run as `python -m models.export`."""

import os

# Set before torch, transformers or ONNX Runtime is imported. The exporter needs no network.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
