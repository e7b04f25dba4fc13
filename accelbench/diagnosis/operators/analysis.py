"""Put a profile, the graph's counts and the roofs side by side. Any of them may be missing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accelbench import wording
from accelbench.backend_findings import Executed
from accelbench.diagnosis.operators import costs, overhead, roofline, signs
from accelbench.diagnosis.operators.planned import Graph
from accelbench.diagnosis.operators.profiling import Profile
from accelbench.operator_evidence import Analysis, Operator, Profiling, Roofs
from accelbench.report import NullReasons

MOST_LISTED = 200
_QUEUED = "the provider only queues its work, and this build does not time the device's kernels"
_BEATEN, _RESOLUTION_MS = 1.1, 0.005
_UNLIKE = 1.25


def analyse(
    graph: Graph, profile: Profile | None, roofs: Roofs | None, measured_ms: float, why: NullReasons
) -> Analysis:
    """`why` has the reason for a missing `profiling` or `roofs`."""
    profiling, found = None, []
    if profile:
        executed = profile.executed
        times_ms, profiling = overhead.remove(profile)
        work = costs.of_executed(executed, graph.nodes)
        rows = roofline.rows(executed, work, times_ms, profiling.plain_ms, roofs, _QUEUED)
        found = signs.find(executed, rows, profiling, roofs, profile.outputs)
    else:
        rows = _of_graph(graph, roofs, measured_ms)
    total, why = roofline.summed("", rows), dict(why)
    macs: int | None = graph.macs_counted
    if graph.why_uncounted:
        # A profile has the shapes that the graph lacks, but must hold what the graph does show.
        is_whole = profile and (total.macs or 0) >= graph.macs_counted
        macs = total.macs if is_whole else None
    if macs is None:
        why["macs"] = graph.why_uncounted
    moved_bytes = total.moved_bytes if rows else None
    if moved_bytes is None:
        why["moved_bytes"] = "the shapes of some operators are not known"
    estimate_ms = bound = None
    if roofs and rows:
        # The graph's products that no row holds were computed by those rows that have no count.
        placed = sum(row.macs or 0 for row in rows if row.estimate_ms is not None)
        unplaced = 0 if total.estimate_ms is not None else max(0, graph.macs_counted - placed)
        unplaced_ms = 1e3 * unplaced / roofs.macs_per_s
        estimate_ms = unplaced_ms + sum(row.estimate_ms or 0 for row in rows)
        bound = roofline.main_bound(rows, unplaced_ms)
    else:
        why["estimate_ms"] = (
            why.get("roofs") or graph.why_uncounted or "nothing depends on an input"
        )
    return Analysis(
        macs=macs,
        moved_bytes=moved_bytes,
        estimate_ms=estimate_ms,
        measured_ms=measured_ms,
        bound=bound,
        roofs=roofs,
        profiling=profiling,
        operator_count=len(rows),
        slowest=roofline.slowest_first(rows)[:MOST_LISTED],
        types=roofline.by_type(rows),
        signs=found,
        notes=list(_doubts(rows, profiling, estimate_ms, measured_ms)),
        null_reasons=why,
    )


def _of_graph(graph: Graph, roofs: Roofs | None, measured_ms: float) -> list[Operator]:
    nodes = [node for node in graph.nodes if not node.is_inner]
    named = [
        Executed(name=node.name or "".join(node.results[:1]), operator=node.operator, times_ns=None)
        for node in nodes
    ]
    work, untimed = list(map(costs.of_node, nodes)), [None] * len(nodes)
    return roofline.rows(named, work, untimed, measured_ms, roofs, "there is no profile")


def _doubts(
    rows: Sequence[Operator],
    profiling: Profiling | None,
    estimate_ms: float | None,
    measured_ms: float,
) -> Iterator[str]:
    if estimate_ms is not None:
        if not profiling:
            yield "The estimate is of the ONNX graph's nodes, as if the runtime fused none."
        if unknown := sum(row.estimate_ms is None for row in rows):
            yield (
                f"The work of {wording.count(unknown, 'operator')} is not known. The total "
                "estimate has the MACs that the graph shows for them, and none of their bytes."
            )
        if estimate_ms > min(measured_ms, profiling.plain_ms if profiling else measured_ms):
            yield (
                "The estimate is above the measured time, so it is no bound here: the runtime does "
                "less work than was counted, or the machine was slower while the roofs were taken."
            )
    if profiling and profiling.reported_ms > _UNLIKE * profiling.profiled_ms:
        yield (
            "Other processes took the core while operators were timed, so the long operators' "
            "shares are too high, and the short ones' too low."
        )
    elif beaten := sum(map(_beats_its_estimate, rows)):
        yield (
            f"{wording.count(beaten, 'operator')} ran quicker than estimated, by a cache, a "
            "cheaper algorithm or a better kernel than the calibration models had."
        )
    if profiling and not 1 / _UNLIKE < profiling.plain_ms / measured_ms < _UNLIKE:
        yield (
            f"Operators' times and shares are of a call of {profiling.plain_ms:.3g} ms, and the "
            f"measured one took {measured_ms:.3g} ms."
        )


def _beats_its_estimate(row: Operator) -> bool:
    if row.time_ms is None or row.estimate_ms is None:
        return False
    return row.estimate_ms > _BEATEN * row.time_ms + _RESOLUTION_MS
