"""What the metrics are made from, with no daemon."""

import dataclasses
import threading
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from accelbench import config, paths
from accelbench.report import Channel
from accelbench.services.supervisor import observations, thermometers
from accelbench.services.supervisor.metrics import Metrics
from accelbench.services.supervisor.observations import EDGES_NS, MOST_SUBJECTS, Observations

from support import soak_series, sysfs
from support.evidence import histogram_of
from support.scraping import Page

METER = Channel(name="meter", unit="W", scope="wall")


@pytest.fixture(scope="module")
def strand():
    return replace(
        soak_series.simulate(0, soak_series.Scene(duration_s=600)).strands[0], power_source=METER
    )


def lap_of(strand, name="model", channels=(), **changes):
    lap = replace(strand.intervals[0], **changes)
    named = replace(strand, model=replace(strand.model, name=name))
    return observations.of_lap(named, lap, lap.histogram, channels)


def page_of(seen):
    async def no_heat():
        return thermometers.Heat({})

    jobs, sensors = SimpleNamespace(in_state=lambda _: []), SimpleNamespace(read=no_heat)
    return Page(anyio.run(Metrics("board", jobs, seen, sensors).page))


@given(latencies=st.lists(st.integers(1, 10**12) | st.sampled_from(EDGES_NS), min_size=1))
def test_each_call_is_in_its_bucket_unless_it_is_within_a_thousandth_of_the_edge(strand, latencies):
    seen = Observations()
    seen.add(lap_of(strand, histogram=histogram_of(latencies)))
    (totals,) = seen.totals.values()
    assert (sum(totals.calls), totals.latency_ns) == (len(latencies), sum(latencies))
    for index, edge in enumerate(EDGES_NS):
        least, most = (sum(one <= edge * slack for one in latencies) for slack in (0.999, 1.001))
        assert least <= sum(totals.calls[: index + 1]) <= most


def test_buckets_are_in_seconds(strand):
    seen = Observations()
    seen.add(lap_of(strand, histogram=histogram_of([1_200_000] * 3 + [200 * 10**9])))
    buckets = page_of(seen).by("latency_seconds_bucket", "le")
    assert [buckets[edge] for edge in ("0.001", "0.0015", "100", "+Inf")] == [0, 3, 3, 4]


def test_any_names_make_a_bounded_page_that_promtool_accepts(strand):
    names = [f'{number}"}} 1\nforged_total{{a="\\ 模型\0' for number in range(3 * MOST_SUBJECTS)]
    seen = Observations()
    for name in names:
        seen.add(lap_of(strand, "steady"))
        seen.add(lap_of(strand, name))
    page = page_of(seen)
    assert page.promtool() == (0, "") and "forged_total" not in page.names()
    calls = page.by("latency_seconds_count", "model")
    shown = names[-1].replace("\n", " ").replace("\0", "?")
    assert (len(calls), calls["steady"]) == (MOST_SUBJECTS, len(names) * calls[shown])


def test_the_latest_figures_go_when_the_load_fails_ends_or_hangs(strand):
    seen, lap = Observations(), lap_of(strand)
    overdue = dataclasses.replace(lap, current_for_s=0)
    for stop in (lambda: seen.add(None), seen.job_stopped, lambda: seen.add(overdue)):
        seen.add(lap)
        assert page_of(seen).value("items_per_second") == lap.items_per_s
        stop()
        assert "items_per_second" not in (names := page_of(seen).names())
        assert "latency_seconds_count" in names


def test_what_a_lap_did_not_measure_is_absent_and_an_idle_gpu_does_not_throttle_it(strand):
    gpu = Channel(name="throttle:gpu0-heat", unit="state", device="cuda:0")
    unread = Channel(name="cooling:cpufreq", unit="state")
    nothing = {"joules": 0.0, "metered_ns": 0, "memory_mb": None, "checks": 0, "lateness": None}
    seen, sensors = Observations(), {gpu.name: (1, 1, 1, 1)}
    seen.add(lap_of(strand, channels=[gpu, unread], sensors=sensors, **nothing))
    latency = {f"latency_seconds_{part}" for part in ("bucket", "count", "sum")}
    assert page_of(seen).names() - page_of(Observations()).names() == {"items_per_second", *latency}


@pytest.fixture
def zones(tmp_path, monkeypatch):
    monkeypatch.setenv(paths.SYSROOT_VARIABLE, str(tmp_path))
    monkeypatch.setattr(thermometers, "_FRESH_S", 0)
    return [sysfs.thermal_zone(tmp_path, index, "soc", 50_000 + 1000 * index) for index in (0, 1)]


def test_a_stuck_zone_costs_one_thread_and_a_broken_one_gives_its_reason(zones):
    async def read_in_turn():
        sensors = thermometers.Thermometers(lambda: None)
        assert (await sensors.read()).celsius == {"temperature:soc": 50, "temperature:soc#2": 51}
        before = set(threading.enumerate())
        sysfs.stall(zones[0])
        for _ in range(3):
            assert (await sensors.read()).celsius == {"temperature:soc#2": 51}
        (stuck,) = set(threading.enumerate()) - before
        zones[1].write_text("-273000")
        heat = await sensors.read()
        assert heat.celsius == {} and "cannot be right" in heat.why_none
        zones[0].write_text("70000")
        stuck.join()

    anyio.run(read_in_turn)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ("127.0.0.1", None)),
        ({"Metrics-Port": " 7374"}, ("127.0.0.1", 7374)),
        ({"metrics_port": 7374, "metrics_host": "LocalHost"}, ("127.0.0.1", 7374)),
        ({"metrics_port": 7374, "metrics_host": "*"}, ("0.0.0.0", 7374)),
        ({"metrics_port": 7374, "metrics_host": "[::1]"}, ("::1", 7374)),
        ({"metrics_port": 0}, ">= 1"),
        ({"metrics_port": True}, "expected a whole number"),
        ({"metrics_port": "0.0.0.0:7374"}, "with no host"),
        ({"metrics_port": 7374, "metrics_host": ""}, "not an IP address"),
        ({"metrics_port": 7374, "metrics_host": "pi.local"}, "not an IP address"),
        ({"metrics_host": "*"}, "needs a metrics_port"),
        ({"metrics": True}, "Write metrics_port"),
    ],
)
def test_the_config_gives_one_address_or_says_what_is_wrong(keys, expected):
    if isinstance(expected, str):
        with pytest.raises(config.BadKey) as refusal:
            config.validate({"daemon": keys}, config.Config)
        assert expected in refusal.value.problem
    else:
        section = config.validate({"daemon": keys}, config.Config).daemon
        assert (section.metrics_host, section.metrics_port) == expected
