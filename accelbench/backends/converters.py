"""Running a converter as a child, with all that it writes kept in one folder."""

from __future__ import annotations

import re
import site
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelbench import lifetime
from accelbench.backends.base import CannotRunError
from accelbench.terminal_codes import without_escapes
from accelbench.tools import Tool
from accelbench.zoo.digests import files_hash

# A script of ours says why it will not go on with `sys.exit("accelbench-refuses: ...")`.
_REFUSED = re.compile(r"accelbench-refuses: (.+)")


def run(
    name: str,
    command: Sequence[str],
    folder: Path,
    *,
    environment: Mapping[str, str] | None = None,
    refusals: Mapping[str, str] | None = None,
) -> None:
    """Raises `CannotRunError`. `refusals` turns patterns in its output into reasons."""
    own = {
        **(environment or {}),
        # Paddle writes to both, and a service may have no home.
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONUTF8": "1",
    }
    tool = Tool(command, folder / "converter.log", own)
    if not (status := tool.wait()):
        return
    said = without_escapes(tool.output())
    if refused := _REFUSED.search(said):
        raise CannotRunError(refused[1])
    for pattern, reason in (refusals or {}).items():
        if found := re.search(pattern, said):
            raise CannotRunError(found.expand(reason))
    last_words = tool.last_words()
    detail = f"{name} {lifetime.describe_exit(status)}" + f": {last_words}" * bool(last_words)
    raise CannotRunError(detail, "oom" if re.search("MemoryError|bad_alloc", said) else "crash")


def revision(*scripts: Path) -> str:
    """For a conversion's options, since our own part in it decides the result too."""
    return files_hash(scripts)[:8]
