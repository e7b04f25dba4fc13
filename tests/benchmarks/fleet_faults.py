"""Eight real daemons and 64 jobs, while one is killed, one is cut off and the coordinator dies.

unshare --net python -m benchmarks.fleet_faults

Each daemon has a network namespace of its own, with a veth to this one. It needs root.
"""

import json
import os
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

from accelbench import report_file
from accelbench.verification.verify import verify

from .harness import benchmark
from support import models
from support.daemon import Daemon
from support.runs import Bench, wait_until

BOARDS = [f"b{number}" for number in range(1, 9)]
PLAN = f"""
patience_seconds = 20
boards = {BOARDS}
[pools]
lab = {BOARDS}
[defaults]
batches = [1]
min_seconds = 3
rate_hz = 20  # Paced, since the boards share this machine's cores.
repeats = 0
threads = 1
[[work]]
pool = "lab"
models = ["one.onnx", "two.onnx"]
options = [{{optimization = "all"}}, {{optimization = "basic"}}]
warmup = {list(range(1, 17))}
"""
_PATIENCE_S = 3600


def ip(*words, prefix=()):
    subprocess.run([*prefix, "ip", *words], check=True)


def start_board(stack, laptop, name, key):
    holder = stack.enter_context(
        subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
    )
    namespace = Path(f"/proc/{holder.pid}/ns/net")
    wait_until(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink(), "a namespace")
    there, first = ["nsenter", f"--net={namespace}"], 4 * BOARDS.index(name)
    ip("link", "add", name, "type", "veth", "peer", "eth0", "netns", str(holder.pid))
    for prefix, link, host in (((), name, first + 1), (there, "eth0", first + 2)):
        ip("address", "add", f"192.0.2.{host}/30", "dev", link, prefix=prefix)
        ip("link", "set", link, "up", prefix=prefix)
    (laptop.folder / name).mkdir()
    daemon = stack.enter_context(Daemon(stack.enter_context(Bench(laptop.folder / name))))
    daemon.start("--listen", f"tcp://192.0.2.{first + 2}", "--allow", key, prefix=there)
    laptop("pair", name, *daemon.log()[0]["pairing"].split()[-2:])
    return daemon


def main():
    assert list(psutil.net_if_addrs()) == ["lo"], "Run this under `unshare --net`."
    ip("link", "set", "lo", "up")
    with benchmark() as (laptop, targets), ExitStack() as stack:
        key, results = laptop("keygen").stdout.strip(), laptop.folder / "results"
        daemons = {name: start_board(stack, laptop, name, key) for name in BOARDS}
        for name in ("one", "two"):
            models.relu(laptop.folder / f"{name}.onnx")
        (laptop.folder / "plan.toml").write_text(PLAN)
        began, loads = time.monotonic(), []

        def when(condition, what):
            def look():
                loads.append(os.getloadavg()[0])
                time.sleep(0.2)
                return condition()

            wait_until(look, what, _PATIENCE_S)
            print(f"{time.monotonic() - began:4.0f} s, {saved():2} reports: {what}", flush=True)

        def saved():
            return len(list(results.glob("*.json")))

        def at_work(name):
            return any(job["state"] == "running" for job in daemons[name].ask("ListJobs")["jobs"])

        run = laptop.start("fleet", "plan.toml", "--json")
        when(lambda: saved() >= 4 and at_work("b1"), "b1 is killed in a job")
        daemons["b1"].kill()
        when(lambda: saved() >= 8 and at_work("b2"), "b2 is cut off in a job")
        ip("link", "set", "b2", "down")
        when(
            lambda: all(f"{name} is out of use" in run.stderr for name in ("b1", "b2")),
            "both are given up",
        )
        when(lambda: at_work("b3"), "the coordinator is killed")
        run.process.kill()
        run.process.wait()
        in_flight = {
            job["id"] for name in BOARDS[2:] for job in daemons[name].ask("ListJobs")["jobs"]
        }
        assert saved() < 56, "The plan was too quick for its faults."
        run = laptop.start("fleet", "plan.toml", "--json")
        when(lambda: "b2 is out of use" in run.stderr, "it has restarted, and b2 comes back")
        ip("link", "set", "b2", "up")
        when(lambda: run.process.poll() is not None, "the plan has ended")
        jobs = json.loads(run.finish().stdout)["jobs"]

        files = sorted(results.glob("*.json"))
        assert len(jobs) == 64
        assert sorted(laptop.folder / job["report"] for job in jobs) == files
        reports = [report_file.read(path) for path in files]
        assert all(verify(report) == [] for report in reports)
        results = [report.results[0] for report in reports]
        cells = {
            (one.model.name, one.disclosure.options["optimization"], one.method.warmup)
            for one in results
        }
        events = [line for daemon in daemons.values() for line in daemon.log()]
        done = {
            one["job"] for one in events if one["event"] == "job_ended" and one["state"] == "done"
        }
        started = sum(line["event"] == "job_started" for line in events)
        left = [job for name in BOARDS[1:] for job in daemons[name].ask("ListJobs")["jobs"]]
        print(
            "reports by board:", dict(sorted(Counter(one.device.name for one in reports).items()))
        )
        print(f"{len(files)} reports, which verify; {started} jobs were started on boards")
        print(f"{len(in_flight & done)} of the {len(in_flight)} in flight at the restart finished")
        print(f"load average: {sum(loads) / len(loads):.1f}, at most {max(loads):.1f}")
        targets.at_most("jobs without exactly one report", 64 - len(cells), 0)
        targets.at_most("jobs done again, besides the two that were lost", started - 66, 0)
        targets.at_most("jobs left on living boards", len(left), 0)


if __name__ == "__main__":
    main()
