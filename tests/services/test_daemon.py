"""The queue, from the command line and from Python."""

import asyncio
import gzip
import json
import re
import signal
import socket
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from accelbench.client import AsyncClient, DaemonError
from accelbench.endpoints import shortened
from accelbench.graph.describe import describe_file

from support import models
from support.daemon import ENDLESS, QUICK, new_boot
from support.runs import INSTANT_METER, python_meter, wait_until

ENDLESS_FLAGS = ("--min-seconds", "1h", "--rate", "20")


def states(bench):
    return {job["id"]: job["state"] for job in json.loads(bench("jobs", "--json").stdout)}


@pytest.mark.slow
def test_a_model_its_weights_and_its_inputs_are_uploaded_once(bench, daemon, tmp_path):
    (tmp_path / "net/parts").mkdir(parents=True)
    model = models.save(
        tmp_path / "net/wide.onnx",
        [models.node("MatMul", ["x", "w"], ["y"])],
        [models.tensor("x", ["batch", 400])],
        [models.tensor("y", ["batch", 400])],
        [models.weights("w", 400, 400)],
        save_as_external_data=True,
        location="parts/weights.bin",
    )
    np.savez(tmp_path / "real.npz", x=np.random.default_rng(1).normal(size=(3, 400)))
    daemon.start(config={"device_name": "bench-3"})
    flags = ("--remote", daemon.endpoint, "--inputs", tmp_path / "real.npz")
    first, second = (bench.run(model, *flags) for _ in range(2))
    assert "uploading weights.bin" in first.stderr
    assert "uploading" not in second.stderr
    assert "batch 1: measuring" in second.stderr
    assert second.report["device"]["name"] == "bench-3"
    assert second.result["model"]["sha256"] == describe_file(model)[0].sha256
    assert "3 items given" in second.result["model"]["inputs"][0]["values"]
    assert second.result["batches"][0]["check"]["passed"]


def test_jobs_queue_outlive_their_client_and_can_be_cancelled(bench, daemon, relu):
    daemon.start()
    assert stat.S_IMODE((daemon.state / "daemon.sock").stat().st_mode) == 0o660
    vanishing = bench.start_run(relu, *ENDLESS_FLAGS, "--remote", daemon.endpoint)
    vanishing.wait_for("measuring")
    vanishing.process.kill()
    second, third = (bench.start_run(relu, "--detach").finish().stdout for _ in range(2))
    first, *rest = states(bench)
    assert [f"{job}\n" for job in rest] == [second, third]
    assert list(states(bench).values()) == ["running", "queued", "queued"]

    assert "Cancel it first" in bench.refusal("delete", first)
    assert "measured nothing yet" in bench("result", rest[1], code=1).stderr
    bench("cancel", rest[0])
    watcher = bench.start("watch", rest[1])
    watcher.wait_for("queued behind 1")
    bench("cancel", first[:5].upper())
    bench.verify(watcher.finish())
    assert list(states(bench).values()) == ["cancelled", "cancelled", "done"]

    daemon.stop()
    daemon.start()
    assert bench("result", rest[1]).report == watcher.report
    deleted = json.loads(bench("delete", first, *rest, "--json").stdout)
    assert {job["id"] for job in deleted} == {first, *rest}
    assert daemon.query("SELECT * FROM parts") == []
    assert "no job" in bench.refusal("result", first)


@pytest.mark.parametrize(
    ("number", "state"), [(signal.SIGINT, "cancelled"), (signal.SIGHUP, "running")]
)
def test_only_ctrl_c_cancels_a_run_on_a_daemon(bench, daemon, relu, number, state):
    daemon.start()
    run = bench.start_run(relu, *ENDLESS_FLAGS, "--remote", daemon.endpoint)
    run.wait_for("measuring")
    run.process.send_signal(number)
    run.finish(130)
    assert list(states(bench).values()) == [state]
    assert ("bench watch" in run.stderr) == (state == "running")


def test_ctrl_c_while_a_job_is_being_stored_still_cancels_it(bench, daemon, relu):
    daemon.start()
    with closing(sqlite3.connect(daemon.state / "jobs.sqlite")) as slow_disk:
        slow_disk.execute("BEGIN IMMEDIATE")
        run = bench.start_run(relu, *ENDLESS_FLAGS, "--remote", daemon.endpoint)
        run.wait_for("uploading")
        time.sleep(0.5)
        run.process.send_signal(signal.SIGINT)
        time.sleep(0.5)
    run.finish(130)
    assert list(states(bench).values()) == ["cancelled"]


@pytest.mark.slow
def test_a_run_goes_to_the_local_daemon_unless_that_would_lose_its_meter(bench, daemon, relu):
    daemon.start()
    del bench.env["ACCELBENCH_SYSROOT"]
    assert "on the local daemon" in bench.run(relu).stderr
    metered = bench.run(relu, config={"power": INSTANT_METER | {"command": python_meter()}})
    assert metered.result["batches"][0]["power"]["mean_w"] == pytest.approx(5)
    assert len(states(bench)) == 1


def test_a_resent_request_is_the_same_job_after_a_restart_and_after_deletion(daemon, relu):
    with daemon.start().client() as client:
        job = client.submit(relu, settings=QUICK, key="once").id
        daemon.kill()
        daemon.start()
        assert client.submit(relu, settings=QUICK, key="once").id == job
        with pytest.raises(DaemonError, match="differs"):
            client.submit(relu, settings=ENDLESS, key="once")
        assert client.wait(job).state == "done"
        client.delete(job)
        client.delete(job)
        with pytest.raises(DaemonError, match="deleted"):
            client.submit(relu, settings=QUICK, key="once")
        assert client.jobs() == []


@pytest.mark.asyncio
async def test_the_async_client_can_wait_and_cancel_at_once(daemon, relu):
    measuring = asyncio.Event()
    async with AsyncClient(daemon.start().endpoint) as client:
        job = (await client.submit(relu, settings=ENDLESS)).id
        waiting = asyncio.create_task(
            client.wait(job, lambda event: "measuring" in event.text and measuring.set())
        )
        await asyncio.wait_for(measuring.wait(), 60)
        crowd = asyncio.gather(*(client.wait(job) for _ in range(40)))
        statuses = await asyncio.gather(*(client.status(job) for _ in range(200)))
        assert all(status.remaining_s > 3000 for status in statuses)
        assert [await client.cancel(job)] * 41 == [await waiting, *await crowd]
        assert (await client.report(job))["interrupted"] == "cancelled by the user"


@pytest.mark.slow
def test_the_manuals_programs_work(bench, daemon, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    with_the_client, with_a_socket = re.findall(r"```python\n(.*?)```", page, re.DOTALL)

    daemon.start(config={"defaults": QUICK})
    exec(with_a_socket, names := {"endpoint": shortened(daemon.endpoint)})
    assert json.loads(gzip.decompress(names["packed"]))["results"][0]["operating_point"] == 1

    monkeypatch.chdir(models.relu(bench.folder / "my.onnx").parent)
    exec(with_the_client.replace('"pi"', repr(daemon.endpoint)), {})
    assert "my {'processes': 1" in capsys.readouterr().out


def test_a_bad_model_fails_its_job_in_the_users_own_terms(bench, daemon, tmp_path):
    model = models.any_size(tmp_path / "free.onnx")
    run = bench.start_run(model, "--remote", daemon.start().endpoint).finish(2)
    assert "--shape image=" in run.stderr.splitlines()[-1]
    assert str(daemon.state) not in run.stderr.splitlines()[-1]
    assert list(states(bench).values()) == ["failed"]


@pytest.mark.slow
def test_a_job_that_takes_the_daemon_down_is_given_up_but_a_stop_is_not_held_against_it(
    daemon, relu
):
    with daemon.start(config={"daemon": {"max_attempts": 2}}).client() as client:
        killer, next_in_line = (client.submit(relu, settings=one).id for one in (ENDLESS, QUICK))
        for end in (daemon.stop, daemon.kill, daemon.stop, daemon.stop):
            assert client.status(killer).state != "failed"
            daemon.wait_for_step(killer, "preparing")
            end()
            # The last stop is a shutdown, as after a critical temperature.
            daemon.start_again(new_boot(daemon.bench.folder) if len(daemon.runs) == 4 else ())
        assert client.wait(next_in_line).state == "done"
        assert "started 2 times" in client.status(killer).reason
    assert [line["event"] for line in daemon.log()].count("stopped") == 3


@pytest.mark.slow
def test_a_client_picks_a_meter_by_name_and_env_leaves_a_measurement_alone(bench, daemon, relu):
    meters = {"plug": INSTANT_METER | {"command": python_meter("7"), "scope": "wall"}}
    remote = ("--remote", daemon.start(config={"meters": meters}).endpoint)
    found = json.loads(bench("env", *remote, "--meter", "plug", "--json").stdout)
    assert (found["scored_power"], found["meters"], found["note"]) == (
        "power-command",
        ["plug"],
        None,
    )
    power = bench.run(relu, *remote, "--meter", "plug").result["batches"][0]["power"]
    assert (power["mean_w"], power["scope"]) == (pytest.approx(7), "wall")
    assert "Did you mean plug" in bench.refusal("run", "--models", relu, *remote, "--meter", "plg")
    with daemon.client() as client:
        daemon.wait_for_step(client.submit(relu, settings=ENDLESS).id, "measuring")
        assert "s old" in client.env("plug")["note"]
    assert "left alone" in bench("env", *remote).stdout


def test_systemd_hears_ready_a_heartbeat_that_stops_with_the_loop_and_stopping(bench, daemon, relu):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{bench.folder}"[:100])
        systemd.settimeout(60)
        bench.env |= {"NOTIFY_SOCKET": f"@{bench.folder}"[:100], "WATCHDOG_USEC": "300000"}
        daemon.runs.append(bench.start("serve"))

        def hear(word):
            wait_until(lambda: word in systemd.recv(4096).split(b"\n"), word)

        hear(b"READY=1")
        assert daemon.ask("Hello")["type"] == "Welcome"
        with daemon.client() as client:
            job = client.submit(relu, settings=ENDLESS).id
        for _ in range(10):
            hear(b"WATCHDOG=1")
        daemon.wait_for_step(job, "measuring")
        assert "NOTIFY_SOCKET" not in daemon.run.service("inference").environ()
        assert "accelbench.services.supervisor" in daemon.run.process.cmdline()

        daemon.run.process.suspend()
        systemd.settimeout(1)
        with pytest.raises(TimeoutError):
            wait_until(lambda: not systemd.recv(4096), "silence", 5)
        daemon.run.process.resume()
        systemd.settimeout(60)
        hear(b"WATCHDOG=1")
        daemon.run.process.terminate()
        hear(b"STOPPING=1")
        daemon.run.finish().assert_nothing_is_left()
    assert not (daemon.state / "daemon.sock").exists()
    assert [line["event"] for line in daemon.log()] == [
        "ready",
        "job_queued",
        "job_started",
        "stopped",
    ]
