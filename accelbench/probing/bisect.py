"""The first node at which a backend fails or goes wrong.

A tensor inside a model is a poor witness: later nodes may hide an error in it, or blow up its
honest rounding. So the backend computes some of the nodes, ONNX Runtime computes all the others,
and it is the model's own outputs that are judged, by the check of a run.
"""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from accelbench.conformance import child
from accelbench.errors import InputError, one_line
from accelbench.graph import walk
from accelbench.graph.schema import onnx
from accelbench.job import ModelRequest
from accelbench.measure.feeds import Tensors
from accelbench.probing import examples, judge, search, subject
from accelbench.probing.narrowed import NotNarrowedError, narrowed
from accelbench.probing.pieces import Piece, Pieces
from accelbench.probing.results import Bisection, Fault, Node
from accelbench.probing.subject import Ran, Subject
from accelbench.probing.suite import Progress
from accelbench.report import Reason
from accelbench.surgery import weights
from accelbench.surgery.activations import RunError, Tap
from accelbench.surgery.files import Source
from accelbench.surgery.record import Edit
from accelbench.surgery.target import Target

WRONG = "wrong_output"
_MOST_ADDED = 32  # Nodes after the fault, to make it show.
_MOST_FUSED = 16


class _Trial(NamedTuple):
    in_model: bool | None  # Whether the whole model goes wrong with it. None if that is unclear.
    alone: Fault | None = None
    item: int = 0  # On which it is furthest off.


def bisect(
    source: Source,
    request: ModelRequest,
    output: Path,
    *,
    force: bool = False,
    notice: Callable[[str], None] = lambda _: None,
    progress: Progress = lambda *_: None,
) -> Bisection:
    target = Target(output, source, force=force, beside=examples.beside(output))
    with (
        child.holding_machine(notice),
        subject.opened(request.backend, request.limits, notice) as opened,
    ):
        return _Hunt(source, opened, progress).find(target)


class _Hunt:
    def __init__(self, source: Source, opened: Subject, progress: Progress) -> None:
        self._source, self._subject, self._progress = source, opened, progress
        self._began, self._pieces = time.monotonic(), Pieces(source)
        self._right = list(map(Tap(source.build(), source.label), source.items))
        self._trials: dict[tuple[int, ...], _Trial] = {}

    def find(self, target: Target) -> Bisection:
        pieces, steps = self._pieces, self._pieces.steps
        result = Bisection(
            model=self._source.label,
            backend=self._subject.runtime.backend.label,
            node_count=len(steps),
            runs=0,
            fault=self._fault,
            nodes=[],
            files=[],
        )
        if self._fault:
            sound, count = search.boundary(0, len(steps), lambda n: self._try(steps[:n]).in_model)
            if count and self._try(steps[:count]).in_model:
                members, note = self._smallest(steps[:count])
                if count - sound > 1:
                    note = f"it cannot be cut closer than nodes {sound + 1} to {count}"
                result = replace(
                    result,
                    node=_described(pieces.wiring.nodes[steps[count - 1]]),
                    position=count,
                    reproduced=self._try(members).alone,
                    note=note,
                )
                result = self._write(members, target, result)
            else:
                note = "it goes away once unused nodes are dropped and functions are inlined"
                result = replace(result, note=f"{note}: try `bench prune`")
        return replace(result, runs=self._subject.runs)

    @cached_property
    def _fault(self) -> Fault | None:
        """Of the whole model: the very file, unless a run would convert that too."""
        source, is_converted = self._source, bool(self._subject.narrows_to)
        try:
            ran = self._run(source.load() if is_converted else None, source.items)
        except NotNarrowedError as error:
            raise InputError(f"{source.label}: {error}. Drop --precision.") from None
        fault = _fault_of(ran, self._right)
        is_random = any(one.op_type in walk.RANDOM for one in walk.every_node(source.outline))
        if fault and fault.kind == WRONG and is_random:
            raise InputError(
                f"{source.label} runs, but draws random numbers, so it has no right outputs. "
                "Cut those nodes off with `bench cut`."
            )
        return fault

    def _smallest(self, faulty: list[int]) -> tuple[list[int], str | None]:
        """The last of those nodes, and as few neighbours as show its fault."""

        def tail(steps: list[int]) -> list[int]:
            count = search.fewest(len(steps), lambda n: self._try(steps[-n:]).in_model)
            return steps[-count:] if count else []

        members = tail(self._pieces.ancestors(faulty[-1])) or tail(faulty)
        note = None
        if len(members) > _MOST_FUSED:
            note = f"no one node is to blame: it builds up over these {len(members)}"
        elif len(members) > 1:
            note = "it is right alone, and fails only after the nodes before it, as a fusion would"
        if self._try(members).alone:
            return members, note
        later = self._pieces.descendants(members)[:_MOST_ADDED]
        if count := search.fewest(len(later), lambda n: bool(self._try(members + later[:n]).alone)):
            amplified = "its own error is within the tolerance, and the nodes after it amplify that"
            return members + later[:count], amplified
        return members, (
            "the small model passes the check alone: its error is within the tolerance, and the "
            "rest of the model amplifies that"
        )

    def _try(self, members: Sequence[int]) -> _Trial:
        if (key := tuple(sorted(members))) not in self._trials:
            piece = self._pieces.piece(key)
            self._trials[key] = self._judged(piece) if piece else _Trial(None)
        return self._trials[key]

    def _judged(self, piece: Piece) -> _Trial:
        try:
            ran = self._run(piece.model, piece.items)
        except NotNarrowedError:
            return _Trial(None)
        alone = _fault_of(ran, piece.right)
        if isinstance(ran, Reason):
            # If the whole model ran, it is the cut that the backend cannot take.
            return (
                _Trial(None) if self._fault and self._fault.kind == WRONG else _Trial(True, alone)
            )
        item = judge.furthest(piece.right, ran.outputs)
        if judge.shapes(ran.outputs) != judge.shapes(piece.right):
            return _Trial(True, alone, item)
        try:
            ends = self._pieces.finish(piece, ran.outputs)
        except RunError:  # Such as an index that is out of range.
            return _Trial(True, alone, item)
        right = [{name: one[name] for name in ends[0]} for one in self._right]
        return _Trial(bool(judge.outputs(right, ends, ran.precision).problem), alone, item)

    def _run(self, model: onnx.ModelProto | None, items: Sequence[Tensors]) -> Ran | Reason:
        opened = self._subject
        expected = math.log2(len(self._pieces.steps) + 1) + 3
        self._progress(f"run {opened.runs + 1}", min(0.95, opened.runs / expected))
        is_slow, limits = opened.runtime.compiles or opened.runtime.converts, opened.limits
        patience_s = limits.prepare_timeout_seconds if is_slow else limits.timeout_seconds
        with self._as_files(model, items) as files:
            try:
                return opened.run(files, items, patience_s)
            finally:
                opened.end()  # Each has a process of its own, as in a run.

    @contextmanager
    def _as_files(
        self, model: onnx.ModelProto | None, items: Sequence[Tensors]
    ) -> Iterator[Sequence[Path]]:
        """As the backend is given it. None is the source itself."""
        opened, folder = self._subject, self._subject.new_folder()
        try:
            files = weights.write(model, folder / "model.onnx") if model else self._source.files
            precision = opened.narrows_to
            yield narrowed(files, items, precision, opened.runtime.backend) if precision else files
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _write(self, members: list[int], target: Target, result: Bisection) -> Bisection:
        piece, item = self._pieces.piece(members), self._try(members).item
        assert piece is not None
        nodes = list(map(_described, piece.model.graph.node))
        edit = Edit(
            command="cut",
            options={"bisect": result.backend},
            changes=[f"kept the {len(nodes)} nodes at which {result.backend} goes wrong"],
            source_sha256=self._source.sha256,
            seconds=time.monotonic() - self._began,
        )
        with (
            self._as_files(piece.model, piece.items) as files,
            target.staged(weights.read(files[0])) as staged,
        ):
            examples.write(staged.path, piece.items[item], piece.right[item])
            staged.publish(edit, examples.beside(staged.path))
        written = [target.path, *examples.beside(target.path)]
        return replace(result, nodes=nodes, files=list(map(str, written)))


def _fault_of(ran: Ran | Reason, right: Sequence[Tensors]) -> Fault | None:
    if isinstance(ran, Reason):
        return Fault(kind=ran.kind, detail=ran.detail)
    problem = judge.outputs(right, ran.outputs, ran.precision).problem
    return Fault(kind=WRONG, detail=one_line(problem)) if problem else None


def _described(node: onnx.NodeProto) -> Node:
    return Node(name=node.name, operator=walk.operator(node), outputs=[*filter(None, node.output)])
