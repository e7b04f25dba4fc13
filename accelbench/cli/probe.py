"""`bench probe`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from accelbench.cli import options
from accelbench.errors import InputError
from accelbench.exit_codes import ANSWER_IS_NO, DONE

_Reporters = tuple[Callable[[str], None], Callable[[str, float], None]]


@click.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option(
    "--backend",
    metavar="NAME[:DEVICE]",
    multiple=True,
    help="The runtime (see `bench env`), or several as a,b,c.  [onnxruntime:cpu]",
)
@options.backend_option
@click.option("--python", metavar="PATH", help="Run the backend in this interpreter.")
@click.option("--precision", metavar="P", help="fp32, fp16, bf16 or int8.  [the model's own]")
@options.shape
@click.option("--config", metavar="FILE", help="A JSON or TOML config; flags override it.")
@click.option("--save", metavar="FOLDER", help="Run nothing, and write the tiny models here.")
@click.option("--bisect", is_flag=True, help="Find the first node of MODEL that goes wrong.")
@click.option(
    "-o", "--output", metavar="FILE", help="Where --bisect writes that node.  [MODEL.fault.onnx]"
)
@click.option("--inputs", metavar="FILE.npz", help="Your own input values, for --bisect.")
@click.option("--force", is_flag=True, help="Replace what --bisect wrote before.")
@options.as_json
def probe(
    models: tuple[str, ...],
    backend: tuple[str, ...],
    option: tuple[str, ...],
    python: str | None,
    precision: str | None,
    shape: tuple[str, ...],
    config: str | None,
    save: str | None,
    bisect: bool,
    output: str | None,
    inputs: str | None,
    force: bool,
    as_json: bool,
) -> int:
    """Try each operator on a backend, and say which models will port.

    With no MODEL, it takes all the official ones, and builds none.
    """
    from accelbench.cli import flags, probe_output
    from accelbench.config import ModelSection
    from accelbench.probing import asked
    from accelbench.report_file import to_json

    if not bisect and (given := _given({"-o": output, "--inputs": inputs, "--force": force})):
        raise InputError(f"{given} goes with --bisect. Add that, or drop {given}.")
    running = {"--bisect": bisect, "--backend": backend, "--option": option, "--python": python}
    if save is not None and (given := _given(running | {"--precision": precision})):
        raise InputError(f"--save writes the tiny models as they are, and runs none. Drop {given}.")
    names = flags.split_names(models) if models else ["all"]
    settings = flags.section(
        ModelSection,
        backend=",".join(backend) or None,
        options=flags.backend_options(option),
        python=python,
        precision=precision,
        inputs=flags.shape_keys(shape),
    )
    config_path = None if config is None else flags.user_path(config)
    requests = asked.requests(names, settings, config_path, runs=save is None)
    if bisect:
        if len(requests) > 1:
            raise InputError("--bisect takes one model and one backend. Run it once for each.")
        from accelbench.probing import bisect as bisecting
        from accelbench.surgery.files import Source

        (request,) = requests
        target = flags.user_path(output or f"{Path(request.name).name}.fault.onnx")
        with _reporting() as (notice, progress):
            source = Source(
                request.path or request.name,
                shapes=request.shapes,
                inputs=None if inputs is None else flags.user_path(inputs),
                config=config_path,
                on_progress=progress,
            )
            found = bisecting.bisect(
                source, request, target, force=force, notice=notice, progress=progress
            )
        click.echo(to_json(found), nl=False) if as_json else probe_output.bisection(found)
        return ANSWER_IS_NO if found.fault else DONE
    from accelbench.probing import probe as probing

    if save is not None:
        with _reporting() as reporters:
            saved = probing.save(requests, folder := flags.user_path(save), *reporters)
        click.echo(to_json(saved), nl=False) if as_json else probe_output.saved(saved, folder)
        return DONE
    with _reporting() as reporters:
        matrix = probing.probe(requests, *reporters)
    if as_json:
        click.echo(to_json(matrix), nl=False)
    else:
        probe_output.matrix(matrix, {one.name: one.path or one.name for one in requests})
    outlooks = {one.outlook for column in matrix.backends for one in column.models}
    return DONE if outlooks <= {"ports", "falls_back"} else ANSWER_IS_NO


def _given(flags: dict[str, object]) -> str | None:
    return next((name for name, value in flags.items() if value), None)


@contextmanager
def _reporting() -> Iterator[_Reporters]:
    from accelbench.cli import progress, stopping
    from accelbench.protocol import Event

    with stopping.like_ctrl_c(), progress.display() as show:
        yield (
            lambda text: show(Event(number=0, kind="notice", text=text)),
            lambda text, done: show(Event(number=0, kind="progress", text=text, done=done)),
        )
