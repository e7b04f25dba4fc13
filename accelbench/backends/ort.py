"""ONNX Runtime, with any provider. Unoptimised, its CPU one is the reference for users' models."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from accelbench.backend_findings import Findings, Identity
from accelbench.backends import ort_builds, ort_profile, ort_providers
from accelbench.backends.base import Backend, CannotRunError, Profiler, Work, classify, size_on_disk
from accelbench.backends.ort_providers import CPU, CUDA, PROVIDERS
from accelbench.backends.ort_session import OrtSession, plain_caller
from accelbench.backends.registry import install_hint
from accelbench.errors import InputError, one_line
from accelbench.job import BackendChoice
from accelbench.measure.feeds import Tensors
from accelbench.report import Reason
from accelbench.terminal_codes import without_escapes

# Read at import; without it the runtime uploads usage data, on Linux too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_LEVELS = {
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "off": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
}
_ONLY_FATAL_LOGS = 4  # Errors arrive as exceptions, and a warning per call would be timed.
# The C++ file and signature that raised an error are longer than the error, and mislead the search.
_BOILERPLATE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |Error in execution: |Non-zero status code returned |Name:'' "
    r"|Status Message: "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^(]{0,200}\([^)]*\)(?: const)?(?: \[with .*?\])? )?"
)
_LOGGED = re.compile(r"\[([EW]):onnxruntime[^\]]*\] (.*)")
# y = Relu(x), serialised, since another interpreter may lack the onnx package.
_TINY_MODEL = (
    b'\x08\x08:;\n\x0c\n\x01x\x12\x01y"\x04Relu\x12\x01gZ\x13\n\x01x\x12\x0e\n\x0c\x08\x01\x12\x08'
    b"\n\x02\x08\x01\n\x02\x08\x04b\x13\n\x01y\x12\x0e\n\x0c\x08\x01\x12\x08\n\x02\x08\x01\n\x02"
    b"\x08\x04B\x04\n\x00\x10\r"
)


class OnnxRuntime(Backend):
    kind = ort_providers.KIND

    def __init__(self, choice: BackendChoice) -> None:
        super().__init__(choice)
        self._provider, self._plan = PROVIDERS[choice.device], ort_providers.arrange(choice)
        self._on_cpu = self._provider.name == CPU
        self._plugin: Any = None
        os.environ.update(self._plan.environment)
        if self._provider.plugin and importlib.util.find_spec(self._provider.plugin):
            self._plugin = importlib.import_module(self._provider.plugin)

    def identify(self) -> Identity:
        if not self._on_cpu:
            self._require_provider()
        modules = (onnxruntime, *filter(None, [self._plugin]))
        return Identity(
            version=version(),
            size_bytes=size_on_disk(*(Path(module.__file__).parent for module in modules)),
            hardware=self._plan.hardware,
        )

    def load(self, work: Work) -> OrtSession:
        return self._wrapped(self._open(work.model.path, _options(self.choice), work), work)

    def profiler(self, work: Work) -> Profiler:
        from accelbench.backends.ort_profiler import OrtProfiler

        options = _options(self.choice)
        ort_profile.ask_for(options, work.scratch)
        session = self._open(work.model.path, options, work)
        return OrtProfiler(session, self._wrapped(session, work), work.feed(), self._provider.name)

    def examine(self, work: Work) -> Findings:
        """Read from the profile of one call: saving the optimised graph would copy every weight."""
        options = _options(self.choice)
        ort_profile.ask_for(options, work.scratch)
        session = self._open(work.model.path, options, work)
        plain_caller(session)(work.feed())
        seen = ort_profile.read(session, self._provider.name, self._plan.behind)
        planned = self._findings(work)
        return replace(
            planned,
            computed_in=planned.computed_in or seen.widened(work.precision),
            operators=seen.operators,
            placement=seen.placement,
            fallbacks=[*planned.fallbacks, *seen.fallbacks_at(work.precision)],
            unknown={"fusions": "it tells only the operators that result; see `replaced`"},
        )

    def explain(self, error: Exception) -> str:
        return message(error)

    def _wrapped(self, session: Any, work: Work) -> OrtSession:
        # Streams would share one session's pool of threads, and so not have their own number.
        hardware = self._plan.hardware or self._provider.device.hardware
        shares = self.choice.threads == 1 if self._on_cpu else hardware.startswith("cuda")
        return OrtSession(session, self._findings(work), on_cpu=self._on_cpu, shares=shares)

    def _findings(self, work: Work) -> Findings:
        own = {key: self.choice.options[key] for key in ort_providers.SESSION_OPTIONS}
        return Findings(
            settings={
                "provider": self._provider.name,
                **own,
                **self._plan.options,
                **self._plan.environment,
            },
            computed_in=self._plan.computed_in_for(work.precision),
            fallbacks=self._plan.fallbacks,
        )

    def _open(self, model: str | bytes, options: Any, work: Work | None = None) -> Any:
        name, own = self._provider.name, dict(self._plan.options)
        if work and self.choice.device == "tensorrt":  # An engine takes minutes to build.
            cache = work.scratch / "engines"
            own = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache)} | own
        providers: list[tuple[str, dict[str, str]]] | None = None
        if self._plugin:
            options.add_provider_for_devices(self._plugin_devices(), own)
        else:
            providers = [(name, own), *self._plan.behind.items()]
        if CUDA in (name, *self._plan.behind) and hasattr(onnxruntime, "preload_dlls"):
            with redirect_stdout(StringIO()):
                onnxruntime.preload_dlls()  # From NVIDIA's wheels, where those are installed.
        session = _open(model, options, providers)
        if name not in session.get_providers():
            raise CannotRunError(f"{name} did not load, and the CPU would have run the model")
        return session

    def _plugin_devices(self) -> list[Any]:
        def devices() -> list[Any]:
            found = onnxruntime.get_ep_devices()
            return [device for device in found if device.ep_name == self._provider.name]

        if not devices():
            library = self._plugin.get_library_path()
            onnxruntime.register_execution_provider_library(self._provider.name, library)
        if not devices():
            raise CannotRunError(f"{self._provider.name} found no device")
        return devices()[:1]

    def _require_provider(self) -> None:
        """Being listed as available proves nothing: a GPU build lists CUDA on any machine."""
        label, name, setup = self.choice.label, self._provider.name, self._provider.device.setup
        if not self._plugin and name not in onnxruntime.get_available_providers():
            remedy = install_hint(self.choice) if setup else "Give --python a build that has it."
            raise InputError(
                f"{label} is not installed: ONNX Runtime {version()} in {sys.executable} has no "
                f"{name}. {ort_builds.clash() or remedy}"
            )
        failure = None
        with _runtime_log() as logged:
            try:
                self._open(_TINY_MODEL, _options(self.choice))
            except Exception as error:
                failure = error
        if failure:
            cause = logged[0] if logged and isinstance(failure, CannotRunError) else str(failure)
            raise InputError(
                f"{label} did not load, so nothing was measured: "
                f"{one_line(message(RuntimeError(cause)), 300).rstrip('.')}. "
                "Check the device, its driver and its libraries, and any --option."
            )


def version() -> str:
    return str(onnxruntime.__version__)


def load_reference(model: Path, threads: int) -> Callable[[Tensors], Tensors]:
    """Unoptimised, and by the plain call, so that it shares no shortcut with what it checks."""
    options = {"optimization": "off", "spinning": "0"}
    choice = BackendChoice(name="onnxruntime", device="cpu", options=options, threads=threads)
    return plain_caller(_open(str(model), _options(choice), [(CPU, {})]))


def message(error: Exception) -> str:
    return " ".join(_BOILERPLATE.sub("", str(error)).split()) or type(error).__name__


def failure(error: Exception) -> Reason:
    return classify(error, message(error))


def _options(choice: BackendChoice) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_LOGS
    options.graph_optimization_level = _LEVELS[choice.options["optimization"]]
    options.intra_op_num_threads = choice.threads or 1
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", choice.options["spinning"])
    return options


def _open(
    model: str | bytes, options: Any, providers: list[tuple[str, dict[str, str]]] | None
) -> Any:
    session = onnxruntime.InferenceSession(
        model, options, providers=providers, enable_fallback=False
    )
    session.disable_fallback()
    return session


@contextmanager
def _runtime_log() -> Iterator[list[str]]:
    """Afterwards, what its native code logged, errors first: all it says of a failed provider."""
    lines: list[str] = []
    with tempfile.TemporaryFile() as file:
        stderr = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            yield lines
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        file.seek(0)
        text = without_escapes(file.read().decode(errors="replace"))
    lines += [said for _, said in sorted(_LOGGED.findall(text), key=lambda found: found[0])]
