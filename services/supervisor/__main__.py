"""Started by a client as `python -m accelbench.services.supervisor RUN_FOLDER`."""

from __future__ import annotations

import sys
from pathlib import Path

import anyio
import msgspec

from accelbench.job import SITE_FILE, Site

from .server import serve_private

if __name__ == "__main__":
    run_dir = Path(sys.argv[1])
    site = msgspec.json.decode((run_dir / SITE_FILE).read_bytes(), type=Site)
    anyio.run(serve_private, run_dir, site)
