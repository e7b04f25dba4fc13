"""The part of `operators` that runs where the backend is."""

import statistics
import sys
from contextlib import closing

import msgspec

from accelbench.backends.registry import open_backend
from accelbench.diagnosis.operators import stopwatch, study
from accelbench.job import BackendChoice
from accelbench.measure import backend_tasks
from accelbench.measure.loaded import work_for
from accelbench.messages import Prepared
from accelbench.operator_evidence import Plan


def _ignore(*_):
    pass


def _study(prepared, batch, plan):
    work = work_for(prepared, batch, _ignore)
    with closing(open_backend(prepared.runtime.backend).load(work)) as session:
        times_ns = stopwatch.time_calls(session.bind(work.feed()), 9, None)
        findings = session.findings()
    measured_ms = statistics.median(times_ns) / 1e6
    return study.study(
        prepared,
        batch,
        plan,
        measured_ms=measured_ms,
        findings=findings,
        step=_ignore,
        tell=_ignore,
    )


TASKS = {
    "identify": (backend_tasks.identify, tuple[BackendChoice]),
    "convert": (lambda prepared: backend_tasks.convert(prepared, _ignore), tuple[Prepared]),
    "study": (_study, tuple[Prepared, int, Plan]),
}

if __name__ == "__main__":
    task, takes = TASKS[sys.argv[1]]
    given = task(*msgspec.json.decode(sys.stdin.buffer.read(), type=takes))
    print(f"\n{msgspec.json.encode(given).decode()}")
