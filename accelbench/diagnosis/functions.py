"""The user's pre- and post-processing functions, as the inference process loads and calls them."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import sys
import time
import traceback
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import numpy as np

from accelbench.diagnosis_evidence import Function
from accelbench.errors import InputError, one_line, suggest
from accelbench.measure.feeds import Tensors

_DEFERRED = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)


class UsersFunction:
    """Each call gets tensors of its own, since a function may write into them."""

    def __init__(self, function: Function, flag: str, given: Tensors) -> None:
        self._path, self._flag, self._given = Path(function.path), flag, given
        try:
            module = _module(self._path)
        except (Exception, SystemExit) as error:
            raise self._refusal("could not be loaded", error) from None
        if not callable(call := getattr(module, function.name, None)):
            own = [name for name, one in vars(module).items() if _is_defined_in(one, module)]
            raise InputError(
                f"{flag}: {self._path.name} has no function {one_line(function.name, 60)}. "
                + (suggest(function.name, own) if own else "Define it there.")
            )
        if any(check(call) for check in _DEFERRED):
            raise InputError(
                f"{flag}: {one_line(function.name, 60)} is async or a generator, so calling it "
                "does none of its work. Give a plain function that runs it."
            )
        self._call, self.cpu_ns = call, 0
        self.refill()

    def refill(self) -> None:
        self._tensors = {name: tensor.copy() for name, tensor in self._given.items()}

    def __call__(self) -> object:
        began_ns = time.thread_time_ns()
        try:
            return self._call(self._tensors)
        except (Exception, SystemExit) as error:
            raise self._refusal("failed", error) from None
        finally:
            self.cpu_ns += time.thread_time_ns() - began_ns

    def as_feed(self) -> Tensors:
        """What it makes of the model's inputs. Those that it does not return stay as they are."""
        made = self()
        if made is None:
            return self._tensors
        if not isinstance(made, Mapping):
            if len(self._given) > 1:
                raise InputError(
                    f"{self._flag} returned a {type(made).__name__}. "
                    f"Return a dict of arrays by name: {', '.join(self._given)}."
                )
            made = dict.fromkeys(self._given, made)
        return self._tensors | {name: self._checked(name, one) for name, one in made.items()}

    def _checked(self, name: str, tensor: object) -> np.ndarray:
        if (wanted := self._given.get(name)) is None:
            raise InputError(
                f"{self._flag} returned {one_line(repr(name), 60)}, which is no input of the "
                f"model. {suggest(str(name), self._given)}"
            )
        if not isinstance(tensor, np.ndarray) or _form(tensor) != _form(wanted):
            made = _form(tensor) if isinstance(tensor, np.ndarray) else type(tensor).__name__
            raise InputError(
                f"{self._flag} returned {made} for {name}, and the model takes an array of "
                f"{_form(wanted)}. Return that, or give --shape or --batches."
            )
        return np.array(tensor, order="C")

    def _refusal(self, what: str, error: BaseException) -> InputError:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
        place = f" at line {lines[-1]}" if lines else ""
        cause = one_line(f"{type(error).__name__}: {error}", 300).rstrip(". :")
        return InputError(f"{self._flag}: {self._path.name} {what}{place}: {cause}. Mend it.")


@functools.cache
def _module(path: Path) -> ModuleType:
    """Once, though both functions may be in it. It can import the files beside it."""
    name = f"_users_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return module


def _is_defined_in(value: object, module: ModuleType) -> bool:
    return callable(value) and getattr(value, "__module__", None) == module.__name__


def _form(tensor: np.ndarray) -> str:
    kind = "str" if tensor.dtype.kind in "OU" else tensor.dtype.name
    return f"{kind} {list(tensor.shape)}"
