"""Commands import their libraries when they run, so `--help` stays quick."""

from __future__ import annotations

import io
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from accelbench import __version__
from accelbench.cli.tasks import TASKS
from accelbench.errors import InputError, one_line, suggest
from accelbench.exit_codes import ANSWER_IS_NO, BAD_INPUT, INTERRUPTED


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, commands in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(f"{one.name:{width}}", one.get_short_help_str(200)) for one in commands]
                )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help" and not ctx.resilient_parsing:
            if not args[1:]:
                click.echo(ctx.get_help())
                ctx.exit()
            args = [*args[1:], "--help"]
        if args[0] not in self.commands and not ctx.resilient_parsing:
            raise InputError(f"Unknown command {args[0]!r}. {suggest(args[0], self.commands)}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Group,
    commands=[command for commands in TASKS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with: bench run --models mobilenetv2",
)
@click.version_option(__version__, prog_name="accelbench")
def bench() -> None:
    """How fast, how efficiently and how steadily does this device run an ONNX model?"""


def dispatch() -> NoReturn:
    if sys.stderr is None:  # Closed by the caller; libraries would log to stdout instead.
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if "_BENCH_COMPLETE" in os.environ:
        from accelbench.cli import shells

        shells.prepare(bench)
    try:
        sys.exit(bench.main(prog_name="bench", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(BAD_INPUT)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "bench"
        message = error.format_message().rstrip()
        stop = "" if message.rstrip(")").endswith((".", "?")) else "."
        _fail(f"{message}{stop} See `{command} --help`.", BAD_INPUT)
    except InputError as error:
        _fail(str(error), BAD_INPUT)
    except UnicodeEncodeError as error:
        _fail(f"The name {error.object!r} is not UTF-8. Rename it, or work elsewhere.", BAD_INPUT)
    except click.Abort:
        _fail("Interrupted.", INTERRUPTED)
    except OSError as error:
        # Whatever is still buffered would fail again, with a traceback, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        _fail(f"The system refused: {error}. Mend that and run again.", ANSWER_IS_NO)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"bench: {one_line(message, 1000)}", err=True)
    sys.exit(code)
