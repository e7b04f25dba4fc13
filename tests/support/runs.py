"""Drive the real `bench` command, and watch the processes that it starts."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from accelbench import report_file
from accelbench.verification.verify import verify

from .sysfs import FAKE_NVML

BENCH = str(Path(sys.executable).with_name("bench"))
QUICK = ("--min-seconds", "0.2", "--repeats", "0", "--threads", "1")
# A meter said to be instant needs a tenth of a second of load around a window, not three.
INSTANT_METER = {"lag_seconds": 0, "averaging_seconds": 0}
PATIENCE_S = 120
_SAVE_A_REPORT = ("run", "soak", "watch", "result")


def wait_until(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return found


def python_meter(watts="5.0", period_s=0.1):
    """A shell line that prints a Python expression of `t`, the monotonic clock in seconds."""
    code = (
        "import math, os, time\n"
        "while True:\n"
        "    t = time.monotonic()\n"
        f"    print({watts})\n"
        f"    time.sleep({period_s})"
    )
    return shlex.join([sys.executable, "-S", "-c", code])


class Run:
    def __init__(self, folder, name, arguments, env, prefix=()):
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        self.report_path = folder / f"{name}.json"
        self._seen = set()
        if arguments[0] in _SAVE_A_REPORT and not {"--report", "--detach"} & set(arguments):
            arguments = [*arguments, "--report", self.report_path]
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = psutil.Popen(
                [str(word) for word in (*prefix, BENCH, *arguments)],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=env,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    @property
    def report(self):
        return json.loads(self.report_path.read_text())

    @property
    def result(self):
        (only,) = self.report["results"]
        return only

    @property
    def soak(self):
        return self.report["soak"]

    def outcomes(self, group="batches"):
        """Each batch's status, or the kind of its skip."""
        return [(run["reason"] or {}).get("kind", run["status"]) for run in self.result[group]]

    def warnings(self):
        return {advice["code"] for advice in self.result["warnings"]}

    def wait_for(self, words):
        wait_until(lambda: words in self.stderr or self.process.poll() is not None, words)
        assert words in self.stderr, self.stderr
        self.descendants()

    def finish(self, expected_code=0, patience_s=PATIENCE_S):
        code = self.process.wait(patience_s)
        assert "Traceback" not in self.stderr
        assert code == expected_code, self.stdout + self.stderr
        return self

    def descendants(self):
        with suppress(psutil.Error):
            self._seen.update(self.process.children(recursive=True))
        return [process for process in self._seen if _is_running(process)]

    def find(self, words):
        """The first descendant with `words` in its command line, once there is one."""

        def look():
            for process in sorted(self.descendants(), key=lambda one: one.pid):
                with suppress(psutil.Error):
                    if words in " ".join(process.cmdline()):
                        return process
            return None

        return wait_until(look, words)

    def service(self, name):
        return self.find(f"accelbench.services.{name}")

    def assert_nothing_is_left(self):
        wait_until(lambda: not self.descendants(), "every child to end", 15)

    def kill_all(self):
        """The client first, so that a supervisor that is still there can remove its folder."""
        left = self.descendants()
        for process in left:
            with suppress(psutil.Error):
                process.resume()
        with suppress(psutil.Error):
            self.process.kill()
        self.process.wait()
        for process in psutil.wait_procs(left, timeout=5)[1]:
            with suppress(psutil.Error):
                process.kill()


class Bench:
    """Runs in a folder of its own, on a machine with no sensors but those put under `sysroot`."""

    def __init__(self, folder):
        self.folder, self.sysroot = folder, folder / "sysroot"
        self.sysroot.mkdir()
        self.env = {
            **os.environ,
            "ACCELBENCH_HOME": str(folder / "home"),
            "ACCELBENCH_SYSROOT": str(self.sysroot),
        }
        self.use_gpu("")
        self._runs = []

    def use_gpu(self, queries):
        self.env |= {"PYTHONPATH": str(FAKE_NVML), "FAKE_GPU": queries}

    def start(self, *arguments, config=None, prefix=()):
        """`prefix` is a command that runs the rest, such as `unshare`."""
        name = f"run{len(self._runs)}"
        if config:
            (path := self.folder / f"{name}-config.json").write_text(json.dumps(config))
            arguments = (*arguments, "--config", path)
        self._runs.append(Run(self.folder, name, arguments, self.env, prefix))
        return self._runs[-1]

    def __call__(self, *arguments, config=None, code=0):
        return self.start(*arguments, config=config).finish(code)

    def start_run(self, model, *flags, batches="1", config=None):
        return self.start(
            "run", "--models", model, "--batches", batches, *QUICK, *flags, config=config
        )

    def run(self, model, *flags, batches="1", config=None, code=0):
        """A short run. Whatever happened in it, its report must verify."""
        run = self.start_run(model, *flags, batches=batches, config=config).finish(code)
        self.verify(run)
        return run

    def verify(self, run):
        assert verify(report_file.read(run.report_path)) == []

    def refusal(self, *arguments, config=None):
        run = self(*arguments, config=config, code=2)
        assert run.stdout == ""
        (line,) = run.stderr.splitlines()
        assert not run.report_path.exists()
        return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for run in self._runs:
            run.kill_all()


def _is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
