"""A result's set-up as named lines, so that two of them can be compared line by line."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from accelbench.ranking.disclosure import on_cpu
from accelbench.ranking.words import digest, plain, shared
from accelbench.report import Browser, Conversion, Disclosure, Report, Result

_MOST_SETTINGS = 40
# These follow from the backend and the device, and nobody chooses them.
_OF_THE_BACKEND = ("provider", "call", "chip")
PYTHON = "python"  # A setting that is there only if the backend ran in another interpreter.
# A runtime's message may quote the address of its page, which differs between identical runs.
_ADDRESS = re.compile(r"\b[a-z]{2,8}://\S+")
_HASH = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{56}\b")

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
    of_backend: frozenset[str]  # The lines that mean nothing for another backend.
    conversion_options: dict[str, str]
    streams: int
    contender: str


def setup_of(report: Report, result: Result) -> Setup:
    of_backend = list(_backend(result))
    every = (*_device(report, result), *of_backend, *_method(result))
    given = [line for line in every if line.value not in (None, "")]
    # Uncut, since long values may differ in the middle alone.
    telling = sorted((name, str(value)) for role, name, value in given if role != "circumstance")
    known = [_Line(role, plain(name, 60), plain(str(value), 300)) for role, name, value in given]

    def having(*roles: Role) -> dict[str, str]:
        return shared({line.name: str(line.value) for line in known if line.role in roles})

    return Setup(
        lines=having(*get_args(Role)),
        make=having("make"),
        tuning=having("tuning"),
        of_backend=_one_copy(frozenset(plain(line.name, 60) for line in of_backend)),
        conversion_options=_conversion_options(result.disclosure.steps),
        streams=result.backend.streams,
        contender=digest([telling, chosen_options(result.disclosure)]),
    )


def uncut_lines(report: Report, result: Result) -> dict[str, str]:
    """Not yet safe to show."""
    every = (*_device(report, result), *_backend(result), *_method(result))
    return {line.name: str(line.value) for line in every if line.value not in (None, "")}


@functools.lru_cache(256)
def _one_copy(names: frozenset[str]) -> frozenset[str]:
    return names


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
    yield _Line("identity", "backend", backend.label)
    yield _Line("tuning", "backend version", backend.version)
    yield _Line("identity", "precision", backend.precision)
    yield _Line("identity", "threads", backend.threads)
    yield _Line("identity", "streams", backend.streams)
    yield from _settings(disclosure)
    by_runtime = disclosure.conversions[len(disclosure.steps) :]
    tools = (f"{step.tool} {step.version}" for step in disclosure.steps)
    yield _Line("tuning", "conversions", "; ".join((*tools, *by_runtime)))
    options = filter(None, (_pairs(step.options) for step in disclosure.steps))
    yield _Line("identity", "conversion options", _HASH.sub(r"\1", "; ".join(options)))
    yield _Line("make" if backend.hardware else "circumstance", "computed on", backend.chip)
    # On this backend it follows from the rest, and older reports of the same set-up lack it.
    follows = backend.label == "onnxruntime:cpu"
    yield _Line("circumstance" if follows else "identity", "computed in", backend.computed_in)
    if (placement := disclosure.placement) and placement.cpu_operators:
        yield _Line("identity", "placement", on_cpu(placement))
        yield _Line("make", "operators on the CPU", _pairs(placement.cpu_operators))
    yield _Line(
        "identity", "fallbacks", _ADDRESS.sub("URL", "; ".join(sorted(disclosure.fallbacks)))
    )
    if disclosure.browser:
        yield from _browser(disclosure.browser)
    yield _Line("circumstance", "precision asked", disclosure.precision_asked)
    yield _Line("circumstance", "strict", "yes" if disclosure.strict else None)


def _settings(told: Disclosure) -> Iterator[_Line]:
    """What was chosen sets runs apart. The rest follows from it, or is a port or a path."""
    chosen = chosen_options(told)
    said = {*chosen, PYTHON}
    rest = sorted(one for one in told.settings.items() if one[0] not in said)
    for name, value in itertools.islice((*sorted(chosen.items()), *rest), _MOST_SETTINGS):
        role: Role = "tuning" if name in chosen else "circumstance"
        # The colon keeps a setting from taking the place of another line.
        yield _Line("make" if name in _OF_THE_BACKEND else role, f"{name}:", value)
    if python := told.settings.get(PYTHON):
        # Builds of a runtime share their version, and an interpreter's path is not recorded.
        size_mb = told.footprint and told.footprint.runtime_mb
        build = f" ({size_mb:,.0f} MB runtime)" if size_mb else ""
        yield _Line("tuning", "interpreter", f"Python {python}{build}")
    else:
        yield _Line("circumstance", "interpreter", "accelbench's own" if told.settings else None)


def chosen_options(told: Disclosure) -> dict[str, str]:
    if told.footprint:
        return told.options
    # Older reports have their options only among the settings.
    return {name: value for name, value in told.settings.items() if name not in _OF_THE_BACKEND}


def _conversion_options(steps: Sequence[Conversion]) -> dict[str, str]:
    pairs = (pair for step in steps for pair in sorted(step.options.items()))
    first = itertools.islice(pairs, _MOST_SETTINGS)
    return shared({plain(name, 60): plain(_HASH.sub(r"\1", value)) for name, value in first})


def _pairs(table: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(table.items()))


def _browser(browser: Browser) -> Iterator[_Line]:
    yield _Line("make", "browser", browser.user_agent)
    yield _Line("make", "browser's cores", browser.cores)
    yield _Line("make", "isolated", "yes" if browser.isolated else "no")
    yield _Line("make", "in a worker", "yes" if browser.proxy else "no")
    yield _Line("make", "GPU adapter", browser.gpu_adapter)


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
