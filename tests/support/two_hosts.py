"""Run in a new network namespace, the board's. A veth leads to another, the laptop's."""

import json
import subprocess
import sys
import time
from pathlib import Path

from . import models
from .daemon import Daemon
from .runs import QUICK, Bench, wait_until

CUT_S = 30


def run(*words):
    subprocess.run(words, check=True)


def main(folder):
    holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
    namespace = Path(f"/proc/{holder.pid}/ns/net")
    wait_until(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink(), "a namespace")
    there = ["nsenter", f"--net={namespace}"]
    run("ip", "link", "add", "board", "type", "veth", "peer", "laptop", "netns", str(holder.pid))
    for prefix, name, address in (([], "board", "192.0.2.1"), (there, "laptop", "192.0.2.2")):
        run(*prefix, "ip", "address", "add", f"{address}/24", "dev", name)
        run(*prefix, "ip", "link", "set", name, "up")
        (folder / name).mkdir()
    with (
        Bench(folder / "board") as board,
        Bench(folder / "laptop") as laptop,
        Daemon(board) as daemon,
    ):
        daemon.start("--listen", "tcp://192.0.2.1", "--allow", laptop("keygen").stdout.strip())
        laptop.start("pair", "pi", *daemon.log()[0]["pairing"].split()[-2:], prefix=there).finish()
        flags = ("--models", models.relu(folder / "laptop/own.onnx"), *QUICK, "--rate", "30")
        client = laptop.start("run", *flags, "--min-seconds", "5", "--remote", "pi", prefix=there)
        client.wait_for("measuring")
        run("ip", "link", "set", "board", "down")
        time.sleep(CUT_S)
        assert client.process.poll() is None
        run("ip", "link", "set", "board", "up")
        laptop.verify(client.finish())
        return {
            "jobs": [job["state"] for job in daemon.ask("ListJobs")["jobs"]],
            "noticed": "Still trying" in client.stderr and "In contact again" in client.stderr,
            "checked": client.result["batches"][0]["check"]["passed"],
        }


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
