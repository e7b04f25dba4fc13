"""Whether a backend or a sensor can be used on a machine, and why not."""

from __future__ import annotations

from accelbench.report import Record, Scope


class BackendState(Record, frozen=True, kw_only=True):
    name: str
    devices: tuple[str, ...]
    version: str | None = None
    reason: str | None = None  # Why it cannot be used.
    python: str | None = None  # If it is in another interpreter.
    runner: str | None = None  # Which of the config's runners it is.


class SensorState(Record, frozen=True, kw_only=True):
    name: str
    scope: Scope | None = None
    value: float | None = None
    unit: str | None = None
    reason: str | None = None  # Why there is no value.
    parent: str | None = None  # The power channel that already counts this one.
    has_hardware: bool = True  # False for a kind of sensor that this machine lacks.
