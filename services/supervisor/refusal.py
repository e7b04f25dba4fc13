"""Saying no to a client."""

from __future__ import annotations

from accelbench.protocol import RefusalCode


class RefusalError(Exception):
    def __init__(self, code: RefusalCode, message: str) -> None:
        super().__init__(message)
        self.code = code
