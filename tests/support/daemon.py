"""A real `bench serve`, and ways to talk to it."""

import json
import os
import socket
import sqlite3
import uuid
from contextlib import closing, contextmanager

import msgspec
import zmq

from accelbench import endpoints
from accelbench.client import Client

from .runs import PATIENCE_S, wait_until

QUICK = {"batches": [1], "min_seconds": 0.2, "repeats": 0, "threads": 1}
ENDLESS = QUICK | {"min_seconds": 3600, "rate_hz": 20}  # Paced, to leave the CPU to the test.


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unshared(*kinds):
    """A command prefix for new namespaces, as root or not."""
    return ["unshare", *kinds, *(["--map-root-user"] if os.geteuid() else [])]


def new_boot(folder):
    """A command prefix under which the machine seems to have restarted."""
    (file := folder / "boot_id").write_text(str(uuid.uuid4()))
    mount = f'mount --bind {file} /proc/sys/kernel/random/boot_id && exec "$@"'
    return [*unshared("--mount"), "sh", "-c", mount, "sh"]


class Daemon:
    def __init__(self, bench):
        self.bench = bench
        self.state = bench.folder / "home/state"
        self.endpoint = f"ipc://{self.state / 'daemon.sock'}"
        self.runs = []
        self._flags, self._config = (), None

    @property
    def run(self):
        return self.runs[-1]

    def start(self, *flags, config=None, prefix=()):
        self._flags, self._config = flags, config
        return self.start_again(prefix)

    def start_again(self, prefix=()):
        self.runs.append(
            self.bench.start("serve", *self._flags, config=self._config, prefix=prefix)
        )
        self.run.wait_for('"ready"')
        return self

    def stop(self):
        self.run.descendants()
        self.run.process.terminate()
        self.run.finish().assert_nothing_is_left()

    def kill(self):
        self.run.descendants()
        self.run.process.kill()
        self.run.process.wait()
        self.run.assert_nothing_is_left()

    def log(self):
        return [json.loads(line) for run in self.runs for line in run.stderr.splitlines()]

    def client(self):
        return Client(self.endpoint)

    @contextmanager
    def socket(self, kind=zmq.DEALER):
        with zmq.Context.instance().socket(kind) as link:
            link.linger, link.rcvtimeo = 0, PATIENCE_S * 1000
            link.connect(endpoints.shortened(self.endpoint))
            yield link

    def ask(self, type, **fields):
        """As a client in another language would, with no help from the library."""
        return self.send(msgspec.msgpack.encode({"type": type, "protocol": 1, "seq": 7} | fields))

    def send(self, *frames):
        with self.socket() as link:
            link.send_multipart(frames)
            return msgspec.msgpack.decode(link.recv())

    def wait_for_step(self, job, words):
        def reached():
            status = self.ask("Status", job=job)
            assert status["job"]["state"] in ("queued", "running"), status
            return any(words in event["text"] for event in status["events"])

        wait_until(reached, words)

    def query(self, sql):
        with closing(sqlite3.connect(self.state / "jobs.sqlite")) as database:
            return database.execute(sql).fetchall()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.runs and self.run.process.poll() is None:
            self.run.process.resume()
            self.stop()
        assert [line for line in self.log() if line["event"] == "internal_error"] == []
