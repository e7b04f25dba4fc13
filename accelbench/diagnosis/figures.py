"""Pieces of evidence that findings of several classes cite."""

from __future__ import annotations

from accelbench.diagnosis import trials
from accelbench.diagnosis_evidence import CounterTrial
from accelbench.diagnosis_report import Figure
from accelbench.operator_evidence import Sign

# Under this, a part of a frame is mostly Python's own cost of calling it.
LEAST_MS = 0.02


def ms(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def plain(value: float) -> str:
    """Four digits or more, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 4):.4g}"


def size(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:,.1f} MB" if size_bytes >= 2**20 else f"{size_bytes:,} bytes"


def of_sign(sign: Sign) -> Figure:
    return Figure(text=sign.evidence, value=100 * sign.share, unit="%", source=sign.source)


def of_trial(trial: CounterTrial) -> Figure:
    assert trial.change_percent is not None
    each = ", ".join(
        f"{plain(one.baseline_ms)} to {plain(one.candidate_ms)}" for one in trial.pairs
    )
    outputs = "its outputs are right" if trial.check else "its outputs could not be checked"
    return Figure(
        text=f"With {trial.change}, a call took {trials.gain_percent(trial):.0f}% less in "
        f"{len(trial.pairs)} pairs of fresh processes ({each} ms); {outputs}.",
        value=trial.change_percent,
        unit="%",
        source="trial",
    )
