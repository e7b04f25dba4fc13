"""What Tab offers for a value. It goes by the flag's name or metavar, so new commands have it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import get_args

import click
from click.shell_completion import CompletionItem

from accelbench.errors import InputError

Suggest = Callable[[str], list[CompletionItem]]

# The shells' scripts put a suggestion on the line unquoted.
_SHELL_SAFE = re.compile(r"[\w.,:+@/-]+")


class _Suggested(click.types.StringParamType):
    def __init__(self, suggest: Suggest) -> None:
        self._suggest = suggest

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        with suppress(InputError, OSError):  # The command itself will say what is wrong.
            return self._suggest(incomplete)
        return []


def attach(command: click.Command) -> None:
    for param in command.params:
        if param.type is click.STRING and (suggest := _for(command, param)):
            param.type = _Suggested(suggest)
    if isinstance(command, click.Group):
        for child in command.commands.values():
            attach(child)


def _for(command: click.Command, param: click.Parameter) -> Suggest | None:
    name = max(param.opts, key=len)
    if known := _BY_NAME.get(f"{command.name} {name}") or _BY_NAME.get(name):
        return known
    kinds = set(re.findall("[A-Z]+", param.metavar or name.upper() * (name[0] != "-")))
    if "MODEL" in kinds:
        return _models
    if kinds & {"FILE", "PATH", "REPORT"}:
        return _files
    return _folders if kinds & {"DIR", "FOLDER"} else None


def _files(typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def _folders(typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def _among(names: Iterable[str], typed: str) -> list[CompletionItem]:
    """For the last of `a,b,c`, leaving out those that are there already."""
    *earlier, last = typed.split(",")
    return [
        CompletionItem(",".join((*earlier, name)))
        for name in dict.fromkeys(names)
        if name.lower().startswith(last.lower())
        and name not in earlier
        and _SHELL_SAFE.fullmatch(name)
    ]


def _words(*words: str) -> Suggest:
    return lambda typed: _among(words, typed)


def _models(typed: str, groups: Iterable[str] = ()) -> list[CompletionItem]:
    """Bash shows names or paths but never both, so paths that begin like a name are listed."""
    from accelbench.zoo import catalogue

    official = [*(entry.name for entry in catalogue.entries()), *groups]
    if "," not in typed and not _among(official, typed):
        return _files(typed)
    return _among([*official, *_nearby(typed.rpartition(",")[2])], typed)


def _nearby(typed: str) -> list[str]:
    folder = typed[: typed.rfind("/") + 1]
    with suppress(OSError), os.scandir(Path(folder)) as entries:
        return sorted(
            folder + entry.name + "/" * entry.is_dir()
            for entry in entries
            if entry.name[0] != "." and (entry.is_dir() or entry.name.lower().endswith(".onnx"))
        )
    return []


def _models_and_tiers(typed: str) -> list[CompletionItem]:
    from accelbench.zoo import catalogue

    return _models(typed, [*(entry.tier.lower() for entry in catalogue.entries()), "all"])


def _backends(typed: str) -> list[CompletionItem]:
    from accelbench.backends import registry

    if ":" not in typed.rpartition(",")[2]:
        return _among([*registry.KINDS, *registry.plugins()], typed)
    kinds = registry.KINDS.items()
    return _among((f"{name}:{device}" for name, kind in kinds for device in kind.devices), typed)


def _plans(typed: str) -> list[CompletionItem]:
    return (_among(["status"], typed) if typed else []) or _files(typed)


def _boards(typed: str) -> list[CompletionItem]:
    from accelbench import paths
    from accelbench.keys import Keyring

    return _among((board.name for board in Keyring(paths.state_dir()).boards()), typed)


def _environments(typed: str) -> list[CompletionItem]:
    from accelbench.toolchains.recipes import RECIPES

    return _among(RECIPES, typed)


def _vendors(typed: str) -> list[CompletionItem]:
    from accelbench.backends import vendors

    return _among(vendors.KINDS, typed)


def _checks(typed: str) -> list[CompletionItem]:
    from accelbench.conformance.checks import CHECKS

    return _among(CHECKS, typed)


def _scopes(typed: str) -> list[CompletionItem]:
    from accelbench.report import Scope

    return _among(get_args(Scope), typed)


_BY_NAME: dict[str, Suggest] = {
    "--models": _models_and_tiers,
    "--backend": _backends,
    "--remote": _boards,
    "--precision": _words("fp32", "fp16", "bf16", "int8"),
    "--weights": _words("seeded", "published"),
    "--power-scope": _scopes,
    "compare first": _models,
    "compare second": _models,
    "conformance --only": _checks,
    "convert --to": _vendors,
    "convert --weights": _files,
    "fleet words": _plans,
    "pair words": _boards,
    "setup name": _environments,
}
