"""What another package needs to add a backend or a sensor (docs/plugins.md).

Each name is imported when it is first used: a backend's memory is part of its result, and a sensor
needs no NumPy.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from accelbench.backend_findings import Artifact, Built, Executed, Findings, Identity, Operand
    from accelbench.backends.base import (
        Backend,
        CannotRunError,
        Profiler,
        SelfTimedSession,
        Session,
        Stages,
        Stamped,
        Stretch,
        Work,
    )
    from accelbench.backends.conversions import convert
    from accelbench.backends.kind import Device, Kind, Option
    from accelbench.errors import InputError
    from accelbench.job import BackendChoice
    from accelbench.measure.feeds import Tensors
    from accelbench.report import Placement
    from accelbench.sensors.base import SensorError
    from accelbench.sensors.offered import (
        ClockSensor,
        EnergySensor,
        MemorySensor,
        PowerSensor,
        TemperatureSensor,
    )
    from accelbench.tools import Tool

__all__ = [
    "Artifact",
    "Backend",
    "BackendChoice",
    "Built",
    "CannotRunError",
    "ClockSensor",
    "Device",
    "EnergySensor",
    "Executed",
    "Findings",
    "Identity",
    "InputError",
    "Kind",
    "MemorySensor",
    "Operand",
    "Option",
    "Placement",
    "PowerSensor",
    "Profiler",
    "SelfTimedSession",
    "SensorError",
    "Session",
    "Stages",
    "Stamped",
    "Stretch",
    "TemperatureSensor",
    "Tensors",
    "Tool",
    "Work",
    "convert",
]

_HOMES = {
    "backends.base": (
        "Backend CannotRunError Profiler SelfTimedSession Session Stages Stamped Stretch Work"
    ),
    "backends.conversions": "convert",
    "backend_findings": "Artifact Built Executed Findings Identity Operand",
    "backends.kind": "Device Kind Option",
    "tools": "Tool",
    "errors": "InputError",
    "job": "BackendChoice",
    "measure.feeds": "Tensors",
    "report": "Placement",
    "sensors.base": "SensorError",
    "sensors.offered": "ClockSensor EnergySensor MemorySensor PowerSensor TemperatureSensor",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"accelbench.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
