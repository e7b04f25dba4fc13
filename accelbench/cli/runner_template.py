"""`bench runner-template`."""

from __future__ import annotations

import click

from accelbench.cli import options

_NEXT_STEPS = {
    "c": ("make -C {folder} ORT=/path/to/onnxruntime", "{folder}/runner"),
    "python": (None, "python3 {folder}/chip.py"),
}


@click.command("runner-template")
@click.argument("language", type=click.Choice(list(_NEXT_STEPS), case_sensitive=False))
@click.argument("folder")
@options.as_json
def runner_template(language: str, folder: str, as_json: bool) -> int:
    """Write the source of a runner, to port to a chip."""
    import os
    import shlex
    from pathlib import Path

    from accelbench.backends import runner
    from accelbench.errors import InputError, one_line
    from accelbench.exit_codes import DONE
    from accelbench.report_file import to_json

    target = Path(os.path.expanduser(folder))  # noqa: PTH111
    shipped = Path(runner.__file__).with_name("templates") / language
    sources = {target / one.name: one for one in sorted(shipped.iterdir()) if one.is_file()}
    if taken := next(filter(os.path.lexists, sources), None):
        raise InputError(f"{one_line(str(taken), 200)} exists already. Give another folder.")
    try:
        target.mkdir(parents=True, exist_ok=True)
        for file, source in sources.items():
            file.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot write to {one_line(folder, 200)}: {error.strerror}. Give another folder."
        ) from None
    if as_json:
        click.echo(to_json({"files": list(map(str, sources))}), nl=False)
        return DONE
    click.echo("\n".join(map(str, sources)))
    build, command = _NEXT_STEPS[language]
    quoted = shlex.quote(str(target))
    option = shlex.quote(f"command={command.format(folder=quoted)}")
    steps = [build.format(folder=quoted)] if build else []
    steps.append(f"bench conformance --backend runner --option {option}")
    click.echo("\n  ".join(("It runs on ONNX Runtime as it is. Try it:", *steps)), err=True)
    return DONE
