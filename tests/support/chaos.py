"""`kill -9` at random, and power cuts, with an account of what each one cost."""

import shutil
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from accelbench import report_file
from accelbench.verification.verify import verify

from .daemon import QUICK
from .runs import INSTANT_METER, python_meter, wait_until

CONFIG = {"power": INSTANT_METER | {"command": f"{python_meter()} | cat"}}
ROLES = ("supervisor", "inference", "monitor", "aggregator", "prepare", "guard.py")


def keeping_synced_copies(folder):
    """The command prefix under which `cut_power` works."""
    library = folder / "synced_only.so"
    source = Path(__file__).with_name("synced_only.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return ["env", f"LD_PRELOAD={library}"]


def cut_power(daemon):
    daemon.kill()
    for name in ("jobs.sqlite", "jobs.sqlite-wal", "jobs.sqlite-shm"):
        (daemon.state / name).unlink(missing_ok=True)
        if (kept := daemon.state / f"{name}.synced").exists():
            shutil.copy(kept, daemon.state / name)


class Chaos:
    def __init__(self, daemon, model, random, prefix=()):
        self.daemon, self.model, self.random, self.prefix = daemon, model, random, prefix
        self.accepted, self.kills = [], Counter()
        self._endings = {}
        daemon.start(config=CONFIG, prefix=prefix)

    def submit(self, **how):
        with self.daemon.client() as client:
            self.accepted.append(client.submit(self.model, **how).id)
        return self.accepted[-1]

    def kill_one(self, role=None):
        """A role that is asked for is waited for; otherwise any of those alive is taken."""
        alive = wait_until(
            lambda: (found := self._alive()) and (role or "supervisor") in found and found, role
        )
        role = role or self.random.choice(sorted(alive))
        self.kills[role] += 1
        if role == "supervisor":
            self.daemon.kill()
            self.daemon.start_again(self.prefix)
        else:
            with suppress(psutil.NoSuchProcess):
                alive[role].kill()
        self.check_jobs()
        return role

    def round_of_runs(self, role=None):
        with self.daemon.client() as client:
            waiting = sum(job.state in ("queued", "running") for job in client.jobs())
        for _ in range(2 - waiting):
            self.submit(settings=QUICK)
        time.sleep(self.random.uniform(0, 2.5))
        self.kill_one(role)

    def start_soak(self):
        with self.daemon.client() as client:
            for job in self.accepted:
                client.wait(job)
        self.soak = self.submit(
            settings={"threads": 1, "rate_hz": 500}, soak={"duration_seconds": "3d"}
        )
        self._wait_for_lap(self._evidence())

    def round_of_soak(self, role=None, longest_s=6):
        """The seconds of load that ran and are not in the soak's report, at most."""
        before = self._wait_for_lap(self._evidence())
        loaded_at = time.monotonic()  # A lap has only just been stored.
        time.sleep(self.random.uniform(0, longest_s))
        ran_s = time.monotonic() - loaded_at
        if role == "power":
            self.kills[role] += 1
            cut_power(self.daemon)
            self.daemon.start_again(self.prefix)
            self.check_jobs()
        else:
            role = self.kill_one(role)
        if role not in ("power", "supervisor", "inference"):
            # The load goes on, so every second until the next laps must be accounted for.
            after = self._wait_for_lap(self._wait_for_lap(self._evidence()))
            return time.monotonic() - loaded_at - (after["load_s"] - before["load_s"])
        return before["load_s"] + ran_s - self._evidence()["load_s"]

    def check_jobs(self):
        with self.daemon.client() as client:
            jobs = client.jobs()
        assert [job.id for job in jobs] == self.accepted
        for job in jobs:
            if job.id in self._endings or job.state not in ("queued", "running"):
                assert self._endings.setdefault(job.id, job) == job
        assert self.daemon.query("PRAGMA integrity_check") == [("ok",)]

    def finish(self):
        """How the jobs ended, once each has been shown to have ended once, with a sound report."""
        with self.daemon.client() as client:
            endings = [
                (client.cancel if job == getattr(self, "soak", None) else client.wait)(job)
                for job in self.accepted
            ]
            states = Counter(job.state for job in endings)
            self.failures = [job.reason for job in endings if job.state == "failed"]
            for job in self.accepted:
                assert verify(report_file.from_table(client.report(job), job)) == []
        self.check_jobs()
        self.daemon.run.assert_nothing_is_left()
        ended = Counter(line["job"] for line in self.daemon.log() if line["event"] == "job_ended")
        assert max(ended.values()) == 1
        self.daemon.stop()
        for run in self.daemon.runs:
            run.assert_nothing_is_left()
        return states

    def _alive(self):
        found = {}
        for process in (self.daemon.run.process, *self.daemon.run.descendants()):
            with suppress(psutil.Error):
                words = " ".join(process.cmdline()[:4])
                found |= {role: process for role in ROLES if role in words}
        return found

    def _evidence(self):
        with self.daemon.client() as client:
            return (client.report(self.soak) or {"soak": {"load_s": 0}})["soak"]

    def _wait_for_lap(self, before):
        def newer():
            time.sleep(0.1)
            return (now := self._evidence())["load_s"] > before["load_s"] and now

        return wait_until(newer, "a lap")
