"""Each variant on one backend.

A backend that is slow to load anything is given several tiny models side by side in one. That can
only clear them: whatever is not right there is tried again, and in the end alone.
"""

from __future__ import annotations

import itertools
import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from accelbench.errors import one_line
from accelbench.graph import census
from accelbench.graph.schema import onnx
from accelbench.measure import disclose
from accelbench.probing import judge, predict, tiny
from accelbench.probing.narrowed import NotNarrowedError, narrowed
from accelbench.probing.results import Cell, Column, Tried
from accelbench.probing.subject import Ran, Subject
from accelbench.probing.suite import Entry, Progress
from accelbench.probing.tasks import BY_HAND
from accelbench.probing.tiny import Tiny
from accelbench.report import Reason

SLOW_S = 0.25  # For one tiny model.
_TIMED_ALONE = 2  # The first may bear the cost of starting up.
_MOST_TOGETHER = 16
_FAILURES = {"crash": "crash: ", "timeout": "timeout: ", "oom": "out of memory: "}


class _Part(NamedTuple):
    entry: Entry
    tiny: Tiny


def column(
    subject: Subject, entries: Sequence[Entry], models: Mapping[str, int], progress: Progress
) -> Column:
    """`models` has their sizes in bytes."""
    wanted = [one for one in entries if not one.models.keys().isdisjoint(models)]
    trials = _Trials(subject, len(wanted), progress)
    trials.make(wanted)
    tried = {cell.status for cell in trials.cells.values()} - {"not_probed"}
    if tried == {"unsupported"} and subject.runtime.backend.name == "runner":
        trials.notes[f"No tiny model ran. Does the runner load ONNX? If not: {BY_HAND}."] = None
    return Column(
        backend=subject.runtime.backend.label,
        version=subject.runtime.identity.version,
        notes=list(trials.notes),
        variants=[
            Tried(variant=number, status=cell.status, detail=cell.detail)
            for number, cell in sorted(trials.cells.items())
        ],
        models=[
            predict.outlook(model, wanted, trials.cells, fits=subject.can_address(size_bytes))
            for model, size_bytes in models.items()
        ],
    )


class _Trials:
    def __init__(self, subject: Subject, count: int, progress: Progress) -> None:
        self.cells: dict[int, Cell] = {}
        self.notes: dict[str, None] = {}
        self._subject, self._count, self._progress = subject, count, progress

    def make(self, entries: Sequence[Entry]) -> None:
        parts = filter(None, map(self._part, entries))
        seconds = []
        for part in itertools.islice(parts, _TIMED_ALONE):
            began = time.monotonic()
            self._try([part])
            seconds.append(time.monotonic() - began)
        most = _MOST_TOGETHER if min(seconds, default=0) >= SLOW_S else 1
        waiting: dict[object, list[_Part]] = {}
        for part in parts:
            alike = (*sorted(part.entry.use.opsets.items()), part.tiny.precision)
            waiting.setdefault(alike, []).append(part)
            if len(waiting[alike]) == most:
                self._try(waiting.pop(alike))
        for rest in waiting.values():
            self._try(rest)

    def _part(self, entry: Entry) -> _Part | None:
        folder = self._subject.new_folder()
        try:
            made = entry.make(folder)
            if precision := self._subject.narrows_to:
                (path := folder / "model.onnx").write_bytes(made.model.SerializeToString())
                path = narrowed([path], made.items, precision, self._subject.runtime.backend)[0]
                model = onnx.ModelProto.FromString(path.read_bytes())
                made = replace(made, model=model, precision=census.precision(model))
            return _Part(entry, made)
        except (tiny.UnmadeError, NotNarrowedError) as error:
            self.cells[entry.number] = Cell(status="not_probed", detail=one_line(str(error)))
            return None
        finally:
            shutil.rmtree(folder)

    def _try(self, parts: Sequence[_Part]) -> None:
        self._progress(self._subject.runtime.backend.label, len(self.cells) / self._count)
        if len(parts) == 1:
            self.cells[parts[0].entry.number] = self._alone(parts[0].tiny)
            return
        found = self._run(tiny.side_by_side([one.tiny for one in parts]))
        for group in self._in_doubt(parts, found):
            self._try(group)

    def _alone(self, made: Tiny) -> Cell:
        cell = self._judged(made)
        # Some converters take a size that a node computes, and not one that the model is fed.
        if cell.status == "unsupported" and (other := tiny.with_sizes_computed(made)):
            again = self._judged(other)
            return cell if again.status == "unsupported" else again
        return cell

    def _judged(self, made: Tiny) -> Cell:
        judgements = []

        def is_right(ran: Ran) -> bool:
            judgements.append(judge.outputs(made.right, ran.outputs, ran.precision))
            return not judgements[-1].problem

        found = self._run(made, is_right)
        if isinstance(found, Reason):
            return Cell(status="unsupported", detail=_FAILURES.get(found.kind, "") + found.detail)
        return self._cell(found, judgements[-1])

    def _run(self, made: Tiny, is_right: Callable[[Ran], bool] = lambda _: True) -> Ran | Reason:
        subject = self._subject
        path = subject.new_folder() / "model.onnx"
        path.write_bytes(made.model.SerializeToString())
        found = subject.run([path], made.items, subject.limits.timeout_seconds, is_right)
        shutil.rmtree(path.parent)
        return found

    def _in_doubt(self, parts: Sequence[_Part], found: Ran | Reason) -> list[Sequence[_Part]]:
        """The groups to try next. The other parts are settled."""
        if isinstance(found, Reason):
            if found.kind == "timeout":  # Each half that hung would cost the whole wait again.
                return [[one] for one in parts]
            return _divided(parts, found.detail)
        if (placement := found.findings.placement) and placement.cpu_operators:
            return _divided(parts, " ".join(placement.cpu_operators))
        doubted: list[Sequence[_Part]] = []
        for index, part in enumerate(parts):
            start = tiny.prefix(index)
            own = [
                {name.removeprefix(start): one[name] for name in one if name.startswith(start)}
                for one in found.outputs
            ]
            cell = self._cell(found, judge.outputs(part.tiny.right, own, found.precision))
            if cell.status == "wrong":
                doubted.append([part])
            else:
                self.cells[part.entry.number] = cell
        return doubted

    def _cell(self, found: Ran, judgement: judge.Judgement) -> Cell:
        if judgement.problem:
            return Cell(status="wrong", detail=one_line(judgement.problem))
        told, is_chip = found.findings, self._subject.runtime.hardware != "cpu"
        if told.placement and told.placement.cpu_operators:
            left = disclose.counted(told.placement.cpu_operators)
            return Cell(status="cpu", detail=one_line(f"left on the CPU: {left}"))
        if is_chip and told.hardware == "cpu":
            return Cell(status="cpu", detail=one_line("; ".join(told.fallbacks)) or "all of it")
        if is_chip and told.placement is None:
            self.notes["It does not say where nodes run, so one on the CPU counts as right."] = None
        remarks = filter(None, (judgement.doubt, *told.fallbacks))
        return Cell(status="right", detail=one_line("; ".join(remarks)) or None)


def _divided(parts: Sequence[_Part], complaint: str) -> list[Sequence[_Part]]:
    """Each whose operator is named, and the rest together; or else two halves."""
    words = set(re.findall(r"\w+", complaint))
    named = [one for one in parts if one.entry.use.node.op_type in words]
    if not named:
        return [parts[: len(parts) // 2], parts[len(parts) // 2 :]]
    rest = [one for one in parts if one.entry.use.node.op_type not in words]
    return [*([one] for one in named), *([rest] if rest else [])]
