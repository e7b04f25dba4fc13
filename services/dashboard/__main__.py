"""Started by `bench visualize`, as `serve SETTINGS` or `export SETTINGS`, which are JSON."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from accelbench.errors import InputError, one_line
from accelbench.exit_codes import BAD_INPUT, INTERRUPTED


def main(kind: str, settings: str) -> None:
    asked = json.loads(settings)
    results = Path(asked.pop("results"))
    if kind == "export":
        from .site import write_site

        write_site(results, Path(asked["site"]))
    else:
        from .server import serve

        serve(results, **asked)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        print(f"bench: {one_line(str(error), 1000)}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
