"""`bench ops --format`: the lists that trimmed builds of a runtime take."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import click

from accelbench import output_file
from accelbench.backends import ort_required, paddlelite
from accelbench.backends.base import CannotRunError
from accelbench.backends.paddlelite import tailoring
from accelbench.cli import flags
from accelbench.cli.ops_table import graph_of, labelled
from accelbench.cli.progress import progress_of
from accelbench.errors import InputError, one_line, suggest
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.report_file import to_json
from accelbench.surgery.files import Source
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.room import NoRoomError

T = TypeVar("T")

_FORMATS = (
    *("onnxruntime", "onnxruntime:cpu", "paddlelite"),
    *(f"paddlelite:{device}" for device in paddlelite.KIND.devices),
)


def list_command(
    names: Sequence[str], form: str, output: str | None, force: bool, as_json: bool
) -> int:
    if form.lower() not in _FORMATS:
        raise InputError(f"Unknown --format {one_line(form, 60)!r}. {suggest(form, _FORMATS)}")
    runtime, _, device = form.lower().partition(":")
    models = labelled(names)
    sources = {
        label: Source(model.name if isinstance(model, Entry) else str(model))
        for label, model in models.items()
    }
    targets = _targets(runtime, output)
    kept = [file for source in sources.values() for file in source.files]
    for target in targets.values():
        output_file.require_writable(target, kept, force, "required_operators.config")
    skipped: dict[str, str] = {}
    if runtime == "paddlelite":
        lists = _for_paddle_lite(sources, device or "arm", skipped)
    else:
        lists = {"config": _for_onnx_runtime(models, sources if device else {}, skipped)}
    covered = [label for label in models if label not in skipped]
    if not covered:
        lists, targets = {}, {}
    for name, target in targets.items():
        with output_file.staging(target) as folder:
            (folder / target.name).write_text("".join(f"{line}\n" for line in lists[name]))
            output_file.publish([folder / target.name], target)
    if as_json:
        saved = list(map(str, targets.values()))
        found = {"format": form.lower(), "models": covered, "skipped": skipped}
        click.echo(to_json(found | {"lists": lists, "files": saved}), nl=False)
    elif not covered:
        click.echo("No model could be listed, so nothing was saved.", err=True)
    elif output is None:
        click.echo("\n".join(lists["config"]))
    else:
        click.echo(one_line(f"Saved {output}, for {', '.join(covered)}.", 2000))
    return ANSWER_IS_NO if skipped else DONE


def _targets(runtime: str, output: str | None) -> dict[str, Path]:
    if runtime == "onnxruntime":
        return {} if output is None else {"config": flags.user_path(output)}
    if output is None:
        raise InputError("Paddle Lite's list is four files. Give their folder with -o.")
    tailoring.interpreter()
    return {name: flags.user_path(output) / name for name in tailoring.FILES}


def _for_onnx_runtime(
    models: Mapping[str, Entry | Path], to_load: Mapping[str, Source], skipped: dict[str, str]
) -> list[str]:
    written = {
        label: ort_required.as_written(graph_of(model, label), label)
        for label, model in models.items()
    }
    loaded = list(_each(to_load, lambda one: ort_required.as_optimised(one.path), skipped))
    covered = [label for label in models if label not in skipped]
    own = {kernel for label in covered for kernel in written[label]}
    lines = list(ort_required.lines(f"The operators of {', '.join(covered)}", own))
    if to_load:
        from accelbench.backends import ort

        about = f"What ONNX Runtime {ort.version()} puts in their place on this machine's CPU"
        return [*lines, *ort_required.lines(about, set().union(*loaded) - own)]
    advice = "Optimising at load needs others too: `--format onnxruntime:cpu` adds them."
    return [*lines, *ort_required.lines(advice, ())]


def _for_paddle_lite(
    sources: Mapping[str, Source], device: str, skipped: dict[str, str]
) -> dict[str, list[str]]:
    each = list(_each(sources, lambda one: tailoring.lists(one.files, one.sha256, device), skipped))
    return tailoring.merged(each)


def _each(
    sources: Mapping[str, Source], ask: Callable[[Source], T], skipped: dict[str, str]
) -> Iterator[T]:
    """A model that the runtime cannot take is left out, with its reason in `skipped`."""
    for label, source in sources.items():
        try:
            with progress_of(label) as show:
                source.build(show)
                show("optimising it", 0.0)
                found = ask(source)
        except (CannotRunError, NoRoomError) as error:
            skipped[label] = one_line(str(error))
            click.echo(one_line(f"{label}: left out. {error}", 600), err=True)
        else:
            yield found
