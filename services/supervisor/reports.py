"""A job's report, put together from its parts in the store."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from accelbench.protocol import ENDED, JobInfo
from accelbench.report import Header, Report, Result
from accelbench.soak_report import SoakReport

from . import studies
from .soak_journal import read_evidence
from .store import Parts, unpack

HEADER, RESULTS = "header", "result"


def assemble(parts: Parts, job: JobInfo) -> Header | None:
    if HEADER not in parts:
        return None
    running = job.state not in ENDED
    header = unpack(parts[HEADER][0], Report)
    header = replace(header, interrupted="it is still running" if running else job.reason)
    if job.study:
        return studies.KINDS[job.study].assemble(header, parts)
    if job.kind == "run":
        results = [unpack(data, Result) for _, data in sorted(parts.get(RESULTS, {}).items())]
        return replace(header, results=results) if results else None
    evidence = read_evidence(parts, running=running)
    if evidence is None or (job.bad_input and not any(one.intervals for one in evidence.strands)):
        return None
    from accelbench.soak.conclude import conclude_soak

    return SoakReport(**msgspec.structs.asdict(header), soak=conclude_soak(evidence))
