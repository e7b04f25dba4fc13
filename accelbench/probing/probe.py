"""The whole of `bench probe`: the matrix, or its tiny models as files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from accelbench import output_file
from accelbench.conformance import child
from accelbench.errors import InputError, one_line
from accelbench.graph.external import weight_files
from accelbench.graph.file import read_model
from accelbench.job import BackendChoice, ModelRequest
from accelbench.probing import examples, matrix, subject, suite, tiny
from accelbench.probing.results import Matrix, Saved
from accelbench.probing.suite import Progress
from accelbench.report_file import to_json
from accelbench.zoo import catalogue

INDEX = "index.json"


def probe(
    requests: Sequence[ModelRequest],
    notice: Callable[[str], None] = lambda _: None,
    progress: Progress = lambda *_: None,
) -> Matrix:
    choices: list[BackendChoice] = []
    choices += (one.backend for one in requests if one.backend not in choices)
    groups = [[one for one in requests if one.backend == choice] for choice in choices]
    with child.holding_machine(notice), ExitStack() as stack:
        # All are opened first, so that one that is missing costs no time.
        subjects = []
        for first, *_ in groups:
            subjects.append(
                stack.enter_context(subject.opened(first.backend, first.limits, notice))
            )
            if len(subjects) > 1:
                subjects[-1].end()
        entries, columns = suite.gather(requests, progress), []
        for opened, group in zip(subjects, groups, strict=True):
            sizes = {one.name: _size_bytes(one) for one in group}
            columns.append(matrix.column(opened, entries, sizes, progress))
            opened.end()
    return Matrix(variants=[one.listed for one in entries], backends=columns)


def _size_bytes(request: ModelRequest) -> int:
    if entry := catalogue.requested(request):
        return entry.size_bytes
    path = Path(request.path or "")
    return sum(one.stat().st_size for one in (path, *weight_files(path, read_model(path))))


def save(
    requests: Sequence[ModelRequest],
    folder: Path,
    notice: Callable[[str], None] = lambda _: None,
    progress: Progress = lambda *_: None,
) -> list[Saved]:
    """`folder` is new or empty, and gets all the files or none."""
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Give --save a new or an empty folder.")
    if not output_file.can_make(folder / INDEX):
        raise InputError(f"Cannot write in {folder}. Give --save another folder.")
    with child.holding_machine(notice), output_file.staging(folder / INDEX) as staging:
        entries, found = suite.gather(requests, progress), list[Saved]()
        for entry in entries:
            progress("writing", len(found) / len(entries))
            operator = re.sub(r"\W", "_", entry.use.node.op_type, flags=re.ASCII)[:60]
            path, names, reason = staging / f"{entry.number:03}-{operator}.onnx", [], None
            try:
                made = entry.make(staging)
            except tiny.UnmadeError as error:
                reason = one_line(str(error))
            else:
                path.write_bytes(made.model.SerializeToString())
                examples.write(path, made.items[0], made.right[0])
                names = [one.name for one in (path, *examples.beside(path))]
            found.append(
                Saved(
                    number=entry.number,
                    models=list(entry.models),
                    files=names,
                    reason=reason,
                    **entry.variant._asdict(),
                )
            )
        (staging / INDEX).write_text(to_json(found), encoding="utf-8")
        every = [INDEX, *(name for one in found for name in one.files)]
        output_file.publish([staging / name for name in every], folder / INDEX)
    return found
