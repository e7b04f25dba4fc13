"""Any meter or thermometer, through a shell line that prints one reading per line."""

from __future__ import annotations

import os
import select
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from accelbench.errors import one_line
from accelbench.host import guard
from accelbench.job import PowerSettings
from accelbench.lifetime import describe_exit
from accelbench.measure.power_source import COMMAND_CHANNEL, meter_channel
from accelbench.report import Channel
from accelbench.sensors.base import Recording, Sensor, SensorError
from accelbench.sensors.meter_formats import LineReader
from accelbench.sensors.meter_lines import parse_celsius
from accelbench.soak_evidence import CHAMBER_CHANNEL

# Faster meters are averaged down to this, so that reading them cannot disturb a window.
_SHORTEST_PERIOD_S = 0.04
# Lines that arrive together after a longer silence are a backlog, or several rails or units.
_STREAMING_GAP_S = 0.09
_LONGEST_BLOCK_S, _LONGEST_BLOCK = 3.0, 2**16
_MOST_LINES_PER_READ = 32
_LONGEST_LINE = 4096


class Quantity(NamedTuple):
    command: str  # As messages call it.
    parse: Callable[[str], float | None]
    agree: Callable[[float, float], bool]  # Whether the lowest and the highest are one reading.
    # Whether lines that arrive together are known to be a block of samples of the one quantity.
    in_blocks: Callable[[], bool] = lambda: False
    is_plain: bool = True


_CHAMBER = Quantity("the chamber command", parse_celsius, lambda low, high: high <= low + 1)


def power_meter(settings: PowerSettings) -> Sensor:
    reader = LineReader(settings)
    quantity = Quantity(
        "the power command",
        reader.watts,
        lambda low, high: high <= low * 1.1,
        reader.in_blocks,
        not (settings.pattern or settings.column),
    )
    channel = meter_channel(COMMAND_CHANNEL, settings)
    return CommandSensor(channel, quantity, settings.command or "", settings.working_dir)


def chamber(line: str, working_dir: str) -> Sensor:
    return CommandSensor(Channel(name=CHAMBER_CHANNEL, unit="C"), _CHAMBER, line, working_dir)


class CommandSensor(Sensor):
    def __init__(self, channel: Channel, quantity: Quantity, line: str, working_dir: str) -> None:
        self.channel, self._quantity = channel, quantity
        # A terminal makes the pipeline's last stage flush each line; stdbuf does the others.
        self._output, terminal = os.openpty()
        tty.setraw(terminal)
        unbuffered = ["stdbuf", "-oL"] if shutil.which("stdbuf") else []
        shell = [*unbuffered, "/bin/sh", "-c", line]
        try:
            self._guard = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, *shell],
                stdin=subprocess.PIPE,
                stdout=terminal,
                stderr=subprocess.PIPE,
                cwd=working_dir,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "TERM": "dumb", "NO_COLOR": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise SensorError(f"{quantity.command} cannot start: {error}") from None
        finally:
            os.close(terminal)
        self._complaints = b""
        threading.Thread(target=self._keep_complaints, daemon=True).start()

    def record(self, recording: Recording, stop: threading.Event) -> None:
        unfinished = b""
        last_read_ns = time.monotonic_ns()
        while (chunk := self._read()) is not None:
            if self._quantity.in_blocks():
                chunk += self._rest_of_block()
            now_ns = time.monotonic_ns()
            *lines, unfinished = (unfinished + chunk).replace(b"\r", b"\n").split(b"\n")
            if len(unfinished) > _LONGEST_LINE:
                lines, unfinished = [*lines, unfinished], b""
            streaming = now_ns - last_read_ns < _STREAMING_GAP_S * 1e9
            if lines:
                _record_lines(
                    recording,
                    self._quantity,
                    [line for line in lines if line],
                    last_read_ns,
                    now_ns,
                )
                last_read_ns = now_ns
            # A slow meter paces this loop itself, and each needless wake-up costs the model.
            is_quick = (streaming and not unfinished) or len(chunk) > _LONGEST_LINE // 4
            if is_quick and not self._quantity.in_blocks():
                time.sleep(_SHORTEST_PERIOD_S)
        self.close()
        recording.fault(self._how_it_ended(), final=True)

    def close(self) -> None:
        assert self._guard.stdin is not None
        self._guard.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._guard.wait(timeout=2)

    def _read(self) -> bytes | None:
        """None once the meter's output has closed, or the guard has died under it."""
        while self._guard.poll() is None:
            if select.select([self._output], [], [], 1.0)[0]:
                try:
                    return os.read(self._output, 65_536) or None
                except OSError:  # How a terminal says that every writer has gone.
                    return None
        with suppress(OSError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        return None

    def _rest_of_block(self) -> bytes:
        """Were a block averaged in pieces, a short piece would weigh as much as a long one."""
        time.sleep(_SHORTEST_PERIOD_S)
        rest = b""
        with suppress(OSError):
            while len(rest) < _LONGEST_BLOCK and select.select([self._output], [], [], 0)[0]:
                if not (more := os.read(self._output, 65_536)):
                    break
                rest += more
        return rest

    def _keep_complaints(self) -> None:
        assert self._guard.stderr is not None
        while chunk := os.read(self._guard.stderr.fileno(), 65_536):
            self._complaints = (self._complaints + chunk)[-1024:]
            time.sleep(_SHORTEST_PERIOD_S)

    def _how_it_ended(self) -> str:
        time.sleep(3 * _SHORTEST_PERIOD_S)  # For the last complaint to be read.
        text = self._complaints.decode(errors="replace")
        said, _, status = text.partition(guard.STATUS_MARK)
        code = int(status.split()[0]) if status.split() else None
        ending = "stopped" if code is None else describe_exit(code)
        if last_line := one_line(said.strip().rpartition("\n")[2], 200):
            return f"{self._quantity.command} {ending}: {last_line}"
        hint = "; it must keep printing, as in a `while` loop" if code == 0 else ""
        return f"{self._quantity.command} {ending}{hint}"


def _record_lines(
    recording: Recording, quantity: Quantity, lines: list[bytes], since_ns: int, now_ns: int
) -> None:
    readings, problem = [], None
    # Only where every line is a reading can some of a flood be skipped.
    is_plain = quantity.is_plain and not quantity.in_blocks()
    stride = max(1, len(lines) // _MOST_LINES_PER_READ) if is_plain else 1
    for line in lines[::stride]:
        try:
            if (value := quantity.parse(line.decode(errors="replace"))) is not None:
                readings.append(value)
        except SensorError as error:
            problem = str(error)
    if problem:
        recording.fault(problem)
    if not readings:
        return
    longest_s = _LONGEST_BLOCK_S if quantity.in_blocks() else _STREAMING_GAP_S
    if len(readings) > 1 and now_ns - since_ns < longest_s * 1e9:
        recording.value((since_ns + now_ns) // 2, statistics.fmean(readings))
    elif quantity.in_blocks() or quantity.agree(min(readings), max(readings)):
        # Of a backlog, only the newest line can be given a time. The rest is left a hole.
        recording.value(now_ns, readings[-1])
    else:
        recording.fault(
            f"{quantity.command} printed {min(readings):g} and {max(readings):g} at once; "
            "print one reading per refresh, unbuffered"
        )
