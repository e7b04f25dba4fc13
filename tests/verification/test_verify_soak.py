"""Editing a soak's report is found, the figure is named, and no edit makes verification raise."""

import json

import msgspec
import pytest

from accelbench import report_file
from accelbench.soak_evidence import SoakLimits
from accelbench.soak_report import SoakReport
from accelbench.verification.soaks import verify_soak

from support.soak_series import CHANNELS, Plant, Scene, report_of, simulate

WORDING = {"null_reasons", "detail", "remedy", "warnings", "evidence"}
INTERVAL = ("evidence", "strands", 0, "intervals", 3)


def saved(**scene):
    return report_file.to_json(report_of(simulate(0, Scene(**scene))))


@pytest.fixture(scope="module")
def original():
    """Paced, with every sensor, limit and kind of figure."""
    return saved(
        duration_s=10,
        rate_hz=30.0,
        restarts=1,
        sensors=tuple(CHANNELS),
        plant=Plant(throttle=0.3, wrong=True),
        limits=SoakLimits(**dict.fromkeys(SoakLimits.__struct_fields__, 5)),
    )


def problems(text, place=(), value=None):
    """By key; None if the edit does not even decode."""
    table = json.loads(text)
    if place:
        holder = table["soak"]
        for step in place[:-1]:
            holder = holder[step]
        holder[place[-1]] = value(holder[place[-1]]) if callable(value) else value
    try:
        report = msgspec.convert(table, SoakReport, strict=False)
    except msgspec.ValidationError:
        return None
    return dict(verify_soak(report))


def leaves(value, place=(), skipped=frozenset()):
    if isinstance(value, dict):
        for key in sorted(value.keys() - skipped):
            yield from leaves(value[key], (*place, key), skipped)
    elif isinstance(value, list):
        for index, item in enumerate(value[:4]):
            yield from leaves(item, (*place, index), skipped)
    else:
        yield place, value


def key_of(place):
    return "soak" + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in place)


@pytest.mark.parametrize(
    "scene",
    [{"duration_s": 3}, {"models": 2, "restarts": 2}, {"rate_hz": 30.0}, {"stop_at": 0}],
    ids=str,
)
def test_an_unedited_report_verifies(scene):
    assert problems(saved(**({"duration_s": 600} | scene))) == {}


def test_every_edited_figure_is_named(original):
    assert problems(original) == {}
    named = 0
    for place, value in leaves(json.loads(original)["soak"], skipped=WORDING):
        if isinstance(value, bool | None):
            edit = not value
        else:
            edit = "passed" if isinstance(value, str) else value + 1
        if (found := problems(original, place, edit)) is not None:
            assert key_of(place) in found
            named += 1
    assert named > 100


@pytest.mark.parametrize("place", [("findings",), ("limits",), ("models",)])
def test_a_dropped_entry_is_found(original, place):
    assert key_of(place) in problems(original, place, lambda entries: entries[1:])


@pytest.mark.parametrize("key", ["detail", "remedy"])
def test_wording_may_change(original, key):
    assert problems(original, ("findings", 0, key), "other words") == {}


@pytest.mark.parametrize(
    ("place", "value", "key"),
    [
        ((*INTERVAL, "histogram", "total_ns"), lambda ns: ns // 2, "intervals[3].histogram"),
        ((*INTERVAL, "histogram", "width"), 20, "intervals[3].histogram"),
        ((*INTERVAL, "load_ns"), 1000, "intervals[3].load_ns"),
        ((*INTERVAL, "start_ns"), 0, "intervals[3].start_ns"),
        ((*INTERVAL, "lateness", "missed"), 14, "intervals[3].lateness"),
        ((*INTERVAL, "lateness"), None, "intervals[3].lateness"),
        ((*INTERVAL, "wrong"), 2, "intervals[3].wrong"),
        ((*INTERVAL, "joules"), -1, "intervals[3].joules"),
        ((*INTERVAL, "memory_mb", 3), 0, "intervals[3].memory_mb"),
        (("evidence", "strands", 0, "model", "weights"), "seeded", "model.sha256"),
    ],
)
def test_evidence_that_disagrees_with_itself_is_named(original, place, value, key):
    assert f"soak.evidence.strands[0].{key}" in problems(original, place, value)


def test_unpaced_calls_fill_their_time():
    found = problems(saved(duration_s=3), (*INTERVAL, "load_ns"), lambda ns: ns + 1)
    assert "soak.evidence.strands[0].intervals[3].load_ns" in found


def test_a_loosened_limit_no_longer_gives_the_checks_shown(original):
    found = problems(original, ("evidence", "plan", "limits", "max_temperature_c"), 200)
    assert "soak.limits[1].passed" in found


def test_a_null_figure_needs_its_reason():
    found = problems(saved(duration_s=3), ("models", 0, "null_reasons"), {})
    assert found["soak.models[0].drift_percent"] == "is null, with no reason"


def test_extreme_evidence_never_raises(original):
    evidence = json.loads(original)["soak"]["evidence"]
    evidence["strands"][0]["intervals"] = evidence["strands"][0]["intervals"][:1]
    outcomes = [
        problems(original, place, extreme)
        for place, value in leaves(evidence, ("evidence",))
        if isinstance(value, int | float)
        for extreme in (0, -1, 10**400, 1e308, 1e-308)
    ]
    assert sum(map(bool, outcomes)) > 100
    assert problems(original, ("evidence", "strands"), [])
