"""Prune a model, check the result, and save it only if it is right."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from accelbench.backends import conversions
from accelbench.errors import InputError, one_line
from accelbench.graph import census
from accelbench.graph.signature import write_shape
from accelbench.host.headroom import MB, Headroom
from accelbench.measure.figures import check_of
from accelbench.measure.reference import NoReference
from accelbench.report import Check, NullReasons, Record
from accelbench.surgery.files import Source
from accelbench.surgery.pruning import checking
from accelbench.surgery.pruning.transform import Wishes, operators, transform
from accelbench.surgery.record import Edit
from accelbench.surgery.target import Target


class Pruned(Record, frozen=True, kw_only=True):
    source: str
    source_sha256: str
    source_operators: dict[str, int]
    output: str | None = None  # Null if nothing was written.
    sha256: str | None = None
    opset: int | None
    operators: dict[str, int]
    changes: list[str]
    obstacles: list[str]  # What is left of the operators to avoid, or is not in the opset.
    check: Check | None = None
    checked_against: str | None = None
    checked_batches: list[int] = field(default_factory=list)
    null_reasons: NullReasons = field(default_factory=dict)


def prune(target: Target, wishes: Wishes, say: Callable[[str], None] = lambda _: None) -> Pruned:
    _require_memory(target.source)
    try:
        with conversions.scratch_folder() as folder:
            done = _prune(target, wishes, folder, say)
    except MemoryError as error:
        raise InputError(
            f"Memory ran out for {target.source.label}: {one_line(str(error), 200)}. "
            "Give a smaller --batch or --shape, or prune it on a larger machine and copy the file."
        ) from None
    reasons = {"opset": "the model uses no standard operator set"} | dict.fromkeys(
        ("output", "sha256", "check", "checked_against"), done.null_reasons.get("output", "")
    )
    return replace(
        done, null_reasons={k: v for k, v in reasons.items() if getattr(done, k) is None}
    )


def _prune(target: Target, wishes: Wishes, folder: Path, say: Callable[[str], None]) -> Pruned:
    source = target.source
    _require_batch(source, wishes.batch)
    model, started = source.load(), time.monotonic()
    say("rewriting")
    made = transform(model, source.model.inputs, wishes, folder)
    done = Pruned(
        source=source.label if source.entry else str(source.path),
        source_sha256=source.sha256,
        source_operators=operators(source.outline),
        opset=census.opset(made.model),
        operators=operators(made.model),
        changes=made.changes,
        obstacles=made.obstacles,
    )
    if made.obstacles:
        return _unsaved(done, "some nodes cannot be rewritten")
    _require_memory(source, made.working_bytes)
    with target.staged(made.model) as staged:
        say("checking the answers")
        try:
            verdict = checking.compare(source, staged.path, wishes.batch, folder)
        except NoReference as error:
            return _unsaved(done, f"it cannot be checked, since {error}")
        except checking.DoesNotRunError as error:
            return _unsaved(done, f"ONNX Runtime cannot run the result: {error}")
        check = check_of(verdict.worst)
        done = replace(
            done, check=check, checked_against=verdict.against, checked_batches=verdict.batches
        )
        if not check.passed:
            return _unsaved(done, "its answers differ from the source's")
        edit = Edit(
            command="prune",
            options=_options(source, wishes),
            changes=made.changes,
            source_sha256=source.sha256,
            seconds=round(time.monotonic() - started, 2),
        )
        return replace(done, output=str(target.path), sha256=staged.publish(edit))


def _unsaved(done: Pruned, why: str) -> Pruned:
    return replace(done, null_reasons={"output": why})


def _options(source: Source, wishes: Wishes) -> dict[str, str]:
    shapes = source.request.shapes.items()
    given = {
        "shape": ",".join(f"{name}={write_shape(shape)}" for name, shape in shapes),
        "batch": str(wishes.batch or ""),
        "opset": str(wishes.opset or ""),
        "avoid": ",".join(wishes.avoid),
        "outputs": ",".join(wishes.outputs),
    }
    return {key: value for key, value in given.items() if value}


def _require_batch(source: Source, batch: int | None) -> None:
    if batch and (fixed := source.model.fixed_batch) and batch != fixed:
        raise InputError(
            f"The batch of {source.label} is fixed at {fixed}, and cannot become {batch}. "
            "Leave --batch out, or export the model with a free batch."
        )


def _require_memory(source: Source, working_bytes: int = 0) -> None:
    """The check loads the weights once; those inside the model's own file are parsed first."""
    if source.entry:
        size, is_inline = source.entry.size_bytes, not source.entry.data_file
    else:
        size, is_inline = sum(one.stat().st_size for one in source.files), not source.files[1:]
    headroom = Headroom()
    needed = size + max(size * is_inline, working_bytes) + headroom.reserve(None)
    if needed > (available := headroom.available()):
        remedy = "Give a smaller --batch or --shape, or prune" if working_bytes else "Prune"
        raise InputError(
            f"Checking {source.label} needs {needed / MB:,.0f} MB of memory or more, and "
            f"{available / MB:,.0f} MB are available. {remedy} it on a larger machine and copy "
            "the file here."
        )
