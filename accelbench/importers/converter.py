"""A format's converter, in the interpreter that has it."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from accelbench.backend_findings import Artifact
from accelbench.backends import conversions, converters
from accelbench.backends.base import CannotRunError, size_on_disk
from accelbench.errors import InputError
from accelbench.importers.sources import Source
from accelbench.measure.feeds import Tensors
from accelbench.toolchains import places
from accelbench.zoo.digests import files_hash


def interpreter(source: Source, given: str | None) -> str:
    tool = source.format.tool
    if found := given or places.python(tool):
        return str(found)
    raise InputError(
        f"{source.format.name} models need {tool}, which is not installed. Run: bench setup {tool}"
    )


class Converter:
    """Works on copies in `folder`, under the names that the tools expect."""

    def __init__(self, source: Source, python: str, folder: Path) -> None:
        self._format, self._python, self._folder = source.format, python, folder
        self._versions = self._ask_versions()
        self._graph = folder / f"model{source.graph.suffix.lower()}"
        self._weights = self._graph.with_suffix(self._format.weights)
        shutil.copyfile(source.graph, self._graph)
        shutil.copyfile(source.weights, self._weights)

    def to_onnx(self) -> Artifact:
        """Raises `CannotRunError` for a model that the tool cannot convert."""
        format, files = self._format, (self._graph, self._weights)
        source = Artifact(
            path=str(self._graph),
            files=list(map(str, files)),
            sha256=files_hash(files),
            size_bytes=size_on_disk(*files),
        )
        opset = str(format.opset)
        options = {"opset": opset, **self._versions}
        return conversions.convert(
            source,
            lambda copy, target: self._run("convert", str(copy), str(target), opset),
            suffix=".onnx",
            tool=format.tool,
            version=options.pop(format.tool),
            options=options | {"script": converters.revision(format.script)},
            note=f"from {format.name}",
        )

    def answers(self, feeds: Sequence[Tensors], outputs: Sequence[str]) -> list[Tensors]:
        """The source's own, under the names that its outputs have in ONNX."""
        calls = [self._folder / f"call-{index}.npz" for index in range(len(feeds))]
        for call, feed in zip(calls, feeds, strict=True):
            np.savez(call, *feed.values())
        names = json.dumps({"inputs": list(feeds[0]), "outputs": outputs})
        self._run("run", str(self._graph), names, *map(str, calls))
        answers = []
        for call in calls:
            with np.load(call) as arrays:
                if len(arrays) != len(outputs):
                    raise CannotRunError(f"it has {len(arrays)} outputs, not {len(outputs)}")
                answers.append({name: arrays[f"arr_{at}"] for at, name in enumerate(outputs)})
        return answers

    def _ask_versions(self) -> dict[str, str]:
        tool, answer = self._format.tool, self._folder / "versions.json"
        try:
            self._run("versions", str(answer))
            versions: dict[str, str] = json.loads(answer.read_bytes())
        except (CannotRunError, FileNotFoundError) as error:
            cause = str(error) if isinstance(error, CannotRunError) else "it is not a Python"
            raise InputError(
                f"{self._python} cannot run {tool}: {cause.rstrip('.')}. Run: bench setup {tool}"
            ) from None
        return versions

    def _run(self, *arguments: str) -> None:
        command = [self._python, str(self._format.script), *arguments]
        converters.run(self._format.tool, command, self._folder, refusals=self._format.refusals)
