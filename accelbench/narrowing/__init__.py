"""Converting an ONNX model to a lower precision (docs/precision.md)."""

from __future__ import annotations

import functools
import signal
import tempfile
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import msgspec
from msgspec.structs import replace

from accelbench import __version__, lifetime
from accelbench.backends import conversions
from accelbench.backends.base import CannotRunError
from accelbench.graph import census, file, walk
from accelbench.job import ModelRequest
from accelbench.measure import scratch
from accelbench.measure.feeds import Tensors
from accelbench.messages import Prepared
from accelbench.narrowing import calibration, coverage, recipes
from accelbench.narrowing.task import Task
from accelbench.tools import Tool
from accelbench.zoo.digests import OnProgress

_POLL_S = 0.05


def narrow(
    prepared: Prepared, request: ModelRequest, precision: str, on_progress: OnProgress
) -> Prepared:
    """With the converted `artifact`, and its `precision`. The source still gives the reference."""
    if prepared.precision != "fp32":
        raise CannotRunError(
            f"the model is {prepared.precision}, and only an fp32 one is converted to {precision}. "
            "Give the fp32 file, or drop --precision to run this one as it is"
        )
    recipe = recipes.choose(precision, prepared.runtime.backend)
    options = {**recipe.options, "accelbench": __version__, "onnx": metadata.version("onnx")}
    stored = walk.stored_names(file.read_model(Path(prepared.artifact.path)).graph)
    if overridden := sorted(stored & {one.name for one in prepared.model.inputs}):
        options["overridden"] = ", ".join(overridden)  # The others are folded in as weights.
    if precision == "int8":
        items, note = calibration.gather(prepared, request)
        options["calibration_sha256"] = calibration.digest(items)
    else:
        files = scratch.Scratch(prepared.scratch, prepared.model, prepared.first_batch)
        items, note = [files.feed(0)], ""
    from accelbench.backends import ort

    artifact = conversions.convert(
        prepared.artifact,
        functools.partial(_convert_in_child, precision, recipe.options, items, on_progress),
        suffix=".onnx",
        tool=recipe.tool,
        version=ort.version(),
        options=options,
    )
    made = file.read_model(Path(artifact.path))
    *earlier, step = artifact.steps
    step = replace(step, note="; ".join(filter(None, (coverage.in_words(made, precision), note))))
    return replace(
        prepared,
        artifact=replace(artifact, steps=[*earlier, step]),
        precision=precision,
        operators=census.operators(made),
    )


def _convert_in_child(
    precision: str,
    options: dict[str, str],
    items: Sequence[Tensors],
    on_progress: OnProgress,
    source: Path,
    target: Path,
) -> None:
    # A new folder, since the child imports from where it runs and a model names its own files.
    folder = Path(tempfile.mkdtemp(dir=source.parent))
    task = Task(
        precision=precision,
        options=options,
        source=str(source),
        target=str(target),
        folder=str(folder),
        item_count=len(items),
    )
    task.put_items(items)
    (folder / "task.json").write_bytes(msgspec.json.encode(task))
    command = lifetime.module_command(f"{__name__}.child", str(folder / "task.json"))
    # The tools leave copies of the weights in TMPDIR, and order some nodes by their hashes.
    tool = Tool(command, folder / "log", {"TMPDIR": str(folder), "PYTHONHASHSEED": "0"})
    try:
        while (status := tool.status()) is None:
            read = sum(not task.item_path(index).exists() for index in range(len(items)))
            on_progress(f"converting to {precision}", (read + 1) / (len(items) + 2))
            time.sleep(_POLL_S)
    finally:
        tool.end()
    if task.refusal_path.exists():
        raise CannotRunError(**msgspec.json.decode(task.refusal_path.read_bytes()))
    if status:
        was_killed = status == -signal.SIGKILL
        raise CannotRunError(
            f"the conversion to {precision} {lifetime.describe_exit(status)}: "
            f"{'memory may have run out' if was_killed else tool.last_words()}",
            "oom" if was_killed else "crash",
        )
