"""Profile a model and measure the roofs, in the backend's own interpreter."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from accelbench.backend_findings import Findings
from accelbench.backends.registry import open_backend
from accelbench.diagnosis.operators import analysis, planned, profiling, roofs, vendor_estimate
from accelbench.measure.loaded import work_for
from accelbench.messages import Prepared
from accelbench.operator_evidence import Analysis, Plan, VendorFigure
from accelbench.report import NullReasons

_USUAL_STEPS = 12


def study(
    prepared: Prepared,
    batch: int,
    plan: Plan,
    *,
    measured_ms: float,
    findings: Findings,
    vendor: Sequence[VendorFigure] = (),
    step: Callable[[str, float], None],
    tell: Callable[[str], None],
) -> Analysis:
    """What the backend lacks, or fails at, is null with the reason. It uses the plan up."""
    backend, ready = open_backend(prepared.runtime.backend), planned.load(plan)
    work, models = work_for(prepared, batch, tell), ready.calibrations
    why: NullReasons = {}
    profile = measured = None
    try:
        profile = profiling.take(backend, work, len(ready.graph.nodes), _stepper(step, "profiling"))
    except Exception as error:
        why["profiling"] = backend.failure(error).detail
    try:
        if models:
            measured = roofs.measure(backend, models, work, _stepper(step, "measuring the roofs"))
        else:
            why["roofs"] = ready.why_no_calibrations
    except Exception as error:
        why["roofs"] = f"a calibration model did not run: {backend.failure(error).detail}"
    if profile and models and measured:
        with suppress(Exception):  # The difference between the calls still shows the cost.
            floor_ns = roofs.profiler_floor_ns(backend, models, work, measured)
            profile = profile._replace(floor_ns=floor_ns)
    shutil.rmtree(plan.folder, ignore_errors=True)
    found = analysis.analyse(ready.graph, profile, measured, measured_ms, why)
    notes = list(found.notes)
    if measured and models and models.outgrows_caches is False:
        notes.append("The largest working set may fit in a cache, and overstate the bandwidth.")
    if not profile and findings.placement and findings.placement.cpu_operators:
        count = sum(findings.placement.cpu_operators.values())
        notes.append(f"{count} of its operators ran on the CPU, for a time that is not known.")
    return vendor_estimate.beside(replace(found, notes=notes), vendor, prepared, batch)


def _stepper(step: Callable[[str, float], None], doing: str) -> Callable[[], None]:
    """How many steps there will be is not known, so the share only ever nears the whole."""
    done = 0
    step(doing, 0.0)

    def stepped() -> None:
        nonlocal done
        done += 1
        step(doing, done / max(_USUAL_STEPS, done + 1))

    return stepped
