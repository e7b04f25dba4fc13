"""The model that a command edits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from accelbench import request, resolve
from accelbench.config import Config, ModelSection, PowerSection
from accelbench.errors import InputError
from accelbench.graph import external, file, real_inputs
from accelbench.graph.describe import describe_entry
from accelbench.graph.schema import onnx
from accelbench.graph.signature import settle
from accelbench.job import ModelRequest
from accelbench.measure.feeds import Tensors
from accelbench.protocol import JobSpec
from accelbench.report import Model
from accelbench.surgery import fixed_batch, record, weights
from accelbench.surgery.record import Edit
from accelbench.zoo import assemble, cache, catalogue, probes
from accelbench.zoo.catalogue import Entry
from accelbench.zoo.digests import OnProgress


class Source:
    """An official model or a user's file. Nothing is built, hashed or run until it is asked for."""

    def __init__(
        self,
        model: str,
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        inputs: Path | None = None,
        weights: str | None = None,
        config: Path | None = None,
        on_progress: OnProgress = lambda *_: None,
    ) -> None:
        found = request.find_model(model)
        self.request = _request(found, shapes or {}, inputs, weights, config)
        self.entry = catalogue.requested(self.request)
        self.path = cache.model_path(self.entry) if self.entry else Path(self.request.path or "")
        self.label = self.entry.name if self.entry else self.path.name
        self._on_progress, self._is_built = on_progress, False
        if self.entry:
            described = describe_entry(self.entry)
            settle(self.label, described.inputs, described.outputs, self.request.shapes)

    @cached_property
    def outline(self) -> onnx.ModelProto:
        """The graph without the values of its weights, which needs nothing built. Do not edit."""
        return outline(self.entry or self.path)

    @cached_property
    def files(self) -> list[Path]:
        """`path`, then its external weights. An official model's are there only after `build`."""
        if self.entry:
            return cache.files(self.entry)
        return [self.path, *external.weight_files(self.path, self.outline)]

    @cached_property
    def sha256(self) -> str:
        return self.entry.sha256 if self.entry else file.model_hash(self.files)

    @cached_property
    def edits(self) -> list[Edit]:
        """Those that made it."""
        return [] if self.entry else record.read(self.outline, self.files, self.sha256)

    @property
    def model(self) -> Model:
        """Its inputs' settled shapes and batch axes, as `bench run` would take them."""
        return self._examined[0]

    @property
    def items(self) -> list[Tensors]:
        """The inputs that `bench run` would feed it, to be joined by `feeds.stack`."""
        return self._examined[1]

    @property
    def batch_axes(self) -> dict[str, int | None]:
        return {entry.name: entry.batch_axis for entry in self.model.inputs}

    @cached_property
    def given_inputs(self) -> set[str]:
        """The inputs that the user has set anything for."""
        asked = self.request
        real = real_inputs.read(Path(asked.inputs_path)) if asked.inputs_path else {}
        return {*real, *asked.shapes, *asked.values, *asked.ranges, *asked.batch_axes}

    def examine_part(self, part: Path | None) -> tuple[Model, list[Tensors]]:
        """`model` and `items` for a file that holds its first layers, and its `given_inputs`."""
        if self.entry and not self.request.inputs_path:
            return self.entry.model, probes.input_items(self.entry)
        from accelbench.measure.own_model import examine

        path = part or self.build()
        try:
            _, model, items = examine(self.request, path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), str(self.path))) from None
        except MemoryError as error:
            raise InputError(
                f"{self.label} does not fit in memory: {error}. Use a larger machine."
            ) from None
        return fixed_batch.as_recorded(model, self.edits), items

    def build(self, on_progress: OnProgress | None = None) -> Path:
        """`path`, with a verified model at it."""
        if self.entry and not self._is_built:
            cache.ensure(self.entry, on_progress or self._on_progress)
            self._is_built = True
        return self.path

    def load(self) -> onnx.ModelProto:
        """A graph of the caller's own, whose large tensors stay on disk: see `weights`."""
        _ = self.files  # Refuses a file that is no model, or lacks its weights.
        model = weights.read(self.build())
        record.strip(model)
        return model

    @property
    def kept(self) -> list[Path]:
        """What no output may replace."""
        inputs = self.request.inputs_path
        return [*self.files, *([Path(inputs)] if inputs else [])]

    @cached_property
    def _examined(self) -> tuple[Model, list[Tensors]]:
        return self.examine_part(None)


def outline(model: Entry | Path) -> onnx.ModelProto:
    """A graph whose weights have their types and shapes, and no values."""
    if isinstance(model, Path):
        found = file.read_model(model)
        external.weight_files(model, found)
        return found
    weightless, recipe = assemble.shipped(model.name)
    found = onnx.ModelProto.FromString(weightless)
    for one in recipe:
        found.graph.initializer.add(name=one.name, dims=one.shape, data_type=onnx.TensorProto.FLOAT)
    return found


@contextmanager
def runnable(model: onnx.ModelProto, name: str = "model.onnx") -> Iterator[Path]:
    """The model as a file that a runtime can open, for the length of the block."""
    from accelbench.backends import conversions

    with conversions.scratch_folder() as folder:
        yield weights.write(model, folder / name)[0]


def reference(path: Path) -> Callable[[Tensors], Tensors]:
    """ONNX Runtime's CPU provider, unoptimised: what edited models are judged by."""
    from accelbench.backends import ort
    from accelbench.host import cpus

    return ort.load_reference(path, cpus.default_threads(cpus.allowed_cpus()))


def _request(
    found: Entry | Path,
    shapes: Mapping[str, Sequence[int]],
    inputs: Path | None,
    kind: str | None,
    config_path: Path | None,
) -> ModelRequest:
    from accelbench import config

    user = config.load(config_path) if config_path else Config()
    try:
        flags = config.validate({"weights": kind} if kind else {}, ModelSection)
    except config.BadKey as error:
        raise InputError(f"--weights: {error.problem}") from None
    name = str(found) if isinstance(found, Path) else found.name
    specs = request.model_specs([name], user, config_path, flags, inputs)
    spec = JobSpec(models=list(map(request.without_backend, specs)))
    site = resolve.site(Config(), PowerSection(), None, Path.cwd())
    made = resolve.resolve(spec, Config(), site).models[0]
    return replace(made, shapes=made.shapes | {key: list(one) for key, one in shapes.items()})
