"""A backend in a process of its own, which is given model after model, and replaced if it fails."""

from __future__ import annotations

import itertools
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from accelbench import lifetime
from accelbench.backend_findings import Artifact, Findings
from accelbench.backends import conversions
from accelbench.conformance import child
from accelbench.errors import InputError, one_line
from accelbench.graph import census, declared, file
from accelbench.job import BackendChoice, Limits
from accelbench.measure import precision, scratch
from accelbench.measure.feeds import Tensors
from accelbench.messages import Identified, Prepared
from accelbench.probing import tasks
from accelbench.probing.tasks import Answer
from accelbench.report import Model, ModelInput, Reason
from accelbench.tools import Tool

_WORKER = "accelbench.probing.worker"
_POLL_S = 0.003
_LEAST_START_S = 120.0  # A short limit for models is none for importing a runtime.
_POLLS_TO_A_LOOK = 10  # Whether the process lives is read from its log, which may be long.
_NARROWER_BY: dict[str | None, int] = {"fp16": 2, "bf16": 2, "int8": 4}


class Ran(NamedTuple):
    outputs: list[Tensors]  # For each item.
    findings: Findings
    precision: str  # The narrowest, by which the outputs are judged.


@contextmanager
def opened(
    choice: BackendChoice, limits: Limits, notice: Callable[[str], None]
) -> Iterator[Subject]:
    """`choice` has its interpreter settled. Raises `InputError` if it cannot be used at all."""
    subject = Subject(choice, limits, lifetime.make_run_dir(), notice)
    try:
        subject.start()
        yield subject
    finally:
        subject.end()
        shutil.rmtree(subject.folder, ignore_errors=True)


class Subject:
    runtime: Identified
    _addresses_bytes: int | None

    def __init__(
        self, choice: BackendChoice, limits: Limits, folder: Path, notice: Callable[[str], None]
    ) -> None:
        self.folder, self.limits = folder, limits
        self.runs = 0  # Of the backend, on any model.
        self._choice, self._notice = choice, notice
        self._environment = child.with_empty_cache(folder / "home", choice.python)
        self._numbers = itertools.count()
        self._tool: Tool | None = None
        self._desk, self._asked, self._told = folder, 0, 0

    @property
    def narrows_to(self) -> str | None:
        """The precision to which a run would convert an fp32 file for it."""
        wanted = self.runtime.backend.precision
        return wanted if wanted in self.runtime.reads else None

    def can_address(self, size_bytes: int) -> bool:
        """A model of that size, were all of it narrowed."""
        least = size_bytes // _NARROWER_BY.get(self.narrows_to, 1)
        return self._addresses_bytes is None or least < self._addresses_bytes

    def new_folder(self) -> Path:
        (folder := self.folder / str(next(self._numbers))).mkdir()
        return folder

    def start(self) -> None:
        self._desk, self._asked, self._told = self.new_folder(), 0, 0
        tasks.notices_path(self._desk).touch()
        python = self._choice.python
        command = lifetime.module_command(_WORKER, str(self._desk), python=python)
        self._tool = Tool(command, self._desk / "log", self._environment)
        answer = self._ask(self._choice, max(self.limits.timeout_seconds, _LEAST_START_S))
        if answer.runtime is None:
            cause = answer.failure.detail if answer.failure else ""
            raise InputError(
                f"{python or sys.executable} cannot run {self._choice.label}: {cause.rstrip('.')}. "
                "Check it with `bench conformance`."
            )
        self.runtime, self._addresses_bytes = answer.runtime, answer.addresses_bytes

    def end(self) -> None:
        if self._tool:
            self._tool.end()
            self._tool = None

    def run(
        self,
        files: Sequence[Path],
        items: Sequence[Tensors],
        patience_s: float,
        is_right: Callable[[Ran], bool] = lambda _: True,
    ) -> Ran | Reason:
        """A crash or a wrong answer that an earlier model may have caused is tried afresh."""
        folder = self.new_folder()
        try:
            prepared = self._prepared(files, items, folder)
            while True:
                if self._tool is None:
                    self.start()
                was_fresh, self.runs = self._asked == 1, self.runs + 1
                answer = self._ask(prepared, patience_s)
                found = _outcome(answer, prepared)
                if isinstance(found, Ran):
                    is_trusted = is_right(found)
                else:  # A converter is a program of its own.
                    is_trusted = found.kind == "unsupported" or answer.step == "converting"
                if is_trusted:
                    return found
                self.end()
                if was_fresh or (isinstance(found, Reason) and found.kind == "timeout"):
                    return found
        finally:
            for used in (folder, self.folder / "home" / conversions.folder().name):
                shutil.rmtree(used, ignore_errors=True)

    def _prepared(self, files: Sequence[Path], items: Sequence[Tensors], folder: Path) -> Prepared:
        graph, sha256 = file.read_model(files[0]), file.model_hash(files)
        inputs = [
            ModelInput(
                name=one.name,
                dtype=one.dtype,
                shape=list(items[0][one.name].shape),
                batch_axis=None,
                values="",
            )
            for one in declared.inputs(graph, items[0])
        ]
        scratch.save_items(folder, items)
        size_bytes, of_graph = sum(one.stat().st_size for one in files), census.precision(graph)
        return Prepared(
            model=Model(name="probe", sha256=sha256, weights="own", inputs=inputs, fixed_batch=1),
            path=str(files[0]),
            size_bytes=size_bytes,
            modified_ns=files[0].stat().st_mtime_ns,
            scratch=str(folder),
            precision=of_graph,
            source_precision=of_graph,
            operators=census.operators(graph),
            runtime=self.runtime,
            artifact=Artifact(
                path=str(files[0]), files=[*map(str, files)], sha256=sha256, size_bytes=size_bytes
            ),
            outputs=declared.outputs(graph),
        )

    def _ask(self, question: object, patience_s: float) -> Answer:
        assert self._tool is not None
        tasks.post(tasks.question_path(self._desk, self._asked), question)
        path, deadline = tasks.answer_path(self._desk, self._asked), time.monotonic() + patience_s
        self._asked += 1
        for turn in itertools.count(1):
            if path.exists():
                break
            time.sleep(_POLL_S)
            if turn % _POLLS_TO_A_LOOK:
                continue
            self._pass_on_notices()
            if (status := self._tool.status()) is not None:
                said = self._tool.last_words()
                detail = f"its process {lifetime.describe_exit(status)}" + f": {said}" * bool(said)
                return Answer(failure=Reason(kind="crash", detail=one_line(detail)))
            if time.monotonic() > deadline:
                detail = f"it gave no answer in {patience_s:g} s"
                return Answer(failure=Reason(kind="timeout", detail=detail))
        answer = msgspec.json.decode(path.read_bytes(), type=Answer)
        if answer.refusal:
            raise InputError(answer.refusal)
        return answer

    def _pass_on_notices(self) -> None:
        lines = tasks.notices_path(self._desk).read_bytes().split(b"\n")[self._told : -1]
        self._told += len(lines)
        for line in lines:
            self._notice(line.decode())


def _outcome(answer: Answer, prepared: Prepared) -> Ran | Reason:
    if answer.failure:
        return answer.failure
    assert answer.findings is not None
    files, told = scratch.Scratch(prepared.scratch, prepared.model, 1), answer.findings.computed_in
    if told and not precision.is_known(told):
        return Reason(kind="unsupported", detail=one_line(f"it computed in {told}"))
    outputs = [scratch.load(files.output_path(call)) for call in range(len(files.orders))]
    return Ran(outputs, answer.findings, precision.narrowest(prepared.precision, told))
