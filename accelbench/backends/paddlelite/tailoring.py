"""The four lists from which Paddle Lite builds a library with only some kernels.

They name Paddle's operators after its optimiser has fused them, and the C++ files of each, so they
are asked of that optimiser. As a child of Paddle Lite's interpreter: FOLDER DEVICE SHA256 FILE...
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelbench import lifetime
from accelbench.backend_findings import Artifact
from accelbench.backends import conversions, converters
from accelbench.backends.base import CannotRunError, size_on_disk
from accelbench.backends.paddlelite import SETUP, steps
from accelbench.errors import InputError
from accelbench.toolchains import places

FILES = (
    *(".tailored_ops_list", ".tailored_ops_source_list"),
    *(".tailored_kernels_list", ".tailored_kernels_source_list"),
)


def interpreter() -> str:
    if (python := places.python(SETUP)) is None:
        raise InputError(
            "Paddle Lite's own optimiser makes its lists, and is not installed. "
            f"Run: bench setup {SETUP}"
        )
    return str(python)


def lists(files: Sequence[Path], sha256: str, device: str) -> dict[str, list[str]]:
    """The lines of each list for one ONNX model. Raises `CannotRunError`."""
    python = interpreter()
    with conversions.scratch_folder() as folder:
        arguments = (str(folder / "lists"), device, sha256, *map(str, files))
        converters.run(
            "Paddle Lite's opt",
            lifetime.module_command(__name__, *arguments, python=python),
            folder,
            environment=lifetime.service_environment(python),
            refusals=steps.REFUSALS,
        )
        return {name: (folder / "lists" / name).read_text().splitlines() for name in FILES}


def merged(each: Sequence[Mapping[str, list[str]]]) -> dict[str, list[str]]:
    """Each name once. The build pairs a kernel with its source by their line numbers."""
    operators, operator_sources, kernels, kernel_sources = FILES
    # An operator may have two sources, so those lists do not pair up.
    found = {
        name: sorted({line for one in each for line in one[name]})
        for name in (operators, operator_sources)
    }
    paired = (zip(one[kernels], one[kernel_sources], strict=True) for one in each)
    pairs = sorted({pair for own in paired for pair in own})
    return found | {
        kernels: [pair[0] for pair in pairs],
        kernel_sources: [pair[1] for pair in pairs],
    }


def _record(folder: str, device: str, sha256: str, *files: str) -> None:
    from paddlelite import lite

    size = size_on_disk(*map(Path, files))
    try:
        made = steps.to_paddle(
            Artifact(path=files[0], files=list(files), sha256=sha256, size_bytes=size)
        )
    except (CannotRunError, InputError) as error:
        sys.exit(f"accelbench-refuses: {error}")
    if not (weights := Path(made.path).with_suffix(".pdiparams")).exists():
        (weights := Path("none.pdiparams")).touch()
    opt = lite.Opt()
    opt.set_model_file(made.path)
    opt.set_param_file(str(weights))
    opt.set_valid_places(steps.valid_places(device))
    opt.set_model_type("naive_buffer")
    opt.record_model_info(True)
    opt.set_optimize_out(folder)
    opt.run()


if __name__ == "__main__":
    _record(*sys.argv[1:])
