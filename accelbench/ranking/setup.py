"""A result's set-up as named lines, so that two of them can be compared line by line."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from accelbench.ranking.words import digest, plain, shared
from accelbench.report import Report, Result

_MOST_SETTINGS = 40

# A leaderboard always shows `identity`, marks a `tuning` that is unusual, and marks `make` where
# devices of one name differ in it. Runs that differ only in `circumstance` are of one contender.
Role = Literal["identity", "make", "tuning", "circumstance"]


class _Line(NamedTuple):
    role: Role
    name: str
    value: object


class Setup(NamedTuple):
    lines: dict[str, str]
    make: dict[str, str]
    tuning: dict[str, str]
    contender: str


def setup_of(report: Report, result: Result) -> Setup:
    known = [
        _Line(role, plain(name, 60), plain(str(value), 300))
        for role, name, value in (*_device(report, result), *_backend(result), *_method(result))
        if value not in (None, "")
    ]

    def having(*roles: Role) -> dict[str, str]:
        return shared({line.name: str(line.value) for line in known if line.role in roles})

    return Setup(
        lines=having(*get_args(Role)),
        make=having("make"),
        tuning=having("tuning"),
        contender=digest(sorted(line[1:] for line in known if line.role != "circumstance")),
    )


def _device(report: Report, result: Result) -> Iterator[_Line]:
    device, health = report.device, result.health
    yield _Line("identity", "device", device.name)
    yield _Line("make", "CPU", device.cpu)
    yield _Line("make", "architecture", device.architecture)
    yield _Line("make", "usable CPUs", device.usable_cpus or None)
    # Boards of one name come with several sizes of memory; kernels reserve a little more or less.
    if 0 < device.memory_mb < math.inf:
        yield _Line("make", "memory", f"{math.ceil(device.memory_mb / 1024)} GB")
    yield _Line("tuning", "governor", ", ".join(health.governors or device.governors))
    yield _Line("tuning", "power mode", health.power_mode or device.power_mode)
    yield _Line("circumstance", "system", device.system)
    for name, version in itertools.islice(sorted(report.versions.items()), _MOST_SETTINGS):
        yield _Line("circumstance", f"{name} version", version)
    yield _Line("circumstance", "rules", report.rules)


def _backend(result: Result) -> Iterator[_Line]:
    backend, disclosure = result.backend, result.disclosure
    yield _Line("identity", "backend", f"{backend.name}:{backend.device}")
    yield _Line("tuning", "backend version", backend.version)
    yield _Line("identity", "precision", backend.precision)
    yield _Line("identity", "threads", backend.threads)
    for name, value in itertools.islice(sorted(disclosure.settings.items()), _MOST_SETTINGS):
        # The colon keeps a setting from taking the place of another line. These two follow
        # from the backend, and nobody chooses them.
        yield _Line("make" if name in ("provider", "call") else "tuning", f"{name}:", value)
    yield _Line("tuning", "conversions", "; ".join(disclosure.conversions))


def _method(result: Result) -> Iterator[_Line]:
    model, method = result.model, result.method
    yield _Line("circumstance", "model", model.name)
    yield _Line("circumstance", "model hash", model.sha256)
    yield _Line("circumstance", "weights", model.weights)
    inputs = (f"{one.name} {'x'.join(map(str, one.shape))}, {one.values}" for one in model.inputs)
    yield _Line("circumstance", "inputs", "; ".join(inputs))
    yield _Line("tuning", "batches", ",".join(map(str, method.batches)))
    yield _Line("tuning", "paced at", method.rate_hz and f"{method.rate_hz:g} Hz")
    yield _Line("circumstance", "window", f"{method.min_seconds:g} s, {method.min_calls} calls")
    yield _Line("circumstance", "repeats", method.repeats)
    cool_down = f"{method.cool_down_seconds:g} s" if method.cool_down_seconds else None
    yield _Line("tuning", "cool-down", cool_down)
    yield _Line("circumstance", "reference", result.reference and result.reference.description)
    power = next((run.power for run in (*result.repeats, *result.batches) if run.power), None)
    yield _Line("circumstance", "watts from", power and f"{power.source}, scope {power.scope}")
