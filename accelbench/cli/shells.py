"""click's shell completion, with the values of `suggestions` and with `a:b,c` as one word."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click
from click import shell_completion as click_shells
from click.shell_completion import CompletionItem

from accelbench.cli import suggestions

VARIABLE = "_BENCH_COMPLETE"
_BASH_BREAKS = (":", "=")


class _Bash(click_shells.BashComplete):
    """Bash makes three words of `openvino:c`, and replaces only the last."""

    _kept = ""

    def get_completion_args(self) -> tuple[list[str], str]:
        args, incomplete = super().get_completion_args()
        *args, word = _rejoined([*args, incomplete])
        # click itself drops `--flag=` from what it offers.
        value = word.partition("=")[2] if word.startswith("-") else word
        self._kept = value[: max(map(value.rfind, _BASH_BREAKS)) + 1]
        return args, word

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value.removeprefix(self._kept)}"


class _Zsh(click_shells.ZshComplete):
    def format_completion(self, item: CompletionItem) -> str:
        words = click_shells.split_arg_string(os.environ["COMP_WORDS"])
        typed = "".join(words[int(os.environ["COMP_CWORD"]) :][:1])
        return super().format_completion(_after_its_flag(item, typed))


class _Fish(click_shells.FishComplete):
    source_template = click_shells.FishComplete.source_template.replace(
        'string split ","', 'string split --max 1 ","'
    )

    def format_completion(self, item: CompletionItem) -> str:
        return super().format_completion(_after_its_flag(item, os.environ["COMP_CWORD"]))


_SHELLS = {"bash": _Bash, "zsh": _Zsh, "fish": _Fish}


def script(root: click.Command, shell: str) -> str:
    return _SHELLS[shell](root, {}, "bench", VARIABLE).source()


def prepare(root: click.Command) -> None:
    """For the process that a shell starts at each Tab, and that click then answers."""
    for shell in _SHELLS.values():
        click_shells.add_completion_class(shell)
    suggestions.attach(root)


def _rejoined(pieces: Sequence[str]) -> list[str]:
    words: list[str] = []
    for piece in pieces:
        if words and piece and (piece[0] in _BASH_BREAKS or words[-1].endswith(_BASH_BREAKS)):
            words[-1] += piece
        else:
            words.append(piece)
    return words


def _after_its_flag(item: CompletionItem, typed: str) -> CompletionItem:
    """zsh and fish replace the whole of `--flag=value`."""
    flag, equals, _ = typed.partition("=")
    if item.type != "plain" or not (equals and flag.startswith("-")):
        return item
    return CompletionItem(f"{flag}={item.value}", help=item.help)
