"""`bench diagnose`: of a model, which it measures, or of a saved diagnosis."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import UNSET
from msgspec.structs import replace

from accelbench import report_file, request
from accelbench.cli import run
from accelbench.cli.flags import MeasureFlags, user_path
from accelbench.diagnosis_evidence import Function
from accelbench.diagnosis_report import Diagnosis
from accelbench.errors import InputError, one_line
from accelbench.exit_codes import ANSWER_IS_NO, DONE, INTERRUPTED
from accelbench.operator_evidence import VendorFigure
from accelbench.protocol import MOST_VENDOR_FILES, DiagnoseSpec
from accelbench.report_file import Destination

_OF_SAVED = ("model", "trace", "as_json")  # The flags that mean something with nothing measured.


def diagnose_command(
    model: str,
    tries: bool,
    preprocess: str | None,
    postprocess: str | None,
    vendor_estimate: Sequence[str],
    trace: str | None,
    **common: Any,
) -> int:
    flags = MeasureFlags(models=[model], streams=None, **common)
    if model.lower().endswith(".json"):
        return _show_saved(user_path(model), flags, trace)
    request.find_model(model)  # Neither a tier nor a list.
    _refuse_what_needs_this_command(flags, tries, trace, preprocess, postprocess)
    user = flags.load_config()
    spec = flags.spec(user)
    batches = UNSET if flags.batches is None else spec.models[0].settings.batches
    if batches and len(batches) > 1:
        raise InputError("A diagnosis is made at one batch size. Give --batches one.")
    vendor_files = list(map(user_path, vendor_estimate))
    asked = DiagnoseSpec(
        batch=batches[0] if batches else None,
        preprocess=_function("preprocess", preprocess),
        postprocess=_function("postprocess", postprocess),
        vendor=_vendor_figures(vendor_files),
    )
    spec = replace(spec, diagnose=asked)
    own_files = [*vendor_files, *(Path(one.path) for one in asked.functions)]
    inputs = [*run.files_read(flags, spec), *own_files]
    if flags.report is not None:
        Destination(user_path(flags.report), 1, inputs)  # For its refusals.
    traced = _trace_destination(trace, flags, inputs)
    if (attended := run.perform(flags, user, spec)) is None:
        return DONE
    from accelbench.cli import diagnose_try, outcome

    ending, destination = attended
    if tries:
        ending = diagnose_try.tried(flags, user, ending, destination)
    status = outcome.deliver(ending, destination, flags.as_json)
    if ending.fetched and isinstance(ending.fetched.report, Diagnosis):
        _write_trace(traced, ending.fetched.report, flags.as_json)
    return INTERRUPTED if ending.stopped else status


def _show_saved(path: Path, flags: MeasureFlags, trace: str | None) -> int:
    from accelbench.cli.diagnose_summary import print_diagnosis

    context = click.get_current_context()
    for param in context.command.params:
        if param.name not in _OF_SAVED and context.params.get(param.name or ""):
            raise InputError(
                f"{param.opts[0]} is for measuring, and a saved diagnosis is only read. "
                "Drop it, or name the model."
            )
    if not isinstance(found := report_file.read_any(path), Diagnosis):
        raise InputError(f"{path} is not a diagnosis. Name the model, to diagnose it now.")
    traced = _trace_destination(trace, flags, [path])
    if flags.as_json:
        click.echo(report_file.to_json(found), nl=False)
    else:
        print_diagnosis(found)
    _write_trace(traced, found, flags.as_json)
    return DONE if found.is_good() and not found.interrupted else ANSWER_IS_NO


def _refuse_what_needs_this_command(
    flags: MeasureFlags, tries: bool, trace: str | None, *functions: str | None
) -> None:
    if (flags.remote is not None or flags.detach) and any(one is not None for one in functions):
        raise InputError(
            "--preprocess and --postprocess are not for a daemon, which runs no client's code. "
            "Run the command on the board, without --remote or --detach."
        )
    if flags.detach and tries:
        raise InputError("--try needs the diagnosis, which --detach does not wait for. Drop one.")
    if flags.detach and trace is not None:
        raise InputError(
            "A detached job's result stays on the board. "
            "Save it with `bench result`, then give `bench diagnose` that file and --trace."
        )


def _function(default_name: str, text: str | None) -> Function | None:
    if text is None:
        return None
    file, colon, name = text.rpartition(":")
    if not colon or user_path(text).is_file():
        file, name = text, default_name
    if not user_path(file).is_file():
        raise InputError(
            f"--{default_name}: there is no file {one_line(file, 200)}. "
            f"Write it as steps.py, or steps.py:{default_name}."
        )
    return Function(path=str(user_path(file).absolute()), name=name or default_name)


def _vendor_figures(files: Sequence[Path]) -> list[VendorFigure]:
    if not files:
        return []
    from accelbench.diagnosis.operators import vendor_files

    if len(files) > MOST_VENDOR_FILES:
        raise InputError(f"--vendor-estimate takes {MOST_VENDOR_FILES} files. Give fewer.")
    return vendor_files.read_all(files)


def _trace_destination(
    trace: str | None, flags: MeasureFlags, inputs: Sequence[Path]
) -> Destination | None:
    if trace is None:
        return None
    path = user_path(trace)
    if flags.report is not None and user_path(flags.report).resolve() == path.resolve():
        raise InputError("--trace and --report name the same file. Give each its own.")
    return Destination(path, 1, inputs, flag="--trace")


def _write_trace(traced: Destination | None, found: Diagnosis, as_json: bool) -> None:
    if traced is None:
        return
    from accelbench.cli import terminal
    from accelbench.diagnosis.operators import trace

    line = "There is no trace, since nothing was timed."
    if found.frame_ms:
        try:
            path = traced.save(found, trace.encode(found).decode())
        except OSError as error:
            raise InputError(
                f"Cannot write the trace: {error}. Give `bench diagnose` the saved file and "
                "another --trace."
            ) from None
        line = f"The trace is in {path}; open it at ui.perfetto.dev"
    terminal.console(stderr=as_json).print(terminal.text(line), soft_wrap=True)
