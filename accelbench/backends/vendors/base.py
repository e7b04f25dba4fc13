"""What the vendors' backends share. Each adds only a `Network`, and its version."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from accelbench.backend_findings import Built, Findings
from accelbench.backends.base import Backend, CannotRunError, Session, Stages, Work
from accelbench.backends.vendors import pixels
from accelbench.backends.vendors.codec import Codec
from accelbench.backends.vendors.matching import MismatchError
from accelbench.backends.vendors.ports import Array, Port
from accelbench.errors import InputError, one_line
from accelbench.job import BackendChoice
from accelbench.measure.feeds import Tensors

Key = TypeVar("Key")
Step = Callable[[], object]
OPAQUE = dict.fromkeys(
    ("operators", "fusions", "placement"), "the runtime does not list its layers"
)


class Network(ABC):
    """A file loaded in its runtime, which knows nothing of the ONNX model."""

    inputs: list[Port]
    outputs: list[Port]
    stages = Stages(why_not="the runtime moves the tensors inside its one call")  # As last bound.

    @abstractmethod
    def bind(self, arrays: Sequence[Array]) -> Callable[[], object]:
        """One array for each input, as it lies in memory. They live as long as the call does."""

    @abstractmethod
    def results(self) -> list[Array]:
        """The last call's outputs, as they lie in memory."""

    @abstractmethod
    def findings(self) -> Findings: ...

    def in_stages(self, prepare: Step, run: Step, read_back: Step) -> Step:
        """The call that makes these three, which are kept to be timed apart."""
        self.stages = Stages(prepare=prepare, run=run, read_back=read_back)

        def call() -> None:
            prepare()
            run()
            read_back()

        return call


class VendorBackend(Backend):
    def __init__(self, choice: BackendChoice) -> None:
        super().__init__(choice)
        pixels.asked(choice.options)  # Refused before any model is prepared.
        self._codecs: dict[str, Codec] = {}

    @abstractmethod
    def open(self, path: Path, held: ExitStack) -> Network:
        """`held`, valid only until it returns, frees all: one process reads every artifact."""

    def read_artifact(self, work: Work) -> Built:
        with closing(self.load(work)) as session, _as_input_error(work):
            codec = session.codec
            return Built(batch=codec.batch, precision="int8" if codec.is_8_bit else None)

    def as_received(self, work: Work, item: Tensors) -> Tensors | None:
        if work.model.path not in self._codecs:
            self.load(work).close()
        return self._codecs[work.model.path].as_received(item)

    def load(self, work: Work) -> VendorSession:
        return self.session(work, self.open)

    def session(self, work: Work, opener: Callable[[Path, ExitStack], Network]) -> VendorSession:
        with ExitStack() as held, _as_input_error(work):
            network = opener(Path(work.model.path), held)
            ports = network.inputs, network.outputs
            codec = Codec(ports, work.inputs, work.outputs, self.choice.options)
            self._codecs[work.model.path] = codec
            return VendorSession(Path(work.model.path).name, network, codec, held.pop_all())


class VendorSession(Session):
    def __init__(self, file: str, network: Network, codec: Codec, held: ExitStack) -> None:
        self._file, self.network, self.codec, self._held = file, network, codec, held

    def bind(self, feed: Tensors) -> Callable[[], object]:
        arrays = self.codec.encode(feed)
        call = self.network.bind(arrays)
        # They may hold only the arrays' addresses.
        for step in filter(None, (call, self.network.stages.prepare)):
            vars(step)["arrays"] = arrays
        return call

    def outputs(self) -> Tensors:
        return self.codec.decode(self.network.results())

    def stages(self) -> Stages:
        return self.network.stages

    def findings(self) -> Findings:
        found = self.network.findings()
        # A result keeps the settings of one batch, and so of one of its files.
        own = {"of_artifact": one_line(self._file, 100)}
        return replace(found, settings=own | found.settings | self.codec.settings())

    def close(self) -> None:
        self._held.close()


def dtype_of(known: Mapping[Key, str], code: Key, tensor: str) -> str:
    if code not in known:
        raise CannotRunError(
            f"its tensor {one_line(tensor, 60)} has the type {code}, which this backend cannot "
            "exchange; convert the model with float inputs and outputs"
        )
    return known[code]


@contextmanager
def reading_file() -> Iterator[None]:
    """No runtime tells these causes apart reliably."""
    try:
        yield
    except RuntimeError as error:
        raise CannotRunError(
            "it is damaged, or for another chip or release, so convert or copy it again "
            f"({one_line(str(error), 160).rstrip('.')})"
        ) from None


def megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:.1f} MB, by the runtime's own count; not scored"


def only_network(names: Sequence[str]) -> str:
    if len(names) != 1:
        raise CannotRunError(f"it holds {len(names)} networks; give a file with one")
    return names[0]


def load_library(file: str, backend: str, signatures: Mapping[str, Sequence[Any]]) -> ctypes.CDLL:
    """Its absence is reported as that of a Python module is, with how to install it."""
    try:
        library = ctypes.CDLL(file)
    except OSError as error:
        if str(error).startswith(f"{file}: cannot open"):
            raise ModuleNotFoundError(f"there is no {file}", name=backend) from None
        raise
    for name, arguments in signatures.items():
        getattr(library, name).argtypes = arguments
    return library


@contextmanager
def _as_input_error(work: Work) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        raise InputError(
            f"{one_line(Path(work.model.path).name, 100)} {error}. "
            "Give --models the ONNX file that it was converted from, with the same --shape."
        ) from None
