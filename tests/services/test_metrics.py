"""A real daemon's metrics and vitals, on replayed sensors."""

import json
import re
import signal
import socket
import subprocess
import urllib.parse
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from accelbench import __version__

from support import sysfs
from support.daemon import ENDLESS, QUICK, free_port
from support.runs import INSTANT_METER, PATIENCE_S, python_meter, wait_until
from support.scraping import get, scrape

ODD_NAME = 'a "board" \\ {x="y"} 板'
MANUAL = Path(__file__).parents[2] / "docs/metrics.md"
OF_THE_LOAD = {
    *("items_per_second", "memory_bytes", "power_watts"),
    *("throttle_state", "under_voltage", "clock_hertz"),
}


def start(daemon, **config):
    port = free_port()
    daemon.start(config={"daemon": {"metrics_port": port}} | config)
    return port


def soak(daemon, model, seconds=3600, **settings):
    with daemon.client() as client:
        settings = {"rate_hz": 200, "threads": 1} | settings
        return client.submit(model, settings=settings, soak={"duration_seconds": seconds}).id


def vitals(daemon, until=lambda _: True):
    return wait_until(lambda: until(reply := daemon.ask("AskVitals")) and reply, "the vitals")


def listening(daemon):
    connections = daemon.run.process.net_connections("tcp")
    return [tuple(one.laddr) for one in connections if one.status == "LISTEN"]


def test_a_soak_is_shown_live_and_promtool_accepts_every_metric(bench, daemon, relu):
    sysfs.thermal_zone(bench.sysroot, 0, "cpu", 61_500)
    sysfs.cpu_policy(bench.sysroot, 0, 1_800_000, 1_800_000)
    sysfs.put(bench.sysroot, "sys/class/thermal/cooling_device0", type="cpufreq-cpu0", cur_state=2)
    sysfs.put(bench.sysroot, "sys/class/hwmon/hwmon0", name="rpi_volt", in0_lcrit_alarm=0)
    bench.use_gpu("temperature")
    port = start(
        daemon,
        device_name=ODD_NAME,
        power=INSTANT_METER | {"command": python_meter()},
        chamber={"command": python_meter("99")},
    )
    assert listening(daemon) == [("127.0.0.1", port)]
    assert daemon.log()[0]["metrics"] == f"http://127.0.0.1:{port}/metrics"
    idle = scrape(port)
    assert idle.value("daemon_info", version=__version__, device=ODD_NAME) == 1
    assert idle.by("temperature_celsius", "sensor") == {"temperature:cpu": 61.5}
    assert not idle.names() & {*OF_THE_LOAD, "latency_seconds_count", "soak_gaps"}

    running, queued = soak(daemon, relu, 20, batches=[4]), soak(daemon, relu)
    busy = scrape(port, lambda page: page.names() >= OF_THE_LOAD)
    assert (idle.promtool(), busy.promtool()) == ((0, ""), (0, ""))
    families = set(re.findall(r"# TYPE (\w+)", busy.data.decode()))
    assert families == set(re.findall(r"^\| `(\w+)` \| [cgh]", MANUAL.read_text(), re.M))
    assert (busy.value("jobs_running"), busy.value("jobs_queued")) == (1, 1)
    assert busy.value("power_watts", source="power-command", scope="board") == pytest.approx(5)
    assert busy.value("items_per_second", model="relu", backend="onnxruntime:cpu", batch="4") > 0
    assert busy.by("temperature_celsius", "sensor") == {
        "temperature:cpu": 61.5,
        "temperature:gpu0": 61,
    }
    assert busy.value("chamber_temperature_celsius") == 99
    assert busy.value("clock_hertz") == 1.8e9
    assert busy.by("throttle_state", "sensor") == {"cooling:cpufreq-cpu0": 2}
    assert busy.value("throttled_seconds_total") > 0 == busy.value("under_voltage")
    seen = daemon.ask("AskVitals")
    assert (seen["job"]["id"], seen["queued"], seen["temperature_c"]) == (running, 1, 61.5)

    with daemon.client() as client:
        client.cancel(queued)
        client.cancel(running)
        (model,) = client.report(running)["soak"]["models"]
    after = scrape(port, lambda page: page.value("jobs_ended_total", state="cancelled") == 2)
    assert not after.names() & {*OF_THE_LOAD, "soak_gaps"}
    assert after.value("latency_seconds_count") == model["calls"]
    mean_ms = 1000 * after.value("latency_seconds_sum") / model["calls"]
    assert mean_ms == pytest.approx(model["latency_ms"]["mean"])
    assert after.value("missed_deadlines_total") == model["paced"]["missed_deadlines"]
    assert set(after.by("restarts_total", "process").values()) == {0}


def test_with_metrics_off_there_is_no_port_and_vitals_follow_the_sensors(bench, daemon):
    bench.env["PYTHONPROFILEIMPORTTIME"] = "1"
    run = bench.start("serve", config={"device_name": "board"})
    run.wait_for('"ready"')
    assert "supervisor.desk" in run.stderr and "prometheus_client" not in run.stderr
    assert run.process.net_connections("tcp") == []

    blind = vitals(daemon)
    assert (blind["version"], blind["device_name"]) == (__version__, "board")
    assert (blind["job"], blind["queued"], blind["temperature_c"]) == (None, 0, None)
    assert "no thermal zones" in blind["null_reasons"]["temperature_c"]
    sysfs.thermal_zone(bench.sysroot, 0, "cpu", 40_000)
    sysfs.thermal_zone(bench.sysroot, 1, "npu", 55_000)
    assert vitals(daemon, lambda one: one["temperature_c"] == 55)["null_reasons"] == {}


@pytest.mark.slow
def test_a_run_is_counted_and_what_was_not_measured_is_absent(daemon, relu):
    port = start(daemon)
    with daemon.client() as client:
        job = client.submit(relu, settings=QUICK | {"batches": [1, 2]}).id
        client.wait(job)
        (result,) = client.report(job)["results"]
        client.submit(relu, settings=QUICK | {"batches": [3], "repeats": 100})
    page = scrape(port, lambda page: page.value("items_per_second", batch="3"))
    assert page.promtool() == (0, "")
    assert page.names() & OF_THE_LOAD == {"items_per_second", "memory_bytes"}
    assert not page.names() & {"temperature_celsius", "missed_deadlines_total", "soak_gaps"}
    for run in result["batches"]:
        calls = sum(window["iterations"] for window in run["windows"])
        assert page.value("latency_seconds_count", batch=str(run["batch"])) == calls


@pytest.mark.slow
def test_restarts_are_counted_and_a_soaks_gaps_outlast_the_daemon(daemon, relu):
    port = start(daemon)
    soak(daemon, relu, 80)
    first = scrape(port, lambda page: page.value("items_per_second"))
    for role, number in (
        ("inference", signal.SIGSEGV),
        ("monitor", signal.SIGKILL),
        ("aggregator", signal.SIGKILL),
    ):
        daemon.run.service(role).send_signal(number)
        page = scrape(port, lambda page, role=role: page.value("restarts_total", process=role))
    counts = page.by("restarts_total", "process")
    assert counts == {"prepare": 0, "inference": 1, "monitor": 1, "aggregator": 1}
    daemon.kill()
    daemon.start_again()
    page = scrape(port, lambda page: page.value("soak_gaps", kind="restart"))
    assert page.by("soak_gaps", "kind") == {"crash": 1, "killed": 0, "restart": 1, "reboot": 0}
    began = [
        sample.value
        for one in (first, page)
        for sample in one.samples
        if sample.name == "process_start_time_seconds"
    ]
    assert began[0] < began[1]


@pytest.mark.slow
def test_stuck_scrapers_and_a_stuck_aggregator_hold_up_nothing(bench, daemon, relu):
    zone = sysfs.thermal_zone(bench.sysroot, 0, "cpu", 50_000)
    bench.use_gpu("temperature")
    port = start(daemon)
    with daemon.client() as client, ExitStack() as stack:
        job = client.submit(relu, settings=ENDLESS).id
        vitals(daemon, lambda one: one["temperature_c"] == 61)
        stuck = []
        for words in (b"", b"GET /metrics HT", b"\xff\x00\r\n\r\n", b"x" * 100_000) * 5:
            stuck.append(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
            stuck[-1].settimeout(PATIENCE_S)
            with suppress(ConnectionError):
                stuck[-1].sendall(words)
        assert scrape(port).value("jobs_running") == 1
        assert [link.recv(1) for link in stuck[:2]] == [b"", b""]  # The daemon hung up.

        aggregator = daemon.run.service("aggregator")
        aggregator.suspend()
        zone.write_text("52000")
        vitals(daemon, lambda one: one["temperature_c"] == 52)
        aggregator.resume()
        vitals(daemon, lambda one: one["temperature_c"] == 61)
        daemon.run.service("monitor").suspend()
        vitals(daemon, lambda one: one["temperature_c"] == 52)  # The GPU's has gone stale.
        assert aggregator.is_running() and client.status(job).state == "running"

        stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        client.cancel(job)
        daemon.stop()


def test_a_port_that_cannot_be_had_is_one_line(bench):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = bench.refusal("serve", config={"daemon": {"metrics_port": port}})
    assert f":{port}/metrics: Address already in use. Set daemon.metrics_port" in line


@pytest.mark.slow
def test_the_config_chooses_the_address_and_other_requests_are_told_the_way(daemon):
    port = free_port()
    daemon.start(config={"daemon": {"metrics_port": port, "metrics_host": "127.0.0.2"}})
    assert listening(daemon) == [("127.0.0.2", port)]
    assert get(port, "/metrics?x=1", "HEAD", "127.0.0.2") == (200, b"")
    assert get(port, "/", "GET", "127.0.0.2") == (404, b"The metrics are at /metrics\n")
    assert get(port, "/metrics", "DELETE", "127.0.0.2")[0] == 405


@pytest.mark.slow
def test_prometheus_scrapes_a_soak_and_answers_the_manuals_queries(bench, daemon, relu, tmp_path):
    sysfs.put(bench.sysroot, "sys/class/thermal/cooling_device0", type="cpufreq-cpu0", cur_state=1)
    port = start(daemon, device_name=ODD_NAME, power=INSTANT_METER | {"command": python_meter()})
    manual, web_port = MANUAL.read_text(), free_port()
    config = re.search("```yaml\n(.*?)```", manual, re.S)[1]
    config = config.replace("localhost:7374", f"127.0.0.1:{port}").replace("15s", "1s")
    (tmp_path / "prometheus.yml").write_text(config)
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series"]

    def answer(query):
        with suppress(ConnectionError):
            status, body = get(
                web_port, f"/api/v1/query?{urllib.parse.urlencode({'query': query})}"
            )
            assert status in (200, 503), body
            return status == 200 and json.loads(body)["data"]["result"]
        return None

    soak(daemon, relu, 80)
    command.append(f"--web.listen-address=127.0.0.1:{web_port}")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            (info,) = wait_until(lambda: answer("accelbench_daemon_info"), "a scrape")
            assert info["metric"]["device"] == ODD_NAME
            queries = re.findall(r"^\| [A-Z].* \| `(.*)` \|$", manual, re.M)
            assert len(queries) >= 4
            for query in queries:
                wait_until(lambda q=query: (it := answer(q)) and it[0]["value"][1] != "NaN", query)
            assert float(answer("accelbench_power_watts")[0]["value"][1]) == pytest.approx(5)
            assert answer("min_over_time(up[5m])")[0]["value"][1] == "1"
        finally:
            server.terminate()
