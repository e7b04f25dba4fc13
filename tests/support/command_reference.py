"""Write docs/commands.md: `PYTHONPATH=tests python -m support.command_reference`."""

import inspect
import re
from collections import Counter

import click

from accelbench.cli.main import bench
from accelbench.cli.tasks import TASKS

from .manual import ROOT

PAGE = ROOT / "docs/commands.md"
_SHARED_BY = 3
_OPENING = """\
<!-- Generated: PYTHONPATH=tests python -m support.command_reference -->

# Commands

This page is `bench COMMAND --help` for every command. A default stands in brackets. MODEL is \
[an official model](models.md), in any
letter case, or the path of an `.onnx` file. [Configuration](config.md) has the keys behind the \
flags, and the exit statuses."""


def render():
    tasks = {
        task: [leaf for command in commands for leaf in _leaves(command, _root())]
        for task, commands in TASKS.items()
    }
    uses = Counter(flag for leaves in tasks.values() for ctx in leaves for flag in _flags(ctx))
    shared = [flag for flag, count in uses.items() if count >= _SHARED_BY]
    parts = [_OPENING]
    for task, leaves in tasks.items():
        parts.append(f"## {task}")
        parts += (part for ctx in leaves for part in _section(ctx, shared))
    return "\n\n".join((*parts, "## Shared flags", _table(shared))) + "\n"


def _root():
    return click.Context(bench, info_name="bench")


def _leaves(command, parent):
    ctx = click.Context(command, parent, command.name)
    if not isinstance(command, click.Group):
        return [ctx]
    return [leaf for child in command.commands.values() for leaf in _leaves(child, ctx)]


def _flags(ctx):
    options = (one for one in ctx.command.params if isinstance(one, click.Option))
    return [record for option in options if (record := option.get_help_record(ctx))]


def _section(ctx, shared):
    command = ctx.command
    arguments = [word for word in command.collect_usage_pieces(ctx) if word != "[OPTIONS]"]
    yield f"### `{' '.join((ctx.command_path, *arguments))}`"
    prose = [*inspect.cleandoc(command.help).split("\n\n"), command.epilog or ""]
    yield " ".join(_text(one) for one in prose if one and one[0] != "\b")
    yield from (f"```text\n{one[2:]}\n```" for one in prose if one.startswith("\b"))
    if own := [flag for flag in _flags(ctx) if flag not in shared]:
        yield _table(own)
    if names := [flag[0].split()[0] for flag in _flags(ctx) if flag in shared]:
        yield f"[Shared flags](#shared-flags): {' '.join(f'`{name}`' for name in names)}"


def _table(flags):
    rows = (f"| `{_cell(usage)}` | {_cell(_text(meaning))} |" for usage, meaning in flags)
    return "\n".join(("| Flag | Meaning |", "|---|---|", *rows))


def _text(words):
    """Outside code, `<model>` would be read as a tag and `*` as emphasis."""
    pieces = " ".join(words.split()).split("`")
    pieces[::2] = (re.sub(r"[<*]", r"\\\g<0>", piece) for piece in pieces[::2])
    return "`".join(pieces)


def _cell(words):
    return words.replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
