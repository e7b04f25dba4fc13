"""From the config's `power` and `meters` to the settings of one source, or to a refusal."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from accelbench import config
from accelbench.config import PowerSection
from accelbench.errors import InputError, one_line
from accelbench.job import PowerSettings

SOURCE_KEYS = ("command", "url", "rails")
# The sources that each key describes.
_DESCRIBES = {
    "column": ("command",),
    "pattern": ("command",),
    "field": ("url",),
    "unit": ("command", "url"),
}


def own(section: PowerSection, flags: PowerSection, working_dir: Path) -> PowerSettings:
    shipped = config.overlay(config.shipped().power)
    values = shipped | config.overlay(section)
    if flags.command and any(values[key] for key in SOURCE_KEYS):
        # The flag's meter replaces that source, whose format, scope and timing are not its own.
        values = shipped | {key: values[key] for key in ("enabled", "rail_names")}
    return _checked(values | config.overlay(flags), "power", working_dir)


def named(name: str, meter: PowerSection, power: PowerSection, working_dir: Path) -> PowerSettings:
    names = PowerSection(rail_names=power.rail_names)
    values = config.overlay(config.shipped().power, names, meter)
    if not any(values[key] for key in SOURCE_KEYS):
        raise InputError(f"The meter {name!r} has no command, url or rails. Give it one.")
    return _checked(values, f"meters.{one_line(name, 60)}", working_dir)


def _checked(values: dict[str, Any], place: str, working_dir: Path) -> PowerSettings:
    if values["command"] == "":
        raise InputError("The power command is empty. Give a line that prints watts, or omit it.")
    given = [key for key in SOURCE_KEYS if values[key]]
    for rivals in (given, [key for key in ("column", "pattern") if values[key]]):
        if len(rivals) > 1:
            raise InputError(f"{place} has both {rivals[0]} and {rivals[1]}. Keep one.")
    shipped = config.overlay(config.shipped().power)
    for key, sources in _DESCRIBES.items():
        if given and given[0] not in sources and values[key] != shipped[key]:
            raise InputError(f"{place}.{key} describes a {sources[0]}, not {given[0]}. Remove it.")
    if values["pattern"]:
        _check_pattern(values["pattern"], place)
    if values["url"]:
        values["url"] = _checked_url(values["url"], place)
    return PowerSettings(**values, working_dir=str(working_dir))


def _check_pattern(pattern: str, place: str) -> None:
    try:
        groups = re.compile(pattern).groups
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(
            f"{place}.pattern is not a regular expression: {error}. Mend it."
        ) from None
    if groups not in (1, 2):
        raise InputError(
            f"{place}.pattern has {groups} groups. Put brackets round the watts, as in "
            "P=([0-9.]+), or round the volts and the amps."
        )


def _checked_url(text: str, place: str) -> str:
    """It is not quoted back, since it may hold a password."""
    url = text if "://" in text else f"http://{text}"
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or " " in parts.netloc or not (url.isascii() and url.isprintable()):
        raise InputError(f"{place}.url is not a web address. Write it like http://192.168.1.20.")
    return url
