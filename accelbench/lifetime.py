"""Starting a service, and making sure that it ends with its parent."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

from accelbench import paths
from accelbench.errors import InputError, one_line
from accelbench.host.guard import STATUS_MARK
from accelbench.terminal_codes import without_escapes

RUN_DIR_PREFIX = "accelbench-"
NO_TELEMETRY = dict.fromkeys(
    ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"), "1"
)
_LONGEST_TEMP_PATH = 48  # A socket's whole path must fit in 103 bytes.
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# systemd talks to the supervisor alone, and a model must not choose the runtime's options.
_NOT_INHERITED = {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "ORT_LOAD_CONFIG_FROM_MODEL"}


def make_run_dir() -> Path:
    """Only its owner can open it, and so the sockets in it."""
    try:
        short = len(tempfile.gettempdir().encode()) <= _LONGEST_TEMP_PATH
        return Path(tempfile.mkdtemp(prefix=RUN_DIR_PREFIX, dir=None if short else "/tmp"))
    except OSError as error:
        raise InputError(
            f"Cannot make a temporary folder: {error}. Free some space, or set TMPDIR."
        ) from None


def service_command(name: str, *arguments: str, python: str | None = None) -> list[str]:
    return module_command(f"accelbench.services.{name}", *arguments, python=python)


def module_command(module: str, *arguments: str, python: str | None = None) -> list[str]:
    """Run it in the run's own folder: `-m` puts the working folder on the module path."""
    start = (
        [python, str(Path(__file__).with_name("guest.py"))] if python else [sys.executable, "-m"]
    )
    return [*start, module, *arguments]


def service_environment(python: str | None = None) -> dict[str, str]:
    for_guest = {}
    if python:
        from accelbench import guest

        for_guest = {guest.PLACES_VARIABLE: guest.places()}
    return {
        **{name: value for name, value in os.environ.items() if name not in _NOT_INHERITED},
        # Absolute, because a service has another working folder.
        paths.HOME_VARIABLE: str(paths.cache_dir()),
        paths.SYSROOT_VARIABLE: str(paths.sysroot()),
        "OPENBLAS_NUM_THREADS": "1",  # NumPy would start a pool of threads at import.
        "PYTHONFAULTHANDLER": "1",  # A native crash leaves last words.
        **NO_TELEMETRY,
        **for_guest,
    }


def end_with_parent(ending: signal.Signals) -> None:
    """Get `ending` when the parent dies. The parent must hold the other end of stdin.

    Each way covers the other's gap: the kernel's signal is Linux's alone and misses a parent that
    died before this call, and the thread cannot run while native code holds the GIL.
    """
    _prctl(_PR_SET_PDEATHSIG, ending)

    def wait_for_eof() -> None:
        while os.read(0, 64):
            pass
        os.kill(os.getpid(), ending)

    threading.Thread(target=wait_for_eof, name="parent-watch", daemon=True).start()


def adopt_orphans() -> None:
    """Become the parent of descendants whose own parent dies, so that they can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"


def last_words(log: Path) -> str:
    """The end of a process's output, without the frames of a Python traceback."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 16_384))
            lines = without_escapes(file.read().decode(errors="replace")).splitlines()
    except OSError:
        return ""
    framing = (" ", "Traceback", "Thread 0x", "Current thread", "Extension modules", STATUS_MARK)
    said = [line for line in lines if line.strip() and not line.startswith(framing)]
    return one_line(" ".join(said[-3:]))


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
