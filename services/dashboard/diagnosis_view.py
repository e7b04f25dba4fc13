"""What the page of a diagnosis shows."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from accelbench.diagnosis.operators import curves
from accelbench.diagnosis_report import Diagnosis, Resources
from accelbench.results_folder import DiagnosisEntry

from .result_view import as_shown, recorded_command, shell_line

_MOST_ROWS = 200  # Of any list. A diagnosis has no more, unless it was edited.


def describe(document: Diagnosis, entry: DiagnosisEntry) -> dict[str, Any]:
    experiment = document.experiment
    if experiment and experiment.outcome:
        experiment = replace(experiment, outcome=replace(experiment.outcome, comparison=None))
    shown = as_shown(replace(document, experiment=experiment, resources=None), _MOST_ROWS)
    return {
        **shown,
        "entry": entry,
        "command": recorded_command(document),
        "experiment_command": experiment and shell_line(experiment.command[:_MOST_ROWS]),
        "resources": document.resources and _resources(document.resources),
    }


def _resources(resources: Resources) -> dict[str, Any]:
    """In seconds from the first reading: a browser cannot hold nanoseconds exactly."""
    zero_ns = curves.zero_ns(resources)
    rest = replace(resources, slices=[], series=[], channels=[], stretches=[])
    return {
        **as_shown(rest, _MOST_ROWS),
        "curves": [*curves.of_slices(resources), *curves.of_sensors(resources)],
        "stretches": [
            {
                "from_s": (one.start_ns - zero_ns) / 1e9,
                "to_s": (one.end_ns - zero_ns) / 1e9,
                "slower_percent": one.slower_percent,
            }
            for one in resources.stretches[:_MOST_ROWS]
        ],
    }
