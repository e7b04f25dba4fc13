"""`bench compare`: of models, which it measures, or of saved runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from accelbench import config, report_file
from accelbench.cli import compare_sides, run
from accelbench.cli.flags import MeasureFlags, user_path
from accelbench.comparison import Comparison
from accelbench.errors import InputError, one_line
from accelbench.exit_codes import ANSWER_IS_NO, DONE
from accelbench.protocol import CompareSpec
from accelbench.report_file import Destination

# The flags that mean something where nothing is measured.
_OF_SAVED_RUNS = {
    *("first", "second", "baseline", "candidate", "threshold", "batches", "models"),
    *("backend", "markdown", "report", "as_json"),
}


def compare_command(
    first: str,
    second: str | None,
    baseline: Sequence[str],
    candidate: Sequence[str],
    threshold: str | None,
    budget: str | None,
    batches: str | None,
    models: str | None,
    markdown: str | None,
    **common: Any,
) -> int:
    asked = _asked(threshold, budget, batches)
    names = [first] if second is None else [first, second]
    flags = MeasureFlags(models=names, **common)
    settings = compare_sides.settings(baseline, candidate)
    are_saved = [_is_saved_run(name) for name in names]
    if not any(are_saved):
        if models is not None:
            raise InputError("--models chooses within saved runs. Name the models as arguments.")
        return _measure(flags, settings, asked, markdown)
    if not all(are_saved):
        raise InputError(
            "A saved run cannot be compared with a model. Give two reports, or two models."
        )
    _refuse_flags_that_measure()
    return _read(flags, settings, asked, models, markdown)


def _measure(
    flags: MeasureFlags, settings: compare_sides.Settings, asked: CompareSpec, markdown: str | None
) -> int:
    if flags.detach and markdown is not None:
        raise InputError(
            "A detached job's result stays on the board. "
            "Save it with `bench result`, then give `bench compare` that file and --markdown."
        )
    user = flags.load_config()
    spec = replace(compare_sides.job(flags, user, settings), compare=asked)
    page = _page(markdown, flags, run.files_read(flags, spec))
    if (attended := run.perform(flags, user, spec)) is None:
        return DONE
    from accelbench.cli import outcome

    try:
        return outcome.deliver(*attended, flags.as_json)
    finally:  # Whatever happened, or an earlier run's verdict would be posted.
        ending = attended[0]
        found = ending.fetched and ending.fetched.report
        why = ending.left or ending.problem or (ending.job and ending.job.reason)
        _write_page(page, found if isinstance(found, Comparison) else why or "It was stopped.")


def _read(
    flags: MeasureFlags,
    settings: compare_sides.Settings,
    asked: CompareSpec,
    model: str | None,
    markdown: str | None,
) -> int:
    from accelbench.cli import compare_saved
    from accelbench.cli.compare_summary import print_comparison

    files = list(map(user_path, flags.models))
    page = _page(markdown, flags, files)
    kept = None if flags.report is None else Destination(user_path(flags.report), 1, files)
    if len(files) == 1 and not any(settings):
        found = compare_saved.earlier(files[0], is_judged_anew=asked != CompareSpec())
    else:
        found = compare_saved.compared(files, model, flags.backend, settings, asked)
    text = report_file.to_json(found)
    if flags.as_json:
        click.echo(text, nl=False)
    else:
        print_comparison(found)
    if kept:
        kept.save(found, text)
    _write_page(page, found)
    return DONE if found.is_good() and not found.interrupted else ANSWER_IS_NO


def _page(markdown: str | None, flags: MeasureFlags, inputs: Sequence[Path]) -> Destination | None:
    if markdown is None:
        return None
    path = user_path(markdown)
    if flags.report is not None and user_path(flags.report).resolve() == path.resolve():
        raise InputError("--markdown and --report name the same file. Give each its own.")
    return Destination(path, 1, inputs, flag="--markdown")


def _write_page(page: Destination | None, found: Comparison | str) -> None:
    """`found` may be why there is no comparison."""
    from accelbench.cli.compare_summary import failure_to_markdown, to_markdown

    if page:
        page.write(failure_to_markdown(found) if isinstance(found, str) else to_markdown(found))


def _asked(threshold: str | None, budget: str | None, batches: str | None) -> CompareSpec:
    given = {
        "--threshold": ("threshold_percent", threshold and threshold.strip().removesuffix("%")),
        "--budget": ("budget_seconds", budget),
        "--batches": ("batches", batches),
    }
    asked = CompareSpec()
    for flag, (key, text) in given.items():
        if text is None:
            continue
        try:
            value = config.from_text(key, text.strip(), flag)
            if isinstance(value, list):
                if len(value) > 1:
                    raise InputError("A comparison is made at one batch size. Give --batches one.")
                key, value = "batch", value[0]
            asked = msgspec.convert(msgspec.to_builtins(asked) | {key: value}, CompareSpec)
        except config.BadKey as error:
            raise InputError(f"{flag}: {error.problem}") from None
        except msgspec.ValidationError as error:
            bound = str(error).partition(" - at")[0].rpartition("` ")[2]
            raise InputError(f"{flag} cannot be {one_line(text, 60)}. Give one {bound}.") from None
    return asked


def _is_saved_run(name: str) -> bool:
    return name.lower().endswith(".json")


def _refuse_flags_that_measure() -> None:
    context = click.get_current_context()
    for param in context.command.params:
        if param.name not in _OF_SAVED_RUNS and context.params.get(param.name or ""):
            raise InputError(
                f"{param.opts[0]} is for measuring, and saved runs are only read. "
                "Drop it, or name the models."
            )
