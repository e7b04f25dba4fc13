"""The config file (docs/config.md): its keys, their limits, and how layers combine."""

from __future__ import annotations

import functools
import math
import re
import sys
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from accelbench.errors import InputError, one_line, suggest
from accelbench.report import Precision, Scope, Weights
from accelbench.textfile import parse_json, read_text

LIMIT_MB = 1
LOOPBACK = "127.0.0.1"
SCOPES: tuple[Scope, ...] = get_args(Scope)

Batches = Annotated[list[Annotated[int, Meta(ge=1, le=65_536)]], Meta(min_length=1, max_length=64)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Delay = Annotated[float, Meta(ge=0, le=60)]
Shape = Annotated[list[Annotated[int, Meta(ge=0, le=2**31)]], Meta(max_length=32)]
Values = Annotated[list[bool | int | float | str], Meta(min_length=1, max_length=65_536)]
Range = Annotated[list[int | float], Meta(min_length=2, max_length=2)]
Command = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
PathText = Annotated[str, Meta(pattern=r"\A[^\x00]{1,2000}\Z")]
Words = Annotated[str, Meta(min_length=1, max_length=2000)]
Columns = Annotated[list[Annotated[int, Meta(ge=1, le=1000)] | Words], Meta(max_length=2)]
LongSeconds = Annotated[float, Meta(ge=1, le=400 * 86_400)]
Limit = Annotated[float, Meta(ge=0, le=10**9)]
Celsius = Annotated[float, Meta(gt=0, le=200)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A key left unset takes its value from the layer below."""


class InputSection(Section, frozen=True):
    shape: Shape | UnsetType = UNSET
    values: Values | UnsetType = UNSET
    range: Range | UnsetType = UNSET
    batch_axis: Annotated[int, Meta(ge=0, le=31)] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if self.values and self.range:
            raise ValueError("It has both `values` and a `range`, and can have only one")
        for one in (*(self.values or ()), *(self.range or ())):
            is_huge = isinstance(one, int) and not -(2**63) <= one < 2**64
            if is_huge or (isinstance(one, float) and not math.isfinite(one)):
                raise ValueError("Expected finite numbers of up to 64 bits")
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("Expected the least value first in `range`")


class Defaults(Section, frozen=True):
    backend: str | UnsetType = UNSET
    options: dict[str, str | int | bool] | UnsetType = UNSET
    threads: Annotated[int, Meta(ge=1, le=1024)] | UnsetType | None = UNSET
    precision: Precision | UnsetType | None = UNSET
    streams: Annotated[int, Meta(ge=1, le=64)] | UnsetType = UNSET
    strict: bool | UnsetType = UNSET
    python: PathText | UnsetType | None = UNSET
    batches: Batches | UnsetType | None = UNSET
    warmup: Annotated[int, Meta(ge=0, le=10**9)] | UnsetType = UNSET
    min_seconds: Seconds | UnsetType = UNSET
    min_calls: Annotated[int, Meta(ge=1, le=10**9)] | UnsetType = UNSET
    repeats: Annotated[int, Meta(ge=0, le=100)] | UnsetType = UNSET
    timeout_seconds: Seconds | UnsetType = UNSET
    prepare_timeout_seconds: Seconds | UnsetType = UNSET
    memory_reserve_mb: Annotated[float, Meta(ge=0, le=2**30)] | UnsetType | None = UNSET
    rate_hz: Annotated[float, Meta(ge=0.01, le=100_000)] | UnsetType | None = UNSET
    cool_down_seconds: Annotated[float, Meta(ge=0, le=86_400)] | UnsetType = UNSET
    weights: Weights | UnsetType = UNSET


class ModelSection(Defaults, frozen=True):
    inputs: dict[str, InputSection] | UnsetType = UNSET


class PowerSection(Section, frozen=True):
    enabled: bool | UnsetType = UNSET
    command: Command | UnsetType | None = UNSET
    column: Columns | UnsetType = UNSET
    pattern: Words | UnsetType | None = UNSET
    url: Words | UnsetType | None = UNSET
    field: Words | UnsetType | None = UNSET
    unit: Literal["W", "mW", "uW", "kW"] | UnsetType = UNSET
    rails: Annotated[list[Words], Meta(max_length=64)] | UnsetType = UNSET
    rail_names: dict[str, Words] | UnsetType = UNSET
    scope: Scope | UnsetType | None = UNSET
    lag_seconds: Delay | UnsetType | None = UNSET
    averaging_seconds: Delay | UnsetType | None = UNSET
    refresh_seconds: Delay | UnsetType | None = UNSET


class ChamberSection(Section, frozen=True):
    command: Command | None = None


class SoakSection(Section, frozen=True):
    duration_seconds: LongSeconds | UnsetType | None = UNSET
    turn_seconds: LongSeconds | UnsetType | None = UNSET
    max_p99_ms: Limit | UnsetType | None = UNSET
    max_temperature_c: Celsius | UnsetType | None = UNSET
    max_drift_percent: Limit | UnsetType | None = UNSET
    max_leak_mb_per_hour: Limit | UnsetType | None = UNSET
    max_slowdown_percent: Limit | UnsetType | None = UNSET
    max_missed_percent: Limit | UnsetType | None = UNSET
    max_crashes: Annotated[int, Meta(ge=0, le=10**9)] | UnsetType | None = UNSET
    ceiling_c: Celsius | UnsetType | None = UNSET


class DaemonSection(Section, frozen=True):
    listen: list[str] = field(default_factory=list)
    max_queued: Annotated[int, Meta(ge=1, le=10_000)] = 100
    max_results_mb: Limit = 1024
    max_uploads_mb: Limit = 4096
    max_attempts: Annotated[int, Meta(ge=1, le=1000)] = 5
    plugins: list[Words] = field(default_factory=list)  # The backends of theirs open to clients.
    artifacts: bool = False  # Clients may send vendors' files, which can hold native code.
    metrics_port: Annotated[int, Meta(ge=1, le=65_535)] | None = None  # None serves no metrics.
    metrics_host: str = LOOPBACK

    def __post_init__(self) -> None:
        if self.metrics_port is None and self.metrics_host != LOOPBACK:
            raise ValueError("It has a `metrics_host`, which needs a `metrics_port`")


class Config(Section, frozen=True):
    defaults: Defaults = field(default_factory=Defaults)
    power: PowerSection = field(default_factory=PowerSection)
    device_name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    models: dict[str, ModelSection] = field(default_factory=dict)
    meters: dict[str, PowerSection] = field(default_factory=dict)
    interpreters: dict[str, PathText] = field(default_factory=dict)
    runners: dict[str, PathText] = field(default_factory=dict)
    chamber: ChamberSection = field(default_factory=ChamberSection)
    soak: SoakSection = field(default_factory=SoakSection)
    daemon: DaemonSection = field(default_factory=DaemonSection)


_SUBSECTIONS: dict[str, type[Section]] = {
    "defaults": Defaults,
    "power": PowerSection,
    "chamber": ChamberSection,
    "soak": SoakSection,
    "daemon": DaemonSection,
}
_NAMED_SUBSECTIONS: dict[str, type[Section]] = {
    "models": ModelSection,
    "inputs": InputSection,
    "meters": PowerSection,
}
_NUMBER = r"(\d*\.?\d+|\d+,\d{1,2})"  # "1,500" could be one and a half or fifteen hundred.
_POWER_UNITS = {
    "w": "W",
    "mw": "mW",
    "uw": "uW",
    "\u00b5w": "uW",
    "\u03bcw": "uW",
    "kw": "kW",
    "Kw": "kW",
}
_CHOICES: dict[str, tuple[str, ...]] = {
    "scope": SCOPES,
    "weights": get_args(Weights),
    "precision": get_args(Precision),
}
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}

S = TypeVar("S", bound=Section)


@functools.cache
def shipped() -> Config:
    file = resources.files("accelbench.configs").joinpath("benchmark_config.json")
    return msgspec.json.decode(file.read_bytes(), type=Config)


def load(path: Path) -> Config:
    text = read_text(path, "config", LIMIT_MB)
    suffix = path.suffix.lower()
    is_json = suffix == ".json" or (suffix != ".toml" and text.lstrip().startswith("{"))
    table = parse_json(text, path) if is_json else parse_toml(text, path)
    try:
        return validate(table, Config)
    except BadKey as error:
        raise InputError(f"{path}: {error.key or 'the file'}: {error.problem}") from None


def overlay(*layers: Section) -> dict[str, Any]:
    """Each key's value from the last layer that sets it. Tables merge entry by entry."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in msgspec.structs.asdict(layer).items():
            if key == "inputs" and isinstance(value, dict):
                below = merged.get(key, {})
                merged[key] = below | {n: _over(below.get(n), one) for n, one in value.items()}
            elif isinstance(value, dict):
                merged[key] = {**merged.get(key, {}), **value}
            elif value is not UNSET:
                merged[key] = value
    return merged


def _over(below: InputSection | None, above: InputSection) -> InputSection:
    """Key by key, so that --shape keeps the config's values."""
    keys = overlay(below or above, above)
    if above.values or above.range:
        keys |= {"values": above.values, "range": above.range}
    return InputSection(**keys)


class BadKey(Exception):  # noqa: N818
    """Caught to say where the key came from: a file or a flag."""

    def __init__(self, key: str, problem: str) -> None:
        self.key, self.problem = key, problem


def validate(table: Any, section: type[S], place: str = "") -> S:
    try:
        return msgspec.convert(_tidy(table, section, place), section, strict=False)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        key = f"{place}{inner.lstrip('.')}".rstrip(".`")
        raise BadKey(key, f"{_plain(problem)}. Correct the value.") from None


def _tidy(table: Any, section: type[Section], place: str) -> Any:
    """Forgive the spelling of keys and values where there is only one way to read it."""
    if not isinstance(table, dict):
        return table
    tidy: dict[str, Any] = {}
    for written, value in table.items():
        key = re.sub(r"[- ]", "_", written.strip().lower())
        where = f"{place}{one_line(written, 60)}"
        if key not in section.__struct_fields__:
            raise BadKey(where, f"unknown key. {_suggest_key(key, section)}")
        if key in tidy:
            raise BadKey(where, "is given twice. Remove one.")
        if key in _SUBSECTIONS:
            value = validate(value, _SUBSECTIONS[key], f"{where}.")
        elif key in _NAMED_SUBSECTIONS and isinstance(value, dict):
            value = {
                name: validate(entry, _NAMED_SUBSECTIONS[key], f"{where}.{one_line(name, 60)}.")
                for name, entry in value.items()
            }
        elif key == "column":
            columns = value if isinstance(value, list) else [] if value is None else [value]
            value = [int(one) if re.fullmatch("[0-9]{1,9}", str(one)) else one for one in columns]
        elif key == "backend" and isinstance(value, list):
            value = ",".join(map(str, value))
        elif key == "values":
            value = _flat(value)
        elif isinstance(value, str) and key != "pattern":
            value = from_text(key, value.strip(), where)
        tidy[key] = value
    return tidy


def _flat(value: Any) -> list[Any]:
    """One value, or a tensor's written row by row."""
    flat = [value]
    while any(isinstance(one, list) for one in flat):
        flat = [inner for one in flat for inner in (one if isinstance(one, list) else [one])]
    return flat


def _suggest_key(key: str, section: type[Section]) -> str:
    if section is InputSection and key in ("min", "max", "low", "high"):
        return "Write range = [least, greatest]."
    homes: dict[str, type[Section]] = {
        **_SUBSECTIONS,
        "models.NAME": ModelSection,
        "models.NAME.inputs.NAME": InputSection,
    }
    if key in ("metrics", "prometheus"):
        return "Write metrics_port = 7374 under daemon."
    for name, home in homes.items():
        if key in home.__struct_fields__:
            return f"It belongs under {name}."
    return suggest(key, section.__struct_fields__)


def from_text(key: str, text: str, where: str) -> Any:
    if choices := _CHOICES.get(key):
        if text.lower() not in choices:
            raise BadKey(where, f"unknown {key} {text!r}. {suggest(text, choices)}")
        return text.lower()
    if (key, text.lower()) in (("shape", "scalar"), ("batch_axis", "none")):
        return [] if key == "shape" else None
    if key in ("batches", "shape"):
        sizes = re.split(r"[,x\u00d7\s]+" if key == "shape" else r"[,\s]+", text.lower())
        if not all(re.fullmatch(r"[0-9]{1,12}", size) for size in sizes):
            example = "1x3x224x224" if key == "shape" else "1,2,4"
            raise BadKey(where, f"{text!r} is not a list of sizes. Write it like {example}.")
        return [int(size) for size in sizes]
    if key in ("threads", "streams", "warmup", "min_calls", "repeats", "max_crashes", "batch_axis"):
        if not re.fullmatch(r"-?[0-9]{1,12}", text):
            raise BadKey(where, f"{text!r} is not a whole number. Write it in digits alone.")
        return int(text)
    if key == "metrics_port":
        if not re.fullmatch("[0-9]{1,5}", text):
            raise BadKey(where, f"{text!r} is not a port. Write it like 7374, with no host.")
        return int(text)
    if key == "metrics_host":
        return _address(text, where)
    if key in ("listen", "plugins"):
        return [text]
    if key == "rails":
        return [name.strip() for name in re.split("[,+]", text)]
    if key == "unit":
        if (unit := _POWER_UNITS.get(text[:-1] + text[-1:].lower())) is None:
            raise BadKey(where, f"unknown unit {text!r}. Choose from: W, mW, uW, kW.")
        return unit
    if key.endswith(("_hz", "_ms", "_c", "_percent", "_per_hour", "_mb")):
        if not (
            match := re.fullmatch(rf"{_NUMBER}{'(?: ?hz)?' * (key == 'rate_hz')}", text.lower())
        ):
            raise BadKey(where, f"{text!r} is not a number. Write it like 30 or 2.5.")
        return float(match[1].replace(",", "."))
    if key.endswith("_seconds"):
        match = re.fullmatch(rf"{_NUMBER} ?([smhd]?)", text.lower())
        if not match:
            raise BadKey(where, f"{text!r} is not a duration. Write it like 2, 0.5s, 10m or 1h.")
        return float(match[1].replace(",", ".")) * _UNIT_SECONDS[match[2]]
    return text


def _address(text: str, where: str) -> str:
    import ipaddress

    named = {"*": "0.0.0.0", "localhost": LOOPBACK}
    try:
        return str(ipaddress.ip_address(named.get(text.lower(), text.strip("[]"))))
    except ValueError:
        remedy = "Write one of this machine's, with no port, or * for all."
        raise BadKey(where, f"{one_line(text, 80)!r} is not an IP address. {remedy}") from None


def _plain(problem: str) -> str:
    """msgspec's wording, without the type names of Python."""
    problem = problem.replace("`", "").replace(" | null", "")
    problem = re.sub("matching regex .*", "that is not empty, too long or holding a NUL", problem)
    for name, words in (
        ("int", "a whole number"),
        ("float", "a number"),
        ("str", "text"),
        ("bool", "true or false"),
        ("array", "a list"),
        ("object", "a table of keys"),
    ):
        problem = re.sub(rf"\b{name}\b", words, problem)
    return problem[0].lower() + problem[1:]


def parse_toml(text: str, path: Path) -> Any:
    # Late, since a backend's own Python 3.10 imports this module, and has no tomli.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {one_line(str(error))}. Mend that line; "
            "decimals take a point, text takes straight quotes, and comments start with #."
        ) from None
