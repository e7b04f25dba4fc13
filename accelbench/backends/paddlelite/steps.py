"""From ONNX to a Paddle model, and from that to a `.nb` for one target."""

from __future__ import annotations

import sys
from importlib import metadata
from pathlib import Path

from accelbench import lifetime
from accelbench.backend_findings import Artifact
from accelbench.backends import conversions, converters
from accelbench.backends.paddlelite import NATIVE, SETUP
from accelbench.errors import InputError

_HERE = Path(__file__).parent
REFUSALS = {
    r"unsupported ops are: '(.+)'": r"Paddle Lite has no kernel for the operator \1",
    r"No kernels found for (\w+)": r"Paddle Lite has no kernel for the operator \1",
    r"Check failed: (?:\w+: )?(.+)": r"Paddle Lite cannot convert it: \1",
}


def converter_versions() -> dict[str, str]:
    found = {}
    for package in ("x2paddle", "paddlepaddle", "onnx"):
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            raise InputError(
                f"paddlelite converts models with {package}, which is not installed in "
                f"{sys.executable}. Run: bench setup {SETUP}"
            ) from None
    return found


def to_paddle(model: Artifact) -> Artifact:
    versions = converter_versions()
    revision = converters.revision(
        *(_HERE / f"{name}.py" for name in ("to_paddle", "plain_model", "mappers"))
    )
    return conversions.convert(
        model,
        lambda copy, target: _run("x2paddle", "to_paddle", copy, target),
        suffix=".pdmodel",
        tool="x2paddle",
        version=versions.pop("x2paddle"),
        options=versions | {"script": revision},
        note="to Paddle",
    )


def valid_places(device: str) -> str:
    """Plain `opencl` leaves to ARM kernels what the GPU cannot do."""
    return "x86_opencl" if (device, NATIVE) == ("opencl", "x86") else device


def to_nb(model: Artifact, version: str, device: str, precision: str) -> Artifact:
    places = valid_places(device)
    # OpenCL's precision is set at load.
    stored = precision if device == "arm" else "fp32"
    return conversions.convert(
        model,
        lambda copy, target: _run("Paddle Lite's opt", "to_nb", copy, target, places, stored),
        suffix=".nb",
        tool="paddlelite.Opt",
        version=version,
        options={"valid_places": places, "precision": stored, "model_type": "naive_buffer"},
        note=f"to a .nb for {device}",
    )


def _run(name: str, module: str, copy: Path, target: Path, *more: str) -> None:
    python = sys.executable
    converters.run(
        name,
        lifetime.module_command(
            f"{__package__}.{module}", str(copy), str(target), *more, python=python
        ),
        copy.parent.parent,
        environment=lifetime.service_environment(python),
        refusals=REFUSALS,
    )
