"""From `--baseline` and `--candidate` to the two models of a job."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from accelbench import artifacts, request
from accelbench.cli.flags import MeasureFlags, user_path
from accelbench.comparison import ROLES
from accelbench.config import Config
from accelbench.errors import InputError, one_line, suggest
from accelbench.protocol import JobSpec, ModelSpec

_ONE_VALUE = ("threads", "streams", "precision", "python", "weights", "inputs")
_LISTED = ("backend", "artifact")  # Their flags take several.
_NAMED = ("option", "shape")  # Written `option.NAME=VALUE`, and added to those of both sides.


class Settings(NamedTuple):
    """Each side's own, by the names of `run`'s flags."""

    baseline: dict[str, Any]
    candidate: dict[str, Any]


def settings(baseline: Sequence[str], candidate: Sequence[str]) -> Settings:
    return Settings(_parsed("--baseline", baseline), _parsed("--candidate", candidate))


def job(flags: MeasureFlags, user: Config, own: Settings) -> JobSpec:
    """`flags.models` are the baseline and the candidate, or the one model of both."""
    for name in flags.models:
        request.find_model(name)  # A tier or a list is no side.
    if len(flags.models) == 1 and not any(own):
        raise InputError(
            "There is nothing to compare it with. "
            "Name a second model, or give a side a setting, such as --candidate threads=1."
        )
    shared = dataclasses.replace(flags, artifact=(), artifact_notes=()).spec(user)
    return replace(shared, models=[_side(flags, user, index, own[index]) for index in (0, 1)])


def _side(flags: MeasureFlags, user: Config, index: int, own: dict[str, Any]) -> ModelSpec:
    merged: dict[str, Any] = {
        key: (*getattr(flags, key), *value) if key in _NAMED else value
        for key, value in own.items()
    }
    flags = dataclasses.replace(flags, **merged)
    try:
        # With both models, so that namesakes are told apart and the config may speak of either.
        models = dataclasses.replace(flags, artifact=(), artifact_notes=()).spec(user).models
        notes = list(map(user_path, flags.artifact_notes)) if flags.artifact else []
        return artifacts.attached([models[-index]], flags.artifact_files, notes)[0]
    except InputError as error:
        raise InputError(f"For the {ROLES[index]}: {error}") from None


def _parsed(flag: str, texts: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text in texts:
        written, sign, value = text.partition("=")
        if not (sign and written.strip() and value):
            raise InputError(f"{flag} cannot be {one_line(text, 60)!r}. Write it as KEY=VALUE.")
        key, _, name = written.strip().lstrip("-").partition(".")
        key = re.sub("^options$", "option", key.lower())
        if key in _NAMED and (name or "=" in value):
            found[key] = (*found.get(key, ()), f"{name}={value}" if name else value)
        elif name or key not in (*_ONE_VALUE, *_LISTED):
            known = (*_ONE_VALUE, *_LISTED, *(f"{one}.NAME" for one in _NAMED))
            raise InputError(
                f"{flag} has no setting {one_line(written, 60)!r}. {suggest(key, known)} "
                "A backend's own option is written option.NAME=VALUE."
            )
        elif key in found:
            raise InputError(f"{flag} sets {key} twice. Give it once.")
        else:
            found[key] = (value,) if key in _LISTED else value
    return found
