"""Telling systemd that the daemon is ready, alive or stopping."""

from __future__ import annotations

import os
import socket
from contextlib import suppress


def notify(*lines: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        link.sendto("\n".join(lines).encode(), f"\0{address[1:]}" if address[0] == "@" else address)


def watchdog_period_s() -> float | None:
    """A third of the time that systemd waits for a sign of life, if it waits for one."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    for_us = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    if not (for_us and microseconds.isdecimal() and int(microseconds)):
        return None
    return int(microseconds) / 3e6
