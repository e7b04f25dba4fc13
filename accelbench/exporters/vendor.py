"""What is asked of a vendor's converter, and what has to be said to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accelbench.backends.vendors.pixels import Normalisation
from accelbench.backends.vendors.ports import Array, Port
from accelbench.errors import InputError
from accelbench.measure.feeds import Tensors

CALIBRATION_LIST = "calibration.txt"
MODEL = "model.onnx"
PYTHON = "python3"  # In a command, the interpreter that has the converter.
SCRIPTS = Path(__file__).with_name("scripts")


@dataclass(frozen=True, kw_only=True)
class Wish:
    chip: str | None  # None where a file is built for the machine that builds it.
    precision: str
    normalisation: Normalisation | None = None  # To build in, so that the file takes pixels.
    yuv_range: str | None = None  # The pixels are NV12.


@dataclass(frozen=True, kw_only=True)
class Order:
    """One file, at one batch."""

    wish: Wish
    inputs: Sequence[Port]
    calibration: Sequence[Tensors]  # Whole calls, in pixels if a normalisation is built in.
    version: str | None  # The converter's, if it is on this machine.


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every path is relative to the folder that holds `MODEL`, where the commands run."""

    commands: Sequence[Sequence[str]]
    made: str  # A glob.
    configs: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, Array | str] = field(default_factory=dict)  # An array is raw unless .npy.
    scripts: Sequence[Path] = ()
    simulate: Sequence[str] = ()  # A further command, where the others do not simulate.
    remark: str = ""


@dataclass(frozen=True, kw_only=True)
class Vendor:
    name: str  # Its backend's too.
    tool: str
    suffix: str
    precisions: tuple[str, ...]  # The first is the default.
    chips: tuple[str, ...]  # The same.
    recipe: Callable[[Order], Recipe]
    program: str  # Whose presence shows that the converter is installed.
    ask_version: tuple[str, ...]
    version_line: str  # For `re` and for `grep -E`. Its group is the version.
    install: str
    refusals: Mapping[str, str]  # Patterns in a failure's output, and their reasons.
    # The same, in the output of a success whose file no board can load.
    unusable: Mapping[str, str] = field(default_factory=dict)
    read_chip: Callable[[str], str | None] | None = None  # Where `chips` are only examples.
    read_version: Callable[[str], str] = str
    folders: tuple[str, ...] = ()  # Where it is installed and not on the PATH.
    setup: str | None = None
    newest_opset: int | None = None
    takes_int64: bool = True  # Otherwise such an input becomes int32.
    narrowed_for: str | None = None  # It takes its precision from the graph, as this backend does.
    pixels: tuple[str, ...] = ()  # `rgb`, `nv12`.
    simulated: Callable[[Wish, Array], Array] | None = None  # From NHWC pixels to its feed.

    @property
    def has_simulator(self) -> bool:
        return self.simulated is not None


def require_listable(inputs: Sequence[Port], tool: str) -> None:
    """For a tool that parts its list of names at semicolons, and has no way to escape one."""
    for one in inputs:
        if ";" in one.name:
            raise InputError(f"{tool} cannot take the `;` in the name of {one}. Rename that input.")


def listed_calibration(order: Order, separator: str) -> dict[str, Array | str]:
    """A .npy file for each input of each call, and `CALIBRATION_LIST` with a line for each call."""
    calls = [
        {f"calibration/{call:03}-{at}.npy": feed[one.name] for at, one in enumerate(order.inputs)}
        for call, feed in enumerate(order.calibration)
    ]
    files: dict[str, Array | str] = {name: one for call in calls for name, one in call.items()}
    if calls:
        files[CALIBRATION_LIST] = "".join(f"{separator.join(call)}\n" for call in calls)
    return files


def raw_arrays(calls: Sequence[Tensors], inputs: Sequence[Port]) -> dict[str, Array]:
    """In the `raw_folders`."""
    return {
        f"{folder}/{call:03}.bin": feed[one.name]
        for call, feed in enumerate(calls)
        for folder, one in zip(raw_folders(inputs), inputs, strict=True)
    }


def raw_folders(inputs: Sequence[Port]) -> list[str]:
    return [f"calibration/{at}" for at in range(len(inputs))]
