"""Cut a model, check the part against the whole, and save it with real inputs."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import field
from msgspec.structs import replace

from accelbench.declaration import Declared
from accelbench.errors import InputError
from accelbench.graph import census, declared, unloadable, walk
from accelbench.graph.signature import write_shape
from accelbench.measure import feeds
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import ITEM_COUNT, Tensors
from accelbench.measure.figures import check_of
from accelbench.report import Check, Model, NullReasons, Record
from accelbench.surgery import cut_model, cut_plan, files, fixed_batch, names, saved_inputs
from accelbench.surgery.activations import RunError, Tap
from accelbench.surgery.cut_model import Part
from accelbench.surgery.files import Source
from accelbench.surgery.record import Edit
from accelbench.surgery.sizes import Sizes
from accelbench.surgery.subgraph import Wiring
from accelbench.surgery.target import Target
from accelbench.zoo.digests import OnProgress

# The items in each call, by batch. Sizes are learnt at 1 and 2, so 3 puts them to the test.
_ORDERS = {1: [[item] for item in range(ITEM_COUNT)], 2: [[0, 1]], 3: [[2, 3, 4]]}


class Cut(Record, frozen=True, kw_only=True):
    source: str
    source_sha256: str
    output: str | None = None  # Null, like the next three, if its answers were wrong.
    sha256: str | None = None
    inputs_file: str | None = None
    run_command: str | None = None
    nodes: int
    source_nodes: int
    inputs: list[Declared]
    outputs: list[Declared]
    fixed_batch: int | None  # The items in a call, if `bench run` cannot sweep batches.
    check: Check | None
    checked_batches: list[int]
    notes: list[str]
    null_reasons: NullReasons = field(default_factory=dict)


class _Made(NamedTuple):
    part: Part
    nodes: int  # The source's that it keeps.
    calls: dict[int, list[Tensors]]  # By batch: the whole model's tensors at both ends of the cut.
    expected: dict[int, list[Tensors]]
    items_per_call: int


def cut(
    source: Source,
    starts: Sequence[str],
    ends: Sequence[str],
    output: Path,
    *,
    force: bool = False,
    on_progress: OnProgress = lambda *_: None,
) -> Cut:
    """`starts` and `ends` are the values of `--from` and `--to`."""
    began = time.monotonic()
    if not starts and not ends:
        raise InputError(
            "Say where to cut, with --from, --to or both. "
            f"`bench inspect {shlex.quote(source.label)} --tensors` lists the names."
        )
    target = Target(output, source, force=force, beside=[saved_inputs.beside(output)])
    choice = cut_plan.choose(source.outline, source.label, starts, ends, source.given_inputs)
    wiring = choice.wiring(source.load(), source.given_inputs)
    made = _make(source, wiring, choice, on_progress)
    model, axes, notes = made.part
    is_swept = 2 in made.calls and any(axis is not None for axis in axes.values())
    items, joined = saved_inputs.chosen(model, [_only(one, axes) for one in made.calls[1]], axes)
    with target.staged(model) as staged:
        on_progress("checking the cut", 0.0)
        check = _check(staged.path, made)
        done = Cut(
            source=source.entry.name if source.entry else str(source.path),
            source_sha256=source.sha256,
            nodes=made.nodes,
            source_nodes=len(wiring.nodes),
            inputs=declared.inputs(model),
            outputs=declared.outputs(model),
            fixed_batch=None if is_swept else made.items_per_call,
            check=check,
            checked_batches=[batch * made.items_per_call for batch in made.calls] if check else [],
            notes=notes,
            null_reasons={} if check else {"check": "it draws random numbers"},
        )
        if check and not check.passed:
            why = "its answers differ from the source's"
            empty = ("output", "sha256", "inputs_file", "run_command")
            return replace(done, null_reasons=dict.fromkeys(empty, why))
        saved_inputs.write(npz := saved_inputs.beside(staged.path), items, joined)
        obstacle = _why_not_runnable(staged.path, npz, items[0], axes)
        edit = _edit(done, choice, time.monotonic() - began)
        sha256 = staged.publish(edit, [npz])
    return replace(
        done,
        output=str(output),
        sha256=sha256,
        inputs_file=str(saved_inputs.beside(output)),
        run_command=None if obstacle else _run_command(output),
        null_reasons=done.null_reasons | ({"run_command": obstacle} if obstacle else {}),
    )


def _make(
    source: Source, wiring: Wiring, choice: cut_plan.Choice, on_progress: OnProgress
) -> _Made:
    """Nothing after the cut's end is loaded, so that may hold what ONNX Runtime cannot run."""
    plan, ends = choice.plan(wiring), choice.ends
    new = [name for name in plan.inputs if name not in wiring.inputs]
    inner = [*new, *(wiring.nodes[index].output[0] for index in plan.measures)]
    trunk = wiring.up_to([*inner, *ends], also=source.given_inputs)
    with files.runnable(trunk, source.label) as path:
        on_progress("loading it", 0.0)
        try:
            model, items = source.examine_part(path)
        except InputError as error:
            before = cut_plan.before_custom_operators(Wiring(trunk, wiring.inputs))
            if not before or unloadable.CUSTOM not in str(error):
                raise
            flag = names.as_flag("--to", before)
            raise InputError(f"{str(error).rstrip('.')}, or end the cut earlier: {flag}") from None
        tap = Tap(path, source.label)
        calls, failure = _run(tap, model, items, on_progress)
    if 2 in calls and (squeezed := [n for n in new if _changes_rank(calls, n)]):
        calls, failure = {1: calls[1]}, f"the rank of {names.listed(squeezed)} changes with it"
    double = calls[2][0] if 2 in calls else None
    seen = Sizes(Wiring(trunk, wiring.inputs), model.inputs, calls[1], double)
    if inner:
        part = cut_model.with_new_inputs(wiring, plan, ends, tap, seen)
    else:
        part = cut_model.with_own_inputs(wiring, plan, ends, tap, seen, model)
    if failure:
        part.notes.append(f"it runs at batch 1 alone, since {failure}")
    others = {*inner, *(entry.name for entry in model.inputs)} - set(ends)
    expected = {
        batch: [_only(call, call.keys() - others) for call in each] for batch, each in calls.items()
    }
    return _Made(part, len(plan.nodes), calls, expected, model.fixed_batch or 1)


def _run(
    tap: Tap, model: Model, items: Sequence[Tensors], on_progress: OnProgress
) -> tuple[dict[int, list[Tensors]], str | None]:
    """The calls by batch, and why there is none at batch 2 though the batch is declared free."""
    axes = {entry.name: entry.batch_axis for entry in model.inputs}
    calls: dict[int, list[Tensors]] = {}
    for batch in [1] if model.fixed_batch else _ORDERS:
        on_progress(f"running it at batch {batch}", 0.0)
        try:
            stacked = (feeds.stack(items, order, axes) for order in _ORDERS[batch])
            calls[batch] = [feed | tap(feed) for feed in stacked]
        except RunError as error:
            if batch == 1:
                raise RunError(f"{error} Check --shape, or give it data with --inputs.") from None
            return calls, f"at batch 2 {str(error).rstrip('.')}" if batch == 2 else None
    return calls, None


def _changes_rank(calls: dict[int, list[Tensors]], name: str) -> bool:
    return len({call[name].ndim for call in (calls[1][0], calls[2][0]) if name in call}) > 1


def _only(call: Tensors, kept: Collection[str]) -> Tensors:
    return {name: array for name, array in call.items() if name in kept}


def _check(path: Path, made: _Made) -> Check | None:
    """Fed the whole model's activations, the saved file must give the whole model's results."""
    model, checks = made.part.model, []
    try:
        tap = Tap(path, "the cut")
        for batch, calls in made.calls.items():
            actual = [tap(call) for call in calls]
            worst = worst_deviation(
                made.expected[batch], actual, _ORDERS[batch], census.precision(model)
            )
            checks.append(check_of(worst))
    except RunError as error:
        return Check(passed=False, tolerance_used=None, detail=str(error).rstrip("."))
    check = max(checks, key=lambda one: (not one.passed, one.tolerance_used or 0))
    is_random = any(
        node.op_type in walk.RANDOM or (node.op_type == "Dropout" and walk.operand(node, 2))
        for node in walk.every_node(model)
    )
    if not check.passed and is_random:
        call, order = made.calls[1][0], _ORDERS[1][:1]
        draws = (worst_deviation([tap(call)], [tap(call)], order, "fp32") for _ in range(20))
        return check if all(one.passed for one in draws) else None
    return check


def _why_not_runnable(
    path: Path, npz: Path, item: Tensors, axes: dict[str, int | None]
) -> str | None:
    """Open the two files as `bench run` will, and see that it finds the same items and batch."""
    try:
        found = Source(str(path), inputs=npz).model
    except InputError as error:
        return str(error).replace(f"{path.parent}{os.sep}", "")
    for entry in found.inputs:
        shape = list(item[entry.name].shape)
        if (entry.shape, entry.batch_axis) != (shape, axes[entry.name]):
            return (
                f"`bench run` would take an item of {entry.name} to be {write_shape(entry.shape)}, "
                f"with the batch on axis {entry.batch_axis}, but it is {write_shape(shape)}. "
                f"Set its batch_axis to {str(axes[entry.name]).lower()} in a --config file."
            )
    return None


def _edit(done: Cut, choice: cut_plan.Choice, seconds: float) -> Edit:
    options = {"from": ",".join(choice.starts), "to": ",".join(choice.ends)}
    if done.fixed_batch:
        options[fixed_batch.OPTION] = str(done.fixed_batch)
    ends = [names.listed([one.name for one in each]) for each in (done.inputs, done.outputs)]
    changes = [
        *["inlined its local functions"] * choice.inline,
        f"cut to {done.nodes} nodes out of {done.source_nodes}, from {ends[0]} to {ends[1]}",
        *done.notes,
        *["not compared with its source, as it draws random numbers"] * (done.check is None),
    ]
    return Edit(
        command="cut",
        options={key: value for key, value in options.items() if value},
        changes=changes,
        source_sha256=done.source_sha256,
        seconds=seconds,
    )


def _run_command(output: Path) -> str:
    # A bare name might be read as an official model's, a tier's or a flag.
    is_plain = output.is_absolute() or (output.suffix == ".onnx" and str(output)[0].isalnum())
    model, npz = (f"{'./' * (not is_plain)}{one}" for one in (output, saved_inputs.beside(output)))
    return shlex.join(["bench", "run", "--models", model, "--inputs", npz])
