"""The files that every page needs, and what a browser may do with them."""

from __future__ import annotations

import importlib.util
from pathlib import Path

from accelbench.errors import InputError

_STATIC = Path(__file__).with_name("static")
# The others take names from these two as they load, and the last one starts the page.
_FIRST_SCRIPTS, _LAST_SCRIPT = ("dom.js", "format.js"), "app.js"


def policy(*, from_disk: bool) -> str:
    """plotly brings style elements of its own. They can neither run nor fetch anything."""
    own = "'self' file:" if from_disk else "'self'"
    return (
        f"default-src 'none'; script-src {own}; style-src {own} 'unsafe-inline'; img-src {own}; "
        "base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * (not from_disk)
    )


def page(*, from_disk: bool) -> str:
    template = (_STATIC / "index.html").read_text(encoding="utf-8")
    return template.format(
        source="disk" if from_disk else "server", policy=policy(from_disk=from_disk)
    )


def script() -> str:
    """The pages' scripts as one. A page on disk cannot import modules, so they share a scope."""
    rest = sorted({path.name for path in _STATIC.glob("*.js")} - {*_FIRST_SCRIPTS, _LAST_SCRIPT})
    names = (*_FIRST_SCRIPTS, *rest, _LAST_SCRIPT)
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


def static_files() -> dict[str, Path]:
    own = {path.name: path for path in _STATIC.iterdir() if path.suffix in (".css", ".svg")}
    return own | {"plotly.min.js": _chart_script()}


def _chart_script() -> Path:
    """Found without importing plotly, of which nothing else is used."""
    spec = importlib.util.find_spec("plotly")
    path = Path(spec.origin).parent / "package_data/plotly.min.js" if spec and spec.origin else None
    if path is None or not path.is_file():
        raise InputError("The chart library is missing. Run: pip install --force-reinstall plotly")
    return path
