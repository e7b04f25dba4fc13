"""The runtimes that can be measured. Nothing here imports one until `open_runtime` is called."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from accelbench.errors import InputError, suggest
from accelbench.job import BackendChoice
from accelbench.report import Reason

if TYPE_CHECKING:
    from pathlib import Path

    from accelbench.measure.feeds import Tensors


class Session(Protocol):
    """A loaded model."""

    def bind(self, feed: Tensors) -> Callable[[], object]:
        """Run `feed` once, and return the call to time: host inputs to host outputs."""

    def outputs(self) -> Tensors:
        """The outputs for the bound feed, by the path that is timed."""

    def settings(self) -> dict[str, str]:
        """Whatever a reader needs to know to make the same call."""


class Runtime(Protocol):
    """What a backend's module provides."""

    def version(self) -> str: ...

    def load(self, model: Path, choice: BackendChoice) -> Session: ...

    def operators_run(
        self, model: Path, choice: BackendChoice, feed: Tensors, scratch: Path
    ) -> dict[str, int]:
        """The operators that really execute, after the runtime's own rewriting."""

    def failure(self, error: Exception) -> Reason:
        """What kind of failure an exception from this runtime is, in its own words."""


class Kind(NamedTuple):
    module: str
    devices: tuple[str, ...]  # The first is the default.
    options: Mapping[str, tuple[str, ...]]  # Each option's values; the first is the default.


KINDS = {
    "onnxruntime": Kind(
        module="accelbench.backends.ort",
        devices=("cpu",),
        options={"optimization": ("all", "extended", "basic", "off"), "spinning": ("1", "0")},
    ),
}
_SWITCH_WORDS = {"true": "1", "false": "0"}


def choose(text: str, options: Mapping[str, object], threads: int | None) -> BackendChoice:
    """Check a `NAME[:DEVICE]` and its options, and fill in their defaults."""
    name, _, device = text.lower().partition(":")
    if name not in KINDS:
        raise InputError(f"Unknown backend {name!r}. {suggest(name, KINDS)}")
    kind = KINDS[name]
    if device and device not in kind.devices:
        raise InputError(f"{name} has no device {device!r}. {suggest(device, kind.devices)}")
    chosen = {key: values[0] for key, values in kind.options.items()}
    for written, given in options.items():
        key, value = written.lower(), str(given).lower()
        value = _SWITCH_WORDS.get(value, value)
        if key not in kind.options:
            raise InputError(f"{name} has no option {key!r}. {suggest(key, kind.options)}")
        if value not in kind.options[key]:
            raise InputError(
                f"The option {key} cannot be {given!r}. {suggest(value, kind.options[key])}"
            )
        chosen[key] = value
    return BackendChoice(
        name=name, device=device or kind.devices[0], options=chosen, threads=threads
    )


def open_runtime(name: str) -> Runtime:
    try:
        return cast(Runtime, importlib.import_module(KINDS[name].module))
    except ImportError as error:
        raise InputError(
            f"The backend {name} cannot be loaded: {error}. "
            f"Run: pip install --force-reinstall {name}"
        ) from None
