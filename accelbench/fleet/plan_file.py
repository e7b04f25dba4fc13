"""A plan's text as values, each of which can refuse the plan in the name of its line."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from accelbench.config import BadKey, parse_toml
from accelbench.errors import InputError, one_line, suggest
from accelbench.fleet.lines import line_of, plain_key
from accelbench.textfile import read_text

LIMIT_MB = 1
_BARE_KEYS = ("patience_seconds", "plugins")  # Written under a heading, they become its keys.


class PlanError(InputError):
    """It names its line already."""


class Value(NamedTuple):
    path: Path
    source: str
    place: tuple[str | int, ...]
    value: Any

    def refusal(self, problem: str) -> PlanError:
        return PlanError(f"{self.path}, line {line_of(self.source, self.place)}: {problem}")

    def refuse(self, problem: str) -> NoReturn:
        raise self.refusal(problem) from None

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """For whatever is refused within the block."""
        try:
            yield
        except PlanError:
            raise
        except InputError as error:
            self.refuse(str(error))
        except BadKey as error:
            inner = self._replace(place=(*self.place, *error.key.split(".")[1:]))
            inner.refuse(f"{error.key}: {error.problem}")

    @property
    def key(self) -> str:
        return one_line(next(one for one in reversed(self.place) if isinstance(one, str)), 60)

    def items(self) -> list[Value]:
        """A list's, or the one value that stands for a list."""
        if not isinstance(self.value, list):
            return [self]
        if not self.value:
            self.refuse(f"{self.key} is empty. Put something in it, or remove it.")
        return [self._inner(index, one) for index, one in enumerate(self.value)]

    def names(self) -> list[Value]:
        """As `items`, but of text, which may hold several names between commas."""
        parts = ((one, part.strip()) for one in self.items() for part in one.text().split(","))
        if not (found := [one._replace(value=part) for one, part in parts if part]):
            self.refuse(f"{self.key} names nothing. Put a name in it, or remove it.")
        return found

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip() or "\0" in self.value:
            self.refuse(f'{self.key}: expected a name. Write it in quotes, like "pi-1".')
        return self.value.strip()

    def entries(self) -> dict[str, Value]:
        """A table whose keys are the user's own names."""
        if not isinstance(self.value, dict):
            self.refuse(f"{self.key} must be a table. Head it [{self.key}], with a key a line.")
        return {key: self._inner(key, one) for key, one in self.value.items()}

    def keys(self, known: Collection[str]) -> dict[str, Value]:
        """A table whose keys are ours, however they are spelt."""
        found: dict[str, Value] = {}
        for written, one in self.entries().items():
            key = plain_key(written)
            spellings = (key, key.removesuffix("s"), f"{key}s")
            if (key := next((word for word in spellings if word in known), "")) == "":
                hint = suggest(written, known)
                if plain_key(written) in _BARE_KEYS:
                    hint = "It belongs at the top of the plan, above every [heading]."
                one.refuse(f"unknown key {one_line(written, 60)!r}. {hint}")
            if key in found:
                one.refuse(f"{key} is given twice. Remove one.")
            found[key] = one
        return found

    def _inner(self, step: str | int, value: Any) -> Value:
        return self._replace(place=(*self.place, step), value=value)


def load(path: Path) -> Value:
    text = read_text(path, "plan", LIMIT_MB)
    return Value(path, text, (), parse_toml(text, path))
