"""The same pages as files, for `index.html` to open from disk or from any web space."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

from accelbench import results_folder
from accelbench.errors import InputError, one_line
from accelbench.results_folder import SITE_MARK

from . import assets
from .documents import Documents
from .library import Library

_FOLDERS = ("static", "data", "reports")


def write_site(results: Path, site: Path) -> None:
    try:
        _require_ours(results, site)
        library = Library(results)
        library.read_changes()
        documents = Documents(library.snapshot(), results.name, None)
        _write(documents, site)
    except OSError as error:
        raise InputError(
            f"Cannot write the site to {site}: {error.strerror or error}. "
            "Give --export another folder."
        ) from None
    for unused in documents.snapshot.contents.unused:
        print(f"bench: Not used: {unused.reason}", file=sys.stderr)
    if not documents.snapshot.sources:
        print(one_line(results_folder.nothing_in(results), 1000), file=sys.stderr)
    print(one_line(f"Wrote {site / 'index.html'}", 1000))


def _require_ours(results: Path, site: Path) -> None:
    """Writing replaces an earlier site, and must never cost anything else."""
    if results.resolve().is_relative_to(site.resolve()):
        raise InputError(f"{site} holds the results themselves. Give --export another folder.")
    names = [path.name for path in site.iterdir()] if site.exists() else []
    # A hidden .git is no obstacle: sites are published from repositories.
    if SITE_MARK not in names and any(not name.startswith(".") for name in names):
        raise InputError(f"{site} has other files in it. Give --export a new or empty folder.")


def _write(documents: Documents, site: Path) -> None:
    static = assets.static_files()
    site.mkdir(parents=True, exist_ok=True)
    (site / SITE_MARK).touch()
    for name in _FOLDERS:
        if (site / name).exists():  # Or a report that was withdrawn would stay published.
            shutil.rmtree(site / name)
        (site / name).mkdir()
    for name, path in static.items():
        shutil.copyfile(path, site / "static" / name)
    (site / "static/pages.js").write_text(assets.script(), encoding="utf-8")
    for name in documents.names():
        # As a script, since a page on disk may load those and nothing else.
        call = f"receive({json.dumps(name)}, {json.dumps(documents.get(name).decode())});\n"
        (site / "data" / f"{name}.js").write_text(call, encoding="ascii")
    for key, source in documents.snapshot.sources.items():
        if documents.report_key(key) == key:
            shutil.copyfile(results_folder.checked_path(source), site / "reports" / f"{key}.json")
        if encoded := documents.trace(key):
            (site / "reports" / f"{key}-trace.json").write_bytes(encoded)
    (site / "index.html").write_text(assets.page(from_disk=True), encoding="utf-8")
