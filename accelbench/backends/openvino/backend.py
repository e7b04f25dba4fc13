"""OpenVINO on one named device. It is never left to choose one, since it would choose the CPU."""

from __future__ import annotations

import functools
import re
import shutil
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from accelbench.backend_findings import Findings, Identity
from accelbench.backends.base import (
    Backend,
    CannotRunError,
    Profiler,
    Work,
    classify,
    require_inputs,
    size_on_disk,
)
from accelbench.backends.openvino import KIND, layers, outline, properties
from accelbench.backends.openvino.runtime import openvino
from accelbench.backends.openvino.session import OpenVinoSession
from accelbench.errors import InputError, one_line
from accelbench.job import BackendChoice
from accelbench.measure.feeds import Tensors
from accelbench.measure.precision import mostly_floats
from accelbench.report import Placement, Reason

# The C++ files that an error passed through, the condition that failed, and a plug-in's path.
_BOILERPLATE = re.compile(
    r"Exception from \S+:\d+:|Check '.*?' failed at \S+:\d+:|Cannot load library \".*?\":",
    re.DOTALL,
)
_LACKS = (
    (r"No conversion rule found for operations: (.*)", "has no operator {0}"),
    (r"Unsupported operation of type: (\S+)", "has no operator {0}"),
    (r"Conversion is failed for: (.*)", "cannot read this use of {0}: {1}"),
    (r"Unsupported value_info type: (.*)", "takes only tensors, and {0} is a map or a sequence"),
)
_OPSET = re.compile(r"-(\d+)\b")
_OPAQUE = "the device does not list its layers"


class OpenVino(Backend):
    kind = KIND

    def __init__(self, choice: BackendChoice) -> None:
        super().__init__(choice)
        self._core, self._device = openvino.Core(), properties.device_name(choice)
        self._asked = properties.asked(choice)

    def identify(self) -> Identity:
        try:
            self._chip()
        except RuntimeError as error:
            cause = one_line(self.explain(error), 300).rstrip(".")
            others = dict.fromkeys(one.partition(".")[0] for one in self._core.available_devices)
            raise InputError(
                f"{self.choice.label} is not available, so nothing was measured: {cause}. "
                f"Check the device and its driver, or choose from: {', '.join(others).lower()}."
            ) from None
        return Identity(
            version=openvino.get_version().partition("-")[0],
            size_bytes=size_on_disk(Path(openvino.__file__).parent),
        )

    def load(self, work: Work) -> OpenVinoSession:
        return self._session(self._compile(work), work)

    def examine(self, work: Work) -> Findings:
        compiled = self._compile(work)
        session = self._session(compiled, work)
        session.bind(work.feed())()
        found, run = session.findings(), self._layers(compiled)
        nodes = outline.read(work.model.path).nodes
        if run is None:
            whole = Placement(partitions=1, device_nodes=len(set(nodes.values())))
            unknown = dict.fromkeys(("operators", "fusions"), _OPAQUE)
            return replace(found, placement=whole, unknown=unknown)
        return replace(
            found,
            operators=layers.operators(run, nodes),
            fusions=layers.fusions(run, nodes),
            placement=layers.placement(run, on_cpu=self.choice.device == "cpu"),
        )

    def profiler(self, work: Work) -> Profiler:
        from accelbench.backends.openvino.profiler import OpenVinoProfiler

        if self.choice.device == "npu":
            raise CannotRunError(_OPAQUE)
        compiled = self._compile(work, PERF_COUNT="YES")
        session = self._session(compiled, work)
        call = session.bind(work.feed())
        return OpenVinoProfiler(compiled, session.request, call, self.choice.device)

    def explain(self, error: Exception) -> str:
        return " ".join(_BOILERPLATE.sub("", str(error)).split()) or type(error).__name__

    def failure(self, error: Exception) -> Reason:
        for pattern, words in _LACKS:
            if found := re.search(pattern, str(error)):
                named = _OPSET.sub(r" (opset \1)", found[1])
                detail = words.format(named, self.explain(error))
                return CannotRunError(f"{self.choice.label} {detail}").reason
        return classify(error, self.explain(error))

    def _chip(self) -> str:
        """Raises unless the device is there: a plug-in loads whether or not it finds one."""
        family, _, number = self._device.partition(".")
        found = self._core.get_property(family, "AVAILABLE_DEVICES")
        if not found or (number and number not in found):
            raise RuntimeError(f"OpenVINO found no {self._device}")
        return str(self._core.get_property(self._device, "FULL_DEVICE_NAME")).strip()

    def _compile(self, work: Work, **more: str) -> Any:
        model = self._core.read_model(_readable(work))
        _fix_shapes(model, work.feed())
        known = self._core.get_property(self._device, "SUPPORTED_PROPERTIES")
        asked = {key: value for key, value in self._asked.items() if known.get(key) == "RW"}
        return self._core.compile_model(model, self._device, asked | more)

    def _session(self, compiled: Any, work: Work) -> OpenVinoSession:
        return OpenVinoSession(
            compiled,
            functools.cache(lambda: outline.read(work.model.path).outputs),
            functools.partial(self._read_back, compiled, work),
            is_one_of_several=self.choice.streams > 1,
        )

    def _read_back(self, compiled: Any, work: Work) -> Findings:
        """A hint is only a wish: a CPU without fp16 keeps its own default, which may be bf16."""
        settings, threads, fallbacks = properties.granted(compiled, self.choice)
        settings["chip"] = self._chip()
        hint, run = settings.get(properties.HINT), self._layers(compiled)
        if run is None:
            is_quantised = "int" in work.precision
            computed_in = None if is_quantised else properties.FLOATS.get(hint or "", "fp16")
        else:
            nodes = outline.read(work.model.path).nodes
            computed_in = layers.computed_in(run, nodes, hint, work.precision)
            if products := layers.products(run, nodes, hint):
                settings["products"] = ", ".join(f"{n} in {own}" for own, n in products.items())
            if work.precision == "int8":
                in_integers = products.get("int8", 0)
                fallbacks += mostly_floats(in_integers, sum(products.values()) - in_integers)
        return Findings(
            settings=settings, computed_in=computed_in, threads=threads, fallbacks=fallbacks
        )

    def _layers(self, compiled: Any) -> list[layers.Layer] | None:
        """None for an NPU, which is given one compiled block."""
        if self.choice.device == "npu":
            return None
        return layers.executed(compiled.get_runtime_model())


def _readable(work: Work) -> Path:
    """It refuses weights that a link leads out of the model's folder, as a hub's cache has them."""
    model, files = Path(work.model.path), list(map(Path, work.model.files))
    if len(files) == 1 or not any(file.is_symlink() for file in files):
        return model
    folder = work.scratch / "without-links"
    for file in files:
        own = folder / file.relative_to(model.parent)
        if not own.exists() or own.stat().st_size != file.stat().st_size:
            own.parent.mkdir(parents=True, exist_ok=True)
            own.unlink(missing_ok=True)
            try:
                own.hardlink_to(file.resolve())
            except OSError:
                shutil.copyfile(file, own)
    return folder / model.name


def _fix_shapes(model: Any, feed: Tensors) -> None:
    """It compiles quicker kernels for sizes that it knows, and an NPU takes no others.

    Not by `reshape`, which rewrites a Reshape that pins the batch, and so runs another model.
    """
    require_inputs(feed, {name for port in model.inputs for name in port.get_names()})
    for port in model.inputs:
        if (name := next((name for name in port.get_names() if name in feed), None)) is None:
            raise CannotRunError(f"there is no value for the input {port.get_any_name()}")
        port.get_node().set_partial_shape(openvino.PartialShape(list(feed[name].shape)))
    model.validate_nodes_and_infer_types()
