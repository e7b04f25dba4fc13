"""From the text of flags to a site and a job."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from accelbench import artifacts, config, paths, power_settings, request, resolve
from accelbench.config import BadKey, Config, ModelSection, PowerSection, S, SoakSection
from accelbench.errors import InputError, one_line
from accelbench.job import Site
from accelbench.protocol import JobSpec
from accelbench.redact import without_secrets
from accelbench.sensors import replay

_NO_MODEL = "No model was named. Give one from `bench list`, or an .onnx file"
_FLAG_FOR_KEY = {
    "inputs": "shape",
    "scope": "power-scope",
    "command": "power-command",
    "rate_hz": "rate",
    "duration_seconds": "duration",
    "cool_down_seconds": "cool-down",
}


@dataclass(frozen=True, kw_only=True)
class SiteFlags:
    config: str | None
    device_name: str | None
    no_power: bool
    power_command: str | None
    power_scope: str | None
    meter: str | None
    remote: str | None
    as_json: bool
    chamber_command: str | None = None

    def load_config(self) -> Config:
        sources = {"--power-command": self.power_command, "--meter": self.meter}
        given = ["--no-power"] * self.no_power + [k for k, v in sources.items() if v is not None]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} contradict each other. Drop one.")
        return Config() if self.config is None else config.load(user_path(self.config))

    def name(self, user: Config) -> str | None:
        return section(Config, device_name=self.device_name).device_name or user.device_name

    def site(self, user: Config) -> Site:
        require_sysroot()
        enabled = False if self.no_power else True if self.power_command else None
        power = section(
            PowerSection, enabled=enabled, command=self.power_command, scope=self.power_scope
        )
        site = resolve.site(user, power, self.name(user), Path.cwd())
        if self.power_scope and (self.meter or not (site.power.has_meter or site.power.rails)):
            raise InputError("--power-scope describes a meter. Give --power-command with it.")
        return replace(site, chamber_command=self.chamber_command or site.chamber_command)

    def local_command(self, user: Config) -> str | None:
        """Whatever was given that only a supervisor of the user's own can honour."""
        unused = self.no_power or self.meter is not None
        given = {
            "--power-command": self.power_command is not None,
            "--power-scope": self.power_scope is not None,
            "--chamber-command": self.chamber_command is not None,
            **{
                f"The config's power.{key}": bool(getattr(user.power, key)) and not unused
                for key in (*power_settings.SOURCE_KEYS, "rail_names")
            },
        }
        return next((name for name, is_given in given.items() if is_given), None)

    def refuse_commands(self, user: Config) -> None:
        if name := self.local_command(user):
            raise InputError(
                f"{name} is not for a daemon, which runs no client's commands or meters. "
                "Set it in the daemon's own config; --meter picks among the meters named there."
            )


@dataclass(frozen=True, kw_only=True)
class MeasureFlags(SiteFlags):
    is_soak: bool = False
    models: Sequence[str]
    backend: Sequence[str]
    python: str | None
    precision: str | None
    strict: bool
    streams: str | None
    artifact: Sequence[str]
    artifact_notes: Sequence[str]
    option: Sequence[str]
    threads: str | None
    shape: Sequence[str]
    inputs: str | None
    weights: str | None
    detach: bool
    private: bool
    report: str | None
    batches: str | None = None
    rate: str | None = None
    min_seconds: str | None = None
    min_calls: str | None = None
    repeats: str | None = None
    reference: str | None = None
    cool_down: str | None = None
    duration: str | None = None

    def local_command(self, user: Config) -> str | None:
        has_chamber = self.is_soak and user.chamber.command
        return super().local_command(user) or (
            "The config's chamber.command" if has_chamber else None
        )

    @property
    def artifact_files(self) -> list[Path]:
        return list(map(user_path, _at_commas(self.artifact))) or list(map(Path, self.artifact))

    def spec(self, user: Config) -> JobSpec:
        overrides = section(
            ModelSection,
            backend=",".join(self.backend) if self.backend else None,
            options=backend_options(self.option),
            python=self.python,
            precision=self.precision,
            strict=self.strict or None,
            streams=self.streams,
            threads=self.threads,
            batches=self.batches,
            inputs=shape_keys(self.shape),
            min_seconds=self.min_seconds,
            min_calls=self.min_calls,
            repeats=self.repeats,
            weights=self.weights,
            rate_hz=self.rate,
            cool_down_seconds=self.cool_down,
        )
        soak = config.overlay(user.soak, section(SoakSection, duration_seconds=self.duration))
        config_path, inputs, reference = (
            None if text is None else user_path(text)
            for text in (self.config, self.inputs, self.reference)
        )
        if not self.models:
            raise InputError(f"{_NO_MODEL}, as an argument or with --models.")
        models = request.model_specs(split_names(self.models), user, config_path, overrides, inputs)
        notes = list(map(user_path, self.artifact_notes))
        models = artifacts.attached(models, self.artifact_files, notes)
        has_meter = self.power_command is not None or self.meter is not None
        return JobSpec(
            models=models,
            soak=SoakSection(**soak) if self.is_soak else None,
            power=not self.no_power and (has_meter or user.power.enabled is not False),
            meter=self.meter,
            device_name=self.name(user),
            baselines=request.baselines(reference) if reference else [],
            command=["bench", *map(without_secrets, sys.argv[1:])],
        )


def require_sysroot() -> None:
    if not replay.root().is_dir():
        raise InputError(
            f"{paths.SYSROOT_VARIABLE} is {paths.sysroot()}, which is not a folder or a file. "
            "Point it at the folder that holds sys/ or at a snapshot, or unset it."
        )


def user_path(text: str) -> Path:
    """The shell leaves `~` alone in `--flag=~/file`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def split_names(values: Sequence[str]) -> list[str]:
    if not (names := _at_commas(values)):
        raise InputError(f"{_NO_MODEL}.")
    return names


def _at_commas(values: Sequence[str]) -> list[str]:
    """Unless the whole value is the name of a file."""
    return [
        name.strip()
        for value in values
        for name in ([value] if os.path.isfile(value) else value.split(","))  # noqa: PTH113
        if name.strip()
    ]


def shapes(values: Sequence[str]) -> dict[str, list[int]]:
    inputs = section(ModelSection, inputs=shape_keys(values)).inputs or {}
    return {name: entry.shape or [] for name, entry in inputs.items()}


def shape_keys(values: Sequence[str]) -> dict[str, dict[str, str]]:
    pairs = _pairs("--shape", values, "NAME=1x3x224x224")
    return {name: {"shape": shape} for name, shape in pairs.items()}


def backend_options(values: Sequence[str]) -> dict[str, str]:
    return _pairs("--option", values, "KEY=VALUE", str.partition)


def _pairs(
    flag: str,
    values: Sequence[str],
    form: str,
    split: Callable[[str, str], tuple[str, str, str]] = str.rpartition,
) -> dict[str, str]:
    pairs = {}
    for text in values:
        key, sign, value = split(text, "=")
        if not (key and sign):
            raise InputError(f"{flag} cannot be {one_line(text, 60)!r}. Write it as {form}.")
        pairs[key] = value
    return pairs


def section(kind: type[S], **values: Any) -> S:
    given = {key: value for key, value in values.items() if value is not None}
    try:
        return config.validate(given, kind)
    except BadKey as error:
        key = re.split(r"[.\[]", error.key)[0]
        flag = _FLAG_FOR_KEY.get(key, key.replace("_", "-"))
        raise InputError(f"--{flag}: {error.problem}") from None
