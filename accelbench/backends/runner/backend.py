"""A program in any language, which loads the model and times its own loop."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from accelbench import lifetime
from accelbench.backend_findings import Built, Findings, Identity
from accelbench.backends.base import Backend, CannotRunError, Work
from accelbench.backends.runner import COMMAND, KIND, program, wire
from accelbench.backends.runner.session import RunnerSession
from accelbench.errors import InputError, one_line
from accelbench.measure.feeds import Tensors

START_PATIENCE_S = 60.0  # A board takes many seconds to import a runtime.
# As shares of an output's largest value: rounding, and far more than a change of kernel explains.
_THE_SAME, _UNLIKE = 1e-3, 0.25


class Runner(Backend):
    kind = KIND

    def identify(self) -> Identity:
        folder = lifetime.make_run_dir()
        try:
            with self._started(folder) as started:
                started.close()
        except CannotRunError as error:
            cause = one_line(str(error), 600).rstrip(".")
            cause = cause.replace("the runner, while starting,", "it", 1)
            raise InputError(
                f"The runner did not start: {cause}. Check the program and each --option."
            ) from None
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        facts = started.facts
        return Identity(version=f"{facts.runtime} {facts.version}", hardware=facts.hardware)

    def read_artifact(self, work: Work) -> Built:
        with self._started(work.scratch) as started:
            started.ask("load", work.model.path)
            started.close()
        return Built(batch=started.facts.batch, precision=started.facts.precision)

    def load(self, work: Work) -> RunnerSession:
        with self._started(work.scratch) as started:
            began_ns = time.monotonic_ns()
            started.ask("load", work.model.path)
            load_ns = time.monotonic_ns() - began_ns
            self._require_as_asked(started, work)
            return RunnerSession(started, [one.name for one in work.outputs], load_ns)

    def examine(self, work: Work) -> Findings:
        """The loop makes the first call, so that one that computes nothing has no outputs."""
        session = self.load(work)
        try:
            call = session.bind(work.feed())

            def called() -> Tensors:
                call()
                return session.outputs()

            session.loop_once()
            looped, alone = session.outputs(), called()
            # A model that draws random numbers differs from itself.
            if not _is_within(looped, alone, _UNLIKE) and _is_within(called(), alone, _THE_SAME):
                raise CannotRunError(
                    "the runner's loop does not compute what a single call does, "
                    "so it times something else",
                    "crash",
                )
            return session.findings()
        finally:
            session.close()

    @contextmanager
    def _started(self, scratch: Path) -> Iterator[wire.Wire]:
        """With the device open. It is ended only if the block fails."""
        options, working_dir = dict(self.choice.options), Path(self.choice.working_dir)
        command = program.locate(options.pop(COMMAND, None), working_dir)
        if spaced := [key for key in options if len(key.split()) != 1]:
            raise InputError(f"The option {one_line(spaced[0], 60)!r} is not one word. Rename it.")
        threads = self.choice.threads or 1
        program.clear_leftovers(scratch)
        started = wire.Wire(program.Program(command, working_dir, scratch, threads))
        try:
            started.program.patience_s = START_PATIENCE_S
            started.ask("hello", wire.VERSION)
            if started.facts.protocol != wire.VERSION:
                raise wire.rubbish("hello", f"it lacks the line `protocol {wire.VERSION}`")
            for key, value in options.items():
                started.ask("option", key, value)
            started.ask("start", threads, self.choice.precision or "default", _cache(scratch))
            for key in ("runtime", "version", "hardware"):
                if getattr(started.facts, key) is None:
                    raise wire.rubbish("start", f"it has not told its {key}")
            started.program.patience_s = None
            yield started
        except BaseException:
            started.close()
            raise

    def _require_as_asked(self, started: wire.Wire, work: Work) -> None:
        facts, wanted = started.facts, self.choice.precision
        if facts.batch not in (None, work.batch):
            detail = f"the runner says that this file takes batch {facts.batch} alone"
            raise CannotRunError(detail, "shape")
        is_a_setting = wanted in KIND.device(self.choice).computes and wanted != work.precision
        if is_a_setting and facts.precision is None:
            raise CannotRunError(f"the runner does not say that it computes in {wanted}")


def _cache(scratch: Path) -> Path:
    """The runner's own folder, apart from the files of the right outputs."""
    (folder := scratch.absolute() / "kept-by-runner").mkdir(exist_ok=True)
    return folder


def _is_within(found: Tensors, right: Tensors, share: float) -> bool:
    if found.keys() != right.keys():
        return False
    for name, tensor in right.items():
        if found[name].shape != tensor.shape:
            return False
        if not np.array_equal(found[name], tensor):
            ours, theirs = (np.nan_to_num(one.astype(np.float32)) for one in (tensor, found[name]))
            if np.abs(ours - theirs).max() > share * np.abs(ours).max():
                return False
    return True
