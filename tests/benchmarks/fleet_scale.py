"""A plan's time against the ideal, and the coordinator's memory, with simulated boards.

python -m benchmarks.fleet_scale [BOARDS [JOBS_EACH [SECONDS]]]
"""

import json
import os
import resource
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from accelbench.fleet.descriptors import allow_connections
from accelbench.host.files import field, read
from accelbench.keys import Board, Keyring

from .harness import benchmark
from support.simulated_boards import Lab


def main(boards=200, jobs_each=10, job_s=30):
    allow_connections(boards, 8)
    with benchmark() as (bench, targets), Lab(boards, job_s) as lab:
        paired = [Board(one.name, one.endpoint, one.public_key) for one in lab.boards]
        Keyring(bench.folder / "home/state").save_boards(paired)
        # One job on every board, and the rest on any.
        work = '[[work]]\nboards = "lab"\nmodels = "mobilenetv2"\n'
        if jobs_each > 1:
            work += f'[[work]]\npool = "lab"\nmodels = "vit"\nruns = {boards * (jobs_each - 1)}\n'
        lab.plan(bench.folder / "plan.toml", work)
        starts = []
        for board in lab.boards:
            board.on_start = lambda _: starts.append(time.monotonic())
        began, loads, peak_mb, files = time.monotonic(), [], 0, 0
        # With the limit on open files that a login usually has.
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        run = bench.start(
            "fleet", "plan.toml", "--json", prefix=["prlimit", f"--nofile=1024:{hard}"]
        )
        while not (ended := os.wait4(run.process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error, OSError, TypeError):  # It may just have ended.
                peak_mb = field(read(f"/proc/{run.process.pid}/status"), "VmHWM:") / 1024
                files = max(files, run.process.num_fds())
            loads.append(os.getloadavg()[0])
            time.sleep(0.25)
        took_s, (_, code, used) = time.monotonic() - began, ended
        assert code == 0, run.stderr[-2000:]
        reports = {job["report"] for job in json.loads(run.stdout)["jobs"]}
        assert len(reports) == len(lab.started) == boards * jobs_each
        assert lab.stored == []
        ideal_s, cpu_s = jobs_each * job_s, used.ru_utime + used.ru_stime
        print(
            f"{boards} boards, {len(reports)} jobs of {job_s} s: {took_s:.1f} s, ideal {ideal_s} s"
        )
        shares = Counter(len(board.started) for board in lab.boards)
        print(f"boards, by how many jobs they did: {dict(sorted(shares.items()))}")
        print(
            f"the first job began at {starts[0] - began:.1f} s, job {boards} at "
            f"{starts[boards - 1] - began:.1f} s, and the last at {starts[-1] - began:.1f} s"
        )
        print(f"coordinator: {cpu_s:.0f} s of CPU ({cpu_s / took_s:.0%} of a core), {files} files")
        print(f"load average: {sum(loads) / len(loads):.1f}, at most {max(loads):.1f}")
        targets.at_most("over the ideal, %", 100 * (took_s / ideal_s - 1), 10)
        targets.at_most("peak RSS, MB", peak_mb, 1024)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
