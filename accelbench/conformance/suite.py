"""Make the models, have each trial made in a process of its own, and gather the outcomes."""

from __future__ import annotations

import hashlib
import itertools
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from accelbench import config, lifetime, preparation
from accelbench.backend_findings import Artifact
from accelbench.conformance import child, models, plan, whole_run
from accelbench.conformance.checks import CHECKS, Outcome, SkipError, Status, Verdict, combined
from accelbench.conformance.tasks import Event, Offer, Task
from accelbench.errors import InputError, one_line
from accelbench.job import BackendChoice, Limits, ModelRequest
from accelbench.measure import verdict
from accelbench.messages import Failed, Identified, Prepared

_WORKER = "accelbench.conformance.worker"

Tell = Callable[[str], None]


def judge(
    choice: BackendChoice,
    wanted: Sequence[str] = CHECKS,
    *,
    notice: Tell = lambda _: None,
    progress: Tell = lambda _: None,
    patience_s: float | None = None,
) -> Verdict:
    """`choice` has its interpreter settled. Raises `InputError` if it cannot be used at all."""
    folder = lifetime.make_run_dir()
    try:
        suite = _Suite(choice, folder, notice, patience_s)
        with child.holding_machine(notice):
            offer = suite.identify()
            for trial in plan.trials(offer, wanted) if offer else ():
                progress(", ".join(trial.checks))
                suite.make(trial)
        if offer and "run" in wanted:
            progress("run")
            suite.run()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    # A check that was made only to serve another still counts if it fails.
    failed = {one.check for one in suite.outcomes if one.status == "failed"}
    return Verdict(
        backend=(offer.runtime.backend if offer else choice).label,
        version=offer.runtime.identity.version if offer else None,
        python=choice.python,
        conforms=False if failed else set(wanted) == set(CHECKS) or None,
        checks=combined(suite.outcomes, (one for one in CHECKS if one in {*wanted, *failed})),
    )


class _Suite:
    def __init__(
        self, choice: BackendChoice, folder: Path, notice: Tell, patience_s: float | None
    ) -> None:
        self.outcomes: list[Outcome] = []
        self._choice, self._folder, self._notice = choice, folder, notice
        defaults = config.overlay(config.shipped().defaults)
        self._limits = Limits(**{key: defaults[key] for key in Limits.__struct_fields__})
        self._patience_s = patience_s
        self._offer: Offer | None = None
        self._numbers = itertools.count()
        # So that a converter that has been mended, or broken, runs again.
        self._environment = child.with_empty_cache(folder / "home", choice.python)

    def identify(self) -> Offer | None:
        self._ask(Task(choice=self._choice, checks=["identity"]), self._new_folder())
        if self._offer and not self._offer.has_streams:
            self._note("streams", "skipped", "it makes one call at a time")
        return self._offer

    def make(self, trial: plan.Trial) -> None:
        assert self._offer is not None
        folder, runtime = self._new_folder(), self._offer.runtime
        choice = replace(
            runtime.backend, threads=trial.threads, streams=trial.streams, precision=trial.precision
        )
        runtime = replace(runtime, backend=choice)
        try:
            prepared = [self._prepare(name, runtime, trial.batch, folder) for name in trial.models]
        except SkipError as error:
            self._note(trial.checks[0], "skipped", f"{trial.precision}: {error}")
            return
        task = Task(
            choice=choice,
            checks=list(trial.checks),
            models=prepared,
            batch=trial.batch,
            ends_abruptly=trial.ends_abruptly,
        )
        with self._watching([Path(one.artifact.path).parent for one in prepared]):
            self._ask(task, folder)

    def run(self) -> None:
        folder = self._new_folder()
        model, report = models.write("plain", folder / "model"), folder / "report.json"
        command = whole_run.command(self._choice, model, report)
        with self._watching([model.parent]):
            ended = child.see_through(command, folder / "log", self._environment, self._limit_s())
        self.outcomes.append(whole_run.outcome(report, ended))

    def _prepare(self, name: str, runtime: Identified, batch: int, folder: Path) -> Prepared:
        """As a user's model is. A run refuses one that ONNX Runtime lacks an operator for."""
        stand_in = "plain" if name == "unknown" else name
        request = ModelRequest(
            name=name,
            path=str(models.write(stand_in, folder / "models" / stand_in)),
            shapes={},
            ranges=models.RANGES.get(name, {}),
            backend=runtime.backend,
            batches=[batch],
            warmup=0,
            min_seconds=0,
            min_calls=1,
            repeats=0,
            limits=self._limits,
        )
        prepared = preparation.prepare(request, runtime, folder / name, lambda *_: None)
        if isinstance(prepared, Failed):
            raise SkipError(prepared.reason.detail)
        if why_not := verdict.save_reference(prepared, batch, threads=1):
            raise InputError(f"The right outputs cannot be had: {why_not}. Reinstall onnxruntime.")
        if name == stand_in:
            return prepared
        path = models.write(name, folder / "models" / name)
        stat, files = path.stat(), [str(path)]
        artifact = Artifact(path=files[0], files=files, sha256=_hash(path), size_bytes=stat.st_size)
        return replace(prepared, path=files[0], modified_ns=stat.st_mtime_ns, artifact=artifact)

    def _ask(self, task: Task, folder: Path) -> None:
        (asked := folder / "task.json").write_bytes(msgspec.json.encode(task))
        (answer := folder / "answer.jsonl").touch()
        events: list[Event] = []

        def hear() -> None:
            for line in answer.read_bytes().split(b"\n")[len(events) : -1]:
                events.append(event := msgspec.json.decode(line, type=Event))
                if event.notice:
                    self._notice(event.notice)

        python = self._choice.python
        command = lifetime.module_command(_WORKER, str(asked), str(answer), python=python)
        ended = child.see_through(command, folder / "log", self._environment, self._limit_s(), hear)
        if refusal := next((one.refusal for one in events if one.refusal), None):
            raise InputError(refusal)
        if not events and ended.status is not None:
            cause = lifetime.last_words(folder / "log") or f"it {ended.how}. Check that it is one"
            raise InputError(f"{python or sys.executable} cannot run {self._choice.label}: {cause}")
        self._offer = next((one.offer for one in events if one.offer), self._offer)
        outcomes = [one.outcome for one in events if one.outcome]
        self.outcomes += outcomes
        if not any(one.is_last for one in events):
            unmade = task.checks[len(outcomes) :]
            when = "" if unmade else "as the session closed, "
            self._note((unmade or task.checks)[0], "failed", f"{when}its process {ended.how}")
        if ended.left:
            ending = "was killed" if task.ends_abruptly else "ended"
            remedy = "start programs with `accelbench.plugin.Tool`"
            self._note("processes", "failed", f"it {ending}, and left {ended.left[0]}; {remedy}")
        elif task.models:
            self._note("processes", "passed", "none is left, even by a process that is killed")

    @contextmanager
    def _watching(self, folders: list[Path]) -> Iterator[None]:
        def look() -> dict[Path, tuple[str, int]]:
            files = (one for folder in folders for one in folder.rglob("*") if one.is_file())
            return {file: (_hash(file), file.stat().st_mtime_ns) for file in files}

        before = look()
        yield
        after = look()
        if changed := [file for file in before if before[file] != after.get(file)]:
            self._note("source", "failed", f"it changed {changed[0].name}; work on a copy")
        elif added := [file for file in after if file not in before]:
            detail = f"it wrote {added[0].name} beside the model; use `work.scratch`"
            self._note("source", "failed", detail)
        else:
            self._note("source", "passed", "the model and its folder are untouched")

    def _limit_s(self) -> float:
        runtime, limits = self._offer and self._offer.runtime, self._limits
        is_slow = runtime and (runtime.compiles or runtime.converts)
        return self._patience_s or (
            limits.prepare_timeout_seconds if is_slow else limits.timeout_seconds
        )

    def _new_folder(self) -> Path:
        (folder := self._folder / str(next(self._numbers))).mkdir()
        return folder

    def _note(self, check: str, status: Status, detail: str) -> None:
        self.outcomes.append(Outcome(check=check, status=status, detail=one_line(detail, 600)))


def _hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
