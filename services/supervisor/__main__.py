"""Started as `private RUN_FOLDER LAST_ENDING` by a client, or as `daemon CONFIG ENDPOINT...`."""

from __future__ import annotations

import sys
from pathlib import Path

from accelbench.errors import InputError, one_line
from accelbench.exit_codes import ANSWER_IS_NO, BAD_INPUT, INTERRUPTED

from .refusal import NotYetError


def main(kind: str, first: str, *rest: str) -> None:
    if kind == "private":
        from .private import run_private

        run_private(Path(first), *rest)
    else:
        from .daemon import run_daemon

        run_daemon(first, rest)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        print(f"bench: {one_line(str(error), 1000)}", file=sys.stderr)
        sys.exit(ANSWER_IS_NO if isinstance(error, NotYetError) else BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
