"""`bench fleet` as a process, with real daemons where it matters what a daemon does."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from accelbench import report_file
from accelbench.cli.fleet_commands import fleet
from accelbench.errors import InputError
from accelbench.fleet import cluster
from accelbench.verification.verify import verify

from support import models
from support.daemon import ENDLESS, free_port
from support.runs import BENCH, wait_until

DASK = str(Path(sys.executable).with_name("dask"))
POOL_WORK = '[[work]]\npool = "lab"\nmodels = ["vit"]\nruns = 6\n'


def invoked(*words):
    return CliRunner().invoke(
        fleet, list(map(str, words)), standalone_mode=False, catch_exceptions=False
    )


def jobs_of(run):
    return json.loads(run.stdout)["jobs"]


def test_a_real_daemon_is_sent_its_model_and_left_empty(bench, daemon):
    daemon.start("--listen", at := f"tcp://127.0.0.1:{free_port()}", "--allow", _key(bench))
    bench("pair", "pi", at, daemon.log()[0]["pairing"].split()[-1])
    models.relu(bench.folder / "own.onnx")
    work = '[[work]]\nboards = "pi"\nmodels = "own.onnx"\n'
    (bench.folder / "plan.toml").write_text(
        'boards = ["pi"]\n[defaults]\nbatches = [1]\nmin_seconds = 0.2\nrepeats = 0\n'
        f'{work}{work}meter = "absent"\n'
    )
    good, bad = jobs_of(bench("fleet", "plan.toml", "--json", code=1))
    report = report_file.read(bench.folder / good["report"])
    assert (verify(report), report.device.name, good["problem"]) == ([], "pi", None)
    assert "no meter 'absent'" in bad["reason"]
    assert daemon.ask("ListJobs")["jobs"] == []


def _key(bench):
    return bench("keygen").stdout.strip()


def test_a_dry_run_and_status_need_no_dask_and_a_run_says_how_to_get_it(
    lab_of, tmp_path, monkeypatch
):
    lab = lab_of(2)
    path, results = lab.plan(tmp_path / "plan.toml", POOL_WORK), tmp_path / "results"
    code = (
        "import sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import accelbench.cli.fleet, accelbench.cli.fleet_status"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setitem(sys.modules, "distributed", None)
    told = json.loads(invoked(path, "--dry-run", "--results", results, "--json").stdout)
    assert told["estimate_s"] == pytest.approx(3 * told["jobs"][0]["estimate_s"])
    assert "6 of 6 jobs to do" in invoked(path, "--dry-run", "--results", results).stdout
    with pytest.raises(InputError, match=r"pip install 'accelbench\[fleet\]'"):
        invoked(path, "--results", results)
    assert (lab.started, results.exists()) == ([], False)


def test_status_tells_of_an_old_daemon_and_of_one_that_is_not_there(lab_of, tmp_path):
    path = tmp_path / "plan.toml"
    path.write_text(
        f'[boards]\nold = "{lab_of(1)["b1"].endpoint}"\noff = "ipc://{tmp_path}/x"\nnew = "new"'
    )
    result = invoked("status", path, "--json")
    old, off, unpaired = json.loads(result.stdout)
    assert (old["version"], old["queued"], old["temperature_c"]) == ("0.1", 0, None)
    assert "too old" in old["null_reasons"]["temperature_c"]
    assert (off["reachable"], unpaired["reachable"], result.return_value) == (False, False, 1)
    assert "off: No daemon listens" in invoked("status", path).stdout


@pytest.mark.slow
def test_status_shows_a_real_daemons_job_and_temperature(bench, daemon, relu):
    zone = bench.sysroot / "sys/class/thermal/thermal_zone0"
    zone.mkdir(parents=True)
    (zone / "type").write_text("cpu-thermal\n")
    (zone / "temp").write_text("61000\n")
    (bench.folder / "plan.toml").write_text(f'[boards]\npi = "{daemon.start().endpoint}"')
    with daemon.client() as client:
        job = client.submit(relu, settings=ENDLESS).id
        daemon.wait_for_step(job, "measuring")
    (pi,) = json.loads(bench("fleet", "status", "plan.toml", "--json").stdout)
    assert (pi["job"]["id"], pi["temperature_c"]) == (job, 61)


@pytest.mark.parametrize(
    "address", ["", ":8786", "inproc://x", "http://h:1", "tcp://h:99999", "h:x"]
)
def test_a_schedulers_address_needs_a_host(address):
    with pytest.raises(InputError, match="not a Dask scheduler's address"):
        cluster.scheduler_address(address)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "code", "left", "started"),
    [(signal.SIGINT, 130, 0, 8), (signal.SIGTERM, 130, 2, 6), (signal.SIGKILL, -9, 2, 6)],
    ids=["ctrl-c", "term", "kill"],
)
def test_only_ctrl_c_cancels_the_boards_jobs(bench, lab_of, number, code, left, started):
    lab = lab_of(2)
    lab["b1"].paused = lab["b2"].paused = True
    run = bench.start("fleet", lab.plan(bench.folder / "plan.toml", POOL_WORK))
    wait_until(lambda: len(lab.started) == 2, "both boards to be at work")
    assert "Another `bench fleet`" in bench.refusal("fleet", "plan.toml")
    run.process.send_signal(number)
    run.finish(code)
    assert len(lab.stored) == left
    lab["b1"].paused = lab["b2"].paused = False
    assert "6 done" in bench("fleet", "plan.toml").stdout
    assert (len(lab.started), lab.stored) == (started, [])


@pytest.mark.slow
def test_a_terminal_gets_dasks_bar_and_the_board_that_is_out_of_line(bench, lab_of):
    lab = lab_of(4, job_s=1.5)
    lab["b3"].ms = 12.0
    lab.plan(bench.folder / "plan.toml", '[[work]]\nboards = "lab"\nmodels = "vit"\nruns = 2')
    ours, theirs = pty.openpty()
    command = [BENCH, "fleet", "plan.toml"]
    pipes = {"stdout": subprocess.PIPE, "stderr": theirs, "text": True}
    with subprocess.Popen(command, cwd=bench.folder, env=bench.env, **pipes) as run:
        os.close(theirs)
        seen = b""
        with suppress(OSError):
            while part := os.read(ours, 4096):
                seen += part
        printed = run.stdout.read()
    os.close(ours)
    assert b"50% Completed" in seen
    assert "Completed" not in printed
    assert "Out of line: b3's P50 is 20.0% above the pool's" in printed


@contextmanager
def dask(bench, *words):
    settings = {
        "DASK_TEMPORARY_DIRECTORY": str(bench.folder),
        "DASK_DISTRIBUTED__DIAGNOSTICS__NVML": "False",  # The tests' NVML is a stand-in.
    }
    with (bench.folder / "dask.log").open("a") as log:
        process = subprocess.Popen(
            [
                DASK,
                *words,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ],
            cwd=bench.folder,
            env=bench.env | settings,
            stderr=log,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_labs_scheduler_and_workers_are_used_and_may_die(bench, lab_of):
    def logged(words, times=1):
        wait_until(lambda: (bench.folder / "dask.log").read_text().count(words) >= times, words)

    def worker(board, threads="1"):
        flags = ("--name", f"accelbench-{board}", "--nthreads", threads, "--no-nanny")
        return dask(bench, "worker", at, *flags)

    lab, port = lab_of(2), free_port()
    at = f"tcp://127.0.0.1:{port}"
    lab.plan(bench.folder / "plan.toml", POOL_WORK + '[[work]]\nboards = "b1"\nmodels = "bert"')
    command = ("fleet", "plan.toml", "--scheduler", at, "--json")
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask(bench, "scheduler", "--port", str(port)))
        with worker("b1", threads="2"):
            logged("Registered to")
            assert "--nthreads 1" in bench.refusal(*command, "--results", "last")
        logged("Remove worker")

        # b1 is driven by the lab's worker, and b2 by the command's own.
        first = stack.enter_context(worker("b1"))
        logged("Registered to", 2)
        assert {job["board"] for job in jobs_of(bench(*command))} == {"b1", "b2"}
        logged("Run out-of-band function 'examine'")

        lab["b1"].paused = True
        before = len(lab["b1"].started)
        run = bench.start(*command, "--results", "second")
        wait_until(lambda: len(lab["b1"].started) > before, "b1 to be at work")
        first.kill()
        run.wait_for("its Dask worker has gone")
        lab["b1"].paused = False
        assert all(job["report"] for job in jobs_of(run.finish()))
        assert (len(lab.started), lab.stored) == (14, [])

        lab["b1"].paused = lab["b2"].paused = True
        run = bench.start(*command, "--results", "third")
        wait_until(lambda: len(lab.started) == 16, "both boards to be at work")
        scheduler.kill()
        assert all("Dask scheduler" in job["reason"] for job in jobs_of(run.finish(1)))
    assert len(lab.stored) == 2
    assert "Cannot use the Dask scheduler" in bench.refusal(*command, "--results", "last")


@pytest.mark.slow
def test_a_scheduler_that_cannot_be_used_is_refused_in_one_line(bench, lab_of):
    lab, port = lab_of(1), free_port()
    command = ("fleet", lab.plan(bench.folder / "plan.toml", POOL_WORK), "--scheduler")
    (bench.folder / "bare.py").write_text("import sys\nsys.modules['accelbench'] = None\n")
    with dask(bench, "scheduler", "--port", str(port), "--preload", "bare.py"):
        wait_until(lambda: "Scheduler at" in (bench.folder / "dask.log").read_text(), "Dask")
        assert "Install this version" in bench.refusal(*command, f"127.0.0.1:{port}")
        assert "certificates" in bench.refusal(*command, f"tls://127.0.0.1:{port}")
    assert lab.started == []
