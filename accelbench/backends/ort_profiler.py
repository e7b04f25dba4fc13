"""Each operator's time over many calls, from ONNX Runtime's profile."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from accelbench.backend_findings import Executed, Operand
from accelbench.backends.base import CannotRunError, Profiler, Session
from accelbench.backends.ort_profile import SERIAL, SUFFIX
from accelbench.backends.ort_providers import CPU
from accelbench.measure.feeds import Tensors

# A node of these returns once its work is queued, so the profile has only the time of the launch.
_QUEUEING = ("CUDA", "Tensorrt", "NvTensorRT", "ROCM", "MIGraphX", "CANN", "WebGpu", "Dml")
# Their time holds that of their bodies' nodes, which are listed too.
_WITH_BODIES = ("If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling")
_DTYPES = {"float": "float32", "double": "float64"}
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)  # It does not escape names.
_NOT_TOLD = msgspec.Raw(b"null")


class _Details(msgspec.Struct):
    op_name: str = ""
    provider: str = CPU
    node_index: str = ""
    parameter_size: str = "0"
    parent_name: str = ""
    input_type_shape: msgspec.Raw = _NOT_TOLD
    output_type_shape: msgspec.Raw = _NOT_TOLD


class _Event(msgspec.Struct):
    name: str
    cat: str = ""
    ts: int = 0
    dur: int = 0
    args: _Details = msgspec.field(default_factory=_Details)


class OrtProfiler(Profiler):
    def __init__(self, session: Any, wrapped: Session, feed: Tensors, provider: str) -> None:
        self._session, self._provider = session, provider
        self._wrapped, self._call = wrapped, wrapped.bind(feed)  # It holds the bound inputs.
        self._laps = [0]

    def call(self) -> None:
        self._call()
        self._laps[-1] += 1

    def lap(self) -> None:
        self._laps.append(0)

    def finish(self) -> list[Executed]:
        file = Path(self._session.end_profiling())
        try:
            return parse(file.read_bytes(), self._laps[:-1], self._provider, self._partitions())
        finally:
            file.unlink()

    def _partitions(self) -> list[list[str]]:
        with suppress(AttributeError):  # Since 1.24.
            parts = self._session.get_provider_graph_assignment_info()
            return [[node.name for node in p.get_nodes()] for p in parts if p.ep_name != CPU]
        return []


class _Tally:
    def __init__(self, event: _Event, calls: int) -> None:
        self.event = event
        self.turns = 0
        self.node_us = [0] * calls
        self.kernel_us = [0] * calls


def parse(
    profile: bytes, laps: Sequence[int], provider: str, partitions: Sequence[list[str]] = ()
) -> list[Executed]:
    """`laps` counts the calls of each, which are the profile's last."""
    text = profile.translate(_CONTROLS_TO_SPACES).decode(errors="replace")
    events = msgspec.json.decode(text, type=list[_Event])
    calls = sum(laps)
    starts = [event.ts for event in events if event.name == "model_run"][-calls:]
    if len(starts) < calls:
        raise CannotRunError("its calls make more events than ONNX Runtime's profile holds")
    tallies = [one for one in _tallied(events, starts) if _operator(one) not in _WITH_BODIES]
    has_kernels = any(any(one.kernel_us) for one in tallies)
    compiled = [one for one in tallies if SERIAL.search(one.event.args.op_name)]
    # Nodes are numbered as they are made, which for partitions is the order of their assignment.
    compiled.sort(key=lambda one: int(one.event.args.node_index or 0))
    sources = (
        dict(zip(compiled, partitions, strict=False)) if len(compiled) == len(partitions) else {}
    )
    return [_executed(one, laps, provider, sources, has_kernels=has_kernels) for one in tallies]


def _tallied(events: Sequence[_Event], starts: Sequence[int]) -> list[_Tally]:
    tallies: dict[tuple[str, str], _Tally] = {}
    last, call = None, -1
    for event in events:
        if event.cat == "Node" and event.name.endswith(SUFFIX):
            last, call = None, bisect.bisect_right(starts, event.ts) - 1
            if call >= 0:
                if (key := (event.name, event.args.node_index)) not in tallies:
                    tallies[key] = _Tally(event, len(starts))
                last = tallies[key]
                last.turns += 1
                last.node_us[call] += event.dur
        elif event.cat == "Kernel" and last and event.args.parent_name == last.event.name:
            last.kernel_us[call] += event.dur  # A build with CUPTI lists these after their node.
    return list(tallies.values())


def _executed(
    tally: _Tally,
    laps: Sequence[int],
    provider: str,
    sources: Mapping[_Tally, list[str]],
    *,
    has_kernels: bool,
) -> Executed:
    details = tally.event.args
    is_queued = details.provider.startswith(_QUEUEING)
    times_us = tally.kernel_us if is_queued else tally.node_us
    return Executed(
        name=tally.event.name.removesuffix(SUFFIX),
        operator=_operator(tally),
        times_ns=None if is_queued and not has_kernels else list(_quick_ns(times_us, laps)),
        turns=tally.turns / sum(laps),
        fell_back=details.provider == CPU != provider,
        is_partition=details.provider != CPU and bool(SERIAL.search(details.op_name)),
        inputs=_operands(details.input_type_shape),
        outputs=_operands(details.output_type_shape),
        weight_bytes=int(details.parameter_size),
        sources=sources.get(tally, []),
    )


def _operator(tally: _Tally) -> str:
    return SERIAL.sub("", tally.event.args.op_name)


def _quick_ns(times_us: Sequence[int], laps: Sequence[int]) -> Iterator[float]:
    """The lower quartile of each lap, which a call that lost its core does not move."""
    first = 0
    for calls in laps:
        yield 1000.0 * sorted(times_us[first : first + calls])[calls // 4]
        first += calls


def _operands(told: msgspec.Raw) -> list[Operand] | None:
    listed = msgspec.json.decode(told, type=list[dict[str, tuple[int, ...]]] | None)
    if listed is None:
        return None
    pairs = (pair for one in listed for pair in one.items())
    return [Operand(dtype=_DTYPES.get(name, name.lower()), shape=shape) for name, shape in pairs]
