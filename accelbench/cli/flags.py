"""From the text of flags to a site and a job."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelbench import config, paths, request
from accelbench.config import BadKey, Config, ModelSection, PowerSection, S
from accelbench.errors import InputError, one_line
from accelbench.job import Job, Site

_FLAG_FOR_KEY = {"inputs": "shape", "scope": "power-scope", "command": "power-command"}
# Reports are shared, and a smart plug's address often carries its password.
_SECRET = re.compile(
    r"(?<=://)[^\s/@]+(?=@)"
    r"|(?P<before>(?:\s-u|--user)[ =]?(?=\S+:)|\b(?:bearer|basic) "
    r"|(?:pass\w*|pwd|token|secret|key)[=:] ?|--pass\w* )[^\s&|;]+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SiteFlags:
    config: str | None
    device_name: str | None
    no_power: bool
    power_command: str | None
    power_scope: str | None
    as_json: bool

    def load_config(self) -> Config:
        return Config() if self.config is None else config.load(user_path(self.config))

    def site(self, user: Config) -> Site:
        if self.no_power and self.power_command is not None:
            raise InputError("--no-power and --power-command contradict each other. Drop one.")
        if not paths.sysroot().is_dir():
            raise InputError(
                f"{paths.SYSROOT_VARIABLE} is {paths.sysroot()}, which is not a folder. "
                "Point it at the folder that holds sys/, or unset it."
            )
        enabled = False if self.no_power else True if self.power_command else None
        power = _section(
            PowerSection, enabled=enabled, command=self.power_command, scope=self.power_scope
        )
        name = _section(Config, device_name=self.device_name).device_name
        site = request.site(user, power, name)
        if self.power_scope and not site.power.command:
            raise InputError("--power-scope describes a meter. Give --power-command with it.")
        return site


@dataclass(frozen=True)
class RunFlags(SiteFlags):
    models: Sequence[str]
    backend: str | None
    option: Sequence[str]
    threads: str | None
    batches: str | None
    shape: Sequence[str]
    min_seconds: str | None
    min_calls: str | None
    repeats: str | None
    reference: str | None
    report: str | None

    def job(self, user: Config) -> Job:
        shapes = _pairs("--shape", self.shape, "NAME=1x3x224x224")
        overrides = _section(
            ModelSection,
            backend=self.backend,
            options=_pairs("--option", self.option, "KEY=VALUE"),
            threads=self.threads,
            batches=self.batches,
            inputs={name: {"shape": shape} for name, shape in shapes.items()},
            min_seconds=self.min_seconds,
            min_calls=self.min_calls,
            repeats=self.repeats,
        )
        config_path = None if self.config is None else user_path(self.config)
        return Job(
            models=request.model_requests(split_names(self.models), user, config_path, overrides),
            baselines=[]
            if self.reference is None
            else request.baselines(user_path(self.reference)),
            command=["bench", *map(without_secrets, sys.argv[1:])],
        )


def without_secrets(argument: str) -> str:
    return _SECRET.sub(lambda match: f"{match['before'] or ''}***", argument)


def user_path(text: str) -> Path:
    """The shell leaves `~` alone in `--flag=~/file`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def split_names(values: Sequence[str]) -> list[str]:
    """At commas, unless the whole value is the name of a file."""
    names = [
        name.strip()
        for value in values
        for name in ([value] if os.path.isfile(value) else value.split(","))  # noqa: PTH113
        if name.strip()
    ]
    if not names:
        raise InputError("No model was named. Give one from `bench list`, or an .onnx file.")
    return names


def _pairs(flag: str, values: Sequence[str], form: str) -> dict[str, str]:
    pairs = {}
    for text in values:
        key, _, value = text.rpartition("=")
        if not key:
            raise InputError(f"{flag} cannot be {one_line(text, 60)!r}. Write it as {form}.")
        pairs[key] = value
    return pairs


def _section(kind: type[S], **values: Any) -> S:
    given = {key: value for key, value in values.items() if value is not None}
    try:
        return config.validate(given, kind)
    except BadKey as error:
        key = re.split(r"[.\[]", error.key)[0]
        flag = _FLAG_FOR_KEY.get(key, key.replace("_", "-"))
        raise InputError(f"--{flag}: {error.problem}") from None
