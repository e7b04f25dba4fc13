"""The runner as a process: its command, its two pipes, and how it ended."""

from __future__ import annotations

import os
import re
import select
import shlex
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from accelbench import lifetime
from accelbench.backends.base import CannotRunError
from accelbench.errors import InputError, one_line
from accelbench.host import guard, helpers
from accelbench.host.files import field, read_optional
from accelbench.tools import Tool

_PREFIX = "runner-"
_LONGEST_LINE = 2**14
_FIRST_LOOK_S, _LAST_LOOK_S = 0.01, 0.32  # For its death: seldom, in a window.
_LEAVING_S = 2.0  # To free the device, once its requests have ended.
_MOST_LOG_BYTES = 2**24
_STATUS = re.compile(re.escape(guard.STATUS_MARK).encode() + rb"(-?\d+)\n")
_SAVED_ON_WINDOWS = re.compile(rb"#!.*\r\n|\xef\xbb\xbf#!|\xff\xfe#\0!|\xfe\xff\0#\0!")
_IN_FOLDER = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')


def locate(command: str | None, working_dir: Path) -> list[str]:
    """Its words. A message shows only the first, since the others may be secret."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(command or "")]  # noqa: PTH111
    except ValueError as error:
        raise InputError(f"The runner's command cannot be read: {error}. Mend it.") from None
    if not words:
        raise InputError(
            "The backend runner needs a program: give --option command=PROGRAM. "
            "`bench runner-template` writes one to start from."
        )
    name, path = one_line(words[0], 200), working_dir / words[0]
    if re.match(r"\w+=", words[0]):
        raise InputError("The runner's command is not given to a shell. Put `env` before it.")
    if "/" not in words[0]:
        if on_path := shutil.which(words[0]):
            return [str(Path(on_path).absolute()), *words[1:]]
        remedy = f"Write it as ./{name}." if os.path.isfile(path) else "Give its path."  # noqa: PTH113
        raise InputError(f"The runner {name} is not on the PATH. {remedy}")
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"There is no runner at {name}. Build it, or mend --option command.")
    if not os.access(path, os.X_OK):
        raise InputError(
            f"The runner {name} is not executable. Run chmod +x on it, or name its interpreter."
        )
    with suppress(OSError), path.open("rb") as file:
        if _SAVED_ON_WINDOWS.match(file.readline(256)):  # The shell would say "not found".
            raise InputError(
                f"The runner {name} has Windows line ends or a byte-order mark. "
                "Save it without, or name its interpreter."
            )
    return [str(path.absolute()), *words[1:]]


class Program:
    """It is spoken to by named pipes, since vendors' libraries print to stdout."""

    def __init__(self, command: list[str], working_dir: Path, scratch: Path, threads: int) -> None:
        self.patience_s: float | None = None  # With None, the supervisor's deadline ends a hang.
        self.doing = "starting"
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=scratch)).absolute()
        self._log = self._folder / "log"
        self._pipes = [self._folder / "requests", self._folder / "replies"]
        self._requests, self._replies = map(_new_pipe, self._pipes)
        self._unread = bytearray()
        self._oom_kills = _oom_kills()
        self._tool: Tool | None = Tool(
            [*_IN_FOLDER, str(working_dir.absolute()), *command, *map(str, self._pipes)],
            self._log,
            {"OPENBLAS_NUM_THREADS": str(threads)},  # Our own processes have 1.
        )

    def write(self, data: bytes | memoryview) -> None:
        left = memoryview(data)
        while left:
            self._wait(self._requests, select.POLLOUT)
            with suppress(BlockingIOError):
                left = left[os.write(self._requests, left) :]

    def read_line(self) -> bytes:
        """Without its end. An endless one is cut, and so makes no sense to the caller."""
        while b"\n" not in self._unread and len(self._unread) < _LONGEST_LINE:
            self._wait(self._replies, select.POLLIN)
            self._unread += os.read(self._replies, _LONGEST_LINE)
        line, _, self._unread = self._unread.partition(b"\n")
        return bytes(line)

    def read_into(self, target: memoryview) -> None:
        filled = min(len(target), len(self._unread))
        target[:filled] = self._unread[:filled]
        del self._unread[:filled]
        while filled < len(target):
            self._wait(self._replies, select.POLLIN)
            filled += os.readv(self._replies, [target[filled:]])

    def is_in_sight(self) -> bool:
        """Whether a process that we can measure holds the pipes: not one in Docker, say."""
        pipes = set(map(os.path.realpath, self._pipes))
        for pid in helpers.own_pids():
            with suppress(OSError):
                if pipes & set(map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir())):
                    return True
        return False

    def end(self, *, is_sound: bool) -> None:
        if self._tool is None:
            return
        os.close(self._requests)
        deadline = time.monotonic() + _LEAVING_S * is_sound
        while self._status() is None and time.monotonic() < deadline:
            time.sleep(_FIRST_LOOK_S)
        self._tool.end()
        self._tool = None
        os.close(self._replies)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _wait(self, pipe: int, event: int) -> None:
        poll, look_s, began = select.poll(), _FIRST_LOOK_S, time.monotonic()
        poll.register(pipe, event)
        while not poll.poll(1000 * look_s):
            if (status := self._status()) is not None and not poll.poll(0):
                raise self._death(status)
            if self.patience_s and time.monotonic() - began > self.patience_s:
                what = f"gave no answer in {self.patience_s:.0f} s"
                raise CannotRunError(self._with_last_words(what), "timeout")
            self._bound_log()
            look_s = min(2 * look_s, _LAST_LOOK_S)
        self._bound_log()  # A runner that always answers promptly can be as talkative.

    def _status(self) -> int | None:
        """Not `Tool.status`, which would read a talkative library's whole log into our memory."""
        with self._log.open("rb") as file:
            file.seek(max(0, self._log.stat().st_size - _LONGEST_LINE))
            found = _STATUS.search(file.read(_LONGEST_LINE))
        return int(found[1]) if found else None

    def _bound_log(self) -> None:
        """A library may print at every call of a soak, and the folder may be in RAM."""
        if self._log.stat().st_blocks * 512 > _MOST_LOG_BYTES and self._status() is None:
            os.truncate(self._log, 0)

    def _death(self, status: int) -> CannotRunError:
        detail = self._with_last_words(lifetime.describe_exit(status))
        was_chosen = status == -signal.SIGKILL and _oom_kills() > self._oom_kills
        is_starved = was_chosen or "bad_alloc" in detail or "MemoryError" in detail
        return CannotRunError(detail, "oom" if is_starved else "crash")

    def _with_last_words(self, what: str) -> str:
        said = lifetime.last_words(self._log)
        return f"the runner, while {self.doing}, {what}" + f"; its last words: {said}" * bool(said)


def clear_leftovers(scratch: Path) -> None:
    """Of a process that was killed."""
    for left in scratch.glob(f"{_PREFIX}*"):
        shutil.rmtree(left, ignore_errors=True)


def _new_pipe(path: Path) -> int:
    """Open both ways, so that the runner can open its end in any order, and never blocks."""
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def _oom_kills() -> int:
    """Not from `host.headroom`, whose imports would count as the model's memory."""
    return field(read_optional("/proc/vmstat"), "oom_kill ") or 0
