"""`bench diagnose --try`: the proposed experiment, as a comparison of its own."""

from __future__ import annotations

import dataclasses
import json
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from accelbench.backends.ort_providers import SESSION_OPTIONS
from accelbench.cli import compare_sides, progress, run
from accelbench.cli.flags import MeasureFlags
from accelbench.cli.outcome import Ending, Fetched
from accelbench.comparison import Comparison
from accelbench.config import Config
from accelbench.diagnosis import experiment
from accelbench.diagnosis_evidence import Change
from accelbench.diagnosis_report import Diagnosis, Experiment
from accelbench.errors import InputError
from accelbench.protocol import CompareSpec
from accelbench.report_file import Destination


def tried(flags: MeasureFlags, user: Config, ending: Ending, destination: Destination) -> Ending:
    """The same ending, with the experiment's outcome in its diagnosis if there was one to run."""
    fetched = ending.fetched
    if fetched is None or ending.stopped or not (ending.job and ending.job.state == "done"):
        return ending
    found = fetched.report
    assert isinstance(found, Diagnosis)
    if (proposed := found.experiment) is None or proposed.change is None:
        why = "this experiment is for you to make" if proposed else "there is no experiment"
        progress.say(f"--try has nothing to run: {why}.")
        return ending
    with suppress(OSError):  # So that it outlasts whatever becomes of the comparison.
        destination.save(*fetched)
    progress.say(f"Trying {proposed.change}.")
    compared, stopped = _compare(flags, user, proposed, proposed.change, found.batch)
    table = json.loads(fetched.text)
    table["experiment"]["outcome"] = experiment.outcome(proposed, compared)
    return ending._replace(fetched=Fetched.parse(msgspec.json.encode(table)), stopped=stopped)


def _compare(
    flags: MeasureFlags, user: Config, proposed: Experiment, change: Change, batch: int
) -> tuple[Comparison | str, bool]:
    """The comparison, or why there is none; and whether the user stopped it."""
    baseline: list[str] = []
    if change.setting == "backend":  # A provider's own options mean nothing to the CPU's.
        shared = [one for one in flags.option if one.partition("=")[0].lower() in SESSION_OPTIONS]
        baseline = [f"option.{one}" for one in flags.option if one not in shared]
        flags = dataclasses.replace(flags, option=shared)
    name = f"option.{change.key}" if change.key else change.setting
    asked = CompareSpec(threshold_percent=proposed.threshold_percent, batch=batch)
    try:
        own = compare_sides.settings(baseline, [f"{name}={change.value}"])
        spec = replace(compare_sides.job(flags, user, own), compare=asked)
        attended = run.perform(flags, user, spec)
    except InputError as error:
        return str(error), False
    assert attended is not None
    ending = attended[0]
    if ending.fetched and ending.job and ending.job.state == "done":
        assert isinstance(ending.fetched.report, Comparison)
        return ending.fetched.report, ending.stopped
    return ending.left or ending.problem or "it did not finish", ending.stopped
