"""The files of the frameworks whose models `bench convert` brings into ONNX."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Foreign:
    name: str
    graphs: tuple[str, ...]  # The suffixes of its graph's file, the preferred one first.
    weights: str

    def is_graph(self, path: Path, head: bytes) -> bool:
        """A model's folder often holds other JSON."""
        suffix = path.suffix.lower()
        return suffix in self.graphs and (suffix != ".json" or b'"base_code"' in head)


PADDLE = Foreign(name="Paddle", graphs=(".json", ".pdmodel"), weights=".pdiparams")
CAFFE = Foreign(name="Caffe", graphs=(".prototxt",), weights=".caffemodel")
KNOWN = (PADDLE, CAFFE)
