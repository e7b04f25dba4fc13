"""Earlier releases: their code in the repository's history, and what they left on disk.

To keep a new release's formats, make a folder under `release_files` with a `config.toml` that has
every key, and run `python -m support.releases FOLDER` with `tests` on the path. What is there
already is never recorded again.
"""

import json
import platform
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from accelbench import config

from . import models, sysfs
from .daemon import QUICK, Daemon, free_port
from .runs import Bench

FIRST_COMMIT, LAST_COMMIT = "520be6c", "7f01a3d"
RECORDED = sorted(Path(__file__).with_name("release_files").iterdir())
FIRST = Path(__file__).with_name("release_files") / "first"
CONFIG = json.loads((FIRST / "config.json").read_text())
# By the key that each is submitted under. The second is cut off while it runs.
JOBS = {
    "run": {
        "done": {"settings": QUICK},
        "running": {"settings": QUICK | {"batches": [1, 2], "min_seconds": 1, "rate_hz": 50}},
        "queued": {"settings": QUICK | {"options": {"optimization": "basic"}}},
    },
    "soak": {
        "done": {"settings": {"rate_hz": 50}, "soak": {"duration_seconds": 1}},
        "running": {"settings": {"rate_hz": 50}, "soak": {"duration_seconds": 4}},
    },
}
# Each is submitted twice, and the second is still queued or running when the daemon stops.
_STUDIES = {
    "compare": ("--candidate", "threads=2", "--budget", "1s"),
    "diagnose": ("--min-seconds", "1"),
}
_LAST_STEP = {"run": "batch 2", "soak": "items/s"}
_REPOSITORY = Path(__file__).parents[2]


def unpack(commit, folder):
    """Laid out as its wheel installs it."""
    folder.mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=_REPOSITORY)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    for mapped in ("services", "models", "configs", "systemd"):
        (folder / mapped).rename(folder / "accelbench" / mapped)
    return folder


@contextmanager
def running(bench, code):
    """Commands that start in this block are that release's, with all their children."""
    own = bench.env
    bench.env = own | {"PYTHONPATH": f"{code}:{own['PYTHONPATH']}"}
    try:
        yield
    finally:
        bench.env = own


def half_precision(path):
    """The CPU provider computes it in fp32, which the first release told only by the casts."""
    half = models.TensorProto.FLOAT16
    ends = [models.tensor("x", ["batch", 16], half)], [models.tensor("y", ["batch", 16], half)]
    nodes = [models.node("Sin", ["x"], ["s"]), models.node("Erf", ["s"], ["y"])]
    return models.save(path, nodes, *ends)


def submit(daemon, model, kind):
    """Sending the same keys again gives the same jobs."""
    with daemon.client() as client:
        return {key: client.submit(model, key=key, **job).id for key, job in JOBS[kind].items()}


def cut_off(daemon, model, kind):
    jobs = submit(daemon, model, kind)
    daemon.wait_for_step(jobs["running"], _LAST_STEP[kind])
    daemon.stop()
    return jobs


def start(daemon, release):
    """On that release's config, or a copy of it that names a free port."""
    (own,) = release.glob("config.*")
    text = re.sub(r"(?m)^metrics_port = \d+", f"metrics_port = {free_port()}", own.read_text())
    (copy := daemon.bench.folder / own.name).write_text(text)
    sysfs.thermal_zone(daemon.bench.sysroot, 0, "cpu", 61_000, passive=85_000)
    return daemon.start("--config", copy)


def restore(state, release, kind, version):
    """A soak does not go on under another version of its runtime, so any `version` is put in."""
    saved = json.loads((release / f"{kind}-state.json").read_text())
    (state / "uploads").mkdir(parents=True)
    for sha256, name in saved["uploads"].items():
        shutil.copy(release / name, state / "uploads" / sha256)
    with closing(sqlite3.connect(state / "jobs.sqlite")) as database, database:
        database.executescript(saved["schema"])
        database.executemany("INSERT INTO jobs VALUES (?, ?, ?, ?, ?)", saved["jobs"])
        for *key, part in saved["parts"]:
            for strand in part["evidence"]["strands"] if key[1] == "soak" and version else ():
                strand["backend"]["version"] = version
            data = zlib.compress(json.dumps(part).encode())
            database.execute("INSERT INTO parts VALUES (?, ?, ?, ?)", (*key, data))
    return {key: job for _, job, key, *_ in saved["jobs"]}


def _state(daemon, model):
    tables = [sql for (sql,) in daemon.query("SELECT sql FROM sqlite_master") if sql]
    ((version,),) = daemon.query("PRAGMA user_version")
    parts = daemon.query("SELECT * FROM parts")
    return {
        "schema": "; ".join((*tables, f"PRAGMA user_version = {version}")),
        "jobs": daemon.query("SELECT * FROM jobs"),
        "parts": [(*key, json.loads(zlib.decompress(data))) for *key, data in parts],
        "uploads": {file.name: model.name for file in (daemon.state / "uploads").iterdir()},
    }


def _anonymous(value, scratch):
    """Without what tells of the machine that it was recorded on."""
    if isinstance(value, dict):
        plain = {"cpu": "CPU", "sysroot": "/"} if "sysroot" in value else {}
        return {key: _anonymous(one, scratch) for key, one in (value | plain).items()}
    if isinstance(value, (list, tuple)):
        return [_anonymous(one, scratch) for one in value]
    if isinstance(value, str):
        value = value.replace(f" {platform.release()}", "")
        value = re.sub(rf"{re.escape(str(scratch))}(/\w+)?", "/board", value)
        return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "a-boot", value)
    return value


def _cut_off_studies(daemon, model):
    def detach(study):
        flags = (*_STUDIES[study], "--remote", daemon.endpoint, "--detach")
        return daemon.bench(study, model.name, *flags).stdout.strip()

    shutil.copy(model, daemon.bench.folder)
    with daemon.client() as client:
        done = {study: client.wait(detach(study)).id for study in _STUDIES}
    for study in _STUDIES:
        detach(study)
    daemon.stop()
    return done


def _record(release, scratch):
    def keep(name, value):
        (release / name).parent.mkdir(exist_ok=True)
        with (release / name).open("x") as file:
            print(json.dumps(_anonymous(value, scratch), separators=(",", ":")), file=file)

    keep("settings.json", msgspec.to_builtins(config.load(release / "config.toml")))
    model = half_precision(release / "half.onnx")
    for kind in (*JOBS, "study"):
        (scratch / kind).mkdir()
        with Bench(scratch / kind) as bench, Daemon(bench) as daemon:
            start(daemon, release)
            if kind in JOBS:
                done = {f"results/{kind}": cut_off(daemon, model, kind)["done"]}
            else:
                done = {f"studies/{k}": job for k, job in _cut_off_studies(daemon, model).items()}
            keep(f"{kind}-state.json", _state(daemon, model))
            with daemon.start_again().client() as client:
                for name, job in done.items():
                    keep(f"{name}.json", client.report(job))
    with Bench(scratch) as bench:
        results = shutil.copytree(release / "results", scratch / "results")
        keep("leaderboard.json", json.loads(bench("leaderboard", "--json").stdout))
        (release / "export.csv").write_text(bench("export", results).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        _record(Path(sys.argv[1]).absolute(), Path(temporary))
