"""The file that a command makes of a model.

source = Source("resnet50")
target = Target(path, source, force=False)  # Refuses before anything is built.
model = source.load()
with target.staged(edited(model)) as staged:
    if answers_agree(staged.path):
        sha256 = staged.publish(Edit(...))
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from accelbench import output_file
from accelbench.errors import InputError
from accelbench.graph import file
from accelbench.graph.schema import onnx
from accelbench.surgery import record, weights
from accelbench.surgery.files import Source
from accelbench.surgery.record import Edit


class Target:
    """Refused at once if it, or a file `beside` it, may not be written."""

    def __init__(
        self, path: Path, source: Source, *, force: bool, beside: Sequence[Path] = ()
    ) -> None:
        self.path, self.source, self._force = path, source, force
        self.require_writable([path, *beside])
        if path.suffix.lower() != ".onnx":  # Runtimes tell a file's format by its suffix.
            raise InputError(f"{path} would be an ONNX file. Give -o a name that ends in .onnx.")

    def require_writable(self, paths: Sequence[Path]) -> None:
        for path in paths:
            output_file.require_writable(path, self.source.kept, self._force)

    @contextmanager
    def staged(self, model: onnx.ModelProto) -> Iterator[Staged]:
        """The model saved under a hidden name. Unless it is published, nothing is left of it."""
        if weights.size_bytes(model) > weights.LARGEST_FILE:
            self.require_writable([weights.data_file(self.path)])
        with output_file.staging(self.path) as folder:
            yield Staged(self, weights.write(model, folder / self.path.name, weights.LARGEST_FILE))


class Staged:
    def __init__(self, target: Target, files: list[Path]) -> None:
        self._target, self.files = target, files
        self.path = files[0]  # Runnable. Files to publish with it are written in its folder.

    def publish(self, edit: Edit, beside: Sequence[Path] = ()) -> str:
        """Record `edit` after the source's own, give the files their names, return their hash."""
        target, staged = self._target, [*self.files, *beside]
        record.append(self.files, [*target.source.edits, edit])
        sha256 = file.model_hash(self.files)
        target.require_writable([target.path.with_name(one.name) for one in staged])
        output_file.publish(staged, target.path)
        return sha256
