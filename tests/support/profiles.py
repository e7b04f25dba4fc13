"""Profiles made to order, on a device with round roofs."""

from accelbench.backend_findings import Executed, Operand
from accelbench.diagnosis.operators.analysis import analyse
from accelbench.diagnosis.operators.planned import Graph
from accelbench.diagnosis.operators.profiling import Profile
from accelbench.operator_evidence import Bandwidth, Roofs

ROOFS = Roofs(
    precision="fp32",
    macs_per_s=1e10,
    bandwidths=[
        Bandwidth(working_set_bytes=2**18, bytes_per_s=1e11),
        Bandwidth(working_set_bytes=2**24, bytes_per_s=1e10),
    ],
    call_ms=0.05,
    dispatch_ms=0.0005,
)


def floats(*shapes):
    return [Operand(dtype="float32", shape=shape) for shape in shapes]


def ran(operator, ms, takes=((1, 64),), gives=((1, 64),), **more):
    told = {"name": f"a {operator}", "inputs": floats(*takes), "outputs": floats(*gives)} | more
    return Executed(operator=operator, times_ns=None if ms is None else [ms * 1e6] * 3, **told)


def product(ms, rows=100, terms=1000, **more):
    """With its weight packed, and so not listed."""
    return ran("MatMul", ms, [(rows, terms)], [(rows, 100)], **more)


def analysed(*executed, plain_ms=None, outputs=(), roofs=ROOFS, graph=None):
    plain_ms = plain_ms or sum(one.times_ns[0] for one in executed) / 1e6
    profile = Profile(list(executed), 30, plain_ms * 1e6, plain_ms * 1e6, floats(*outputs))
    graph = graph or Graph(nodes=[], macs_counted=0, why_uncounted="there is no graph")
    return analyse(graph, profile, roofs, plain_ms, {} if roofs else {"roofs": "it is an artifact"})
