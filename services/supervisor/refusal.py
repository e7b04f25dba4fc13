"""Saying no: to a client, or to starting just now."""

from __future__ import annotations

from accelbench.errors import InputError
from accelbench.protocol import RefusalCode


class NotYetError(InputError):
    """It may pass, as a full disk or an address that is not yet up does, so systemd tries again."""


class RefusalError(Exception):
    def __init__(self, code: RefusalCode, message: str) -> None:
        super().__init__(message)
        self.code = code
