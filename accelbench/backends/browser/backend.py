"""onnxruntime-web, on WebAssembly or WebGPU. The page times its own loop."""

from __future__ import annotations

import json
import re
from pathlib import Path

from msgspec.structs import replace

from accelbench.backend_findings import Findings, Identity
from accelbench.backends import ort_profile
from accelbench.backends.base import Backend, CannotRunError, Work, require_inputs, size_on_disk
from accelbench.backends.browser import ADDRESS_SPACE, KIND, chromium, describe, opening, wire
from accelbench.backends.browser.page import Page, PageError
from accelbench.backends.browser.session import PageSession
from accelbench.backends.ort_providers import CPU
from accelbench.errors import InputError, one_line
from accelbench.graph import narrow
from accelbench.report import Reason
from accelbench.toolchains import places

# For each device: the runtime's name for it, the module to import, and what that loads.
_BUILDS = {
    "wasm": (CPU, "ort.wasm.min.mjs", "ort-wasm-simd-threaded"),
    "webgpu": ("WebGpuExecutionProvider", "ort.webgpu.min.mjs", "ort-wasm-simd-threaded.asyncify"),
}
_GB = 2**30
_CLOCK_EXCHANGES = 8
_BOILERPLATE = re.compile(
    r"Can't create a session\. |failed to call OrtRun\(\)\. |ERROR_CODE: \d+, ERROR_MESSAGE: "
    r"|Non-zero status code returned |Name:'' |Status Message: "
    r"|\S+\.(?:cc|cpp|h):\d+ (?:[^(]{0,200}\([^)]*\)(?: const)?(?: \[.*?\])? )?"
)
_NOT_IMPLEMENTED = "ERROR_CODE: 9,"
_TOO_LARGE = re.compile(r"allocation failed|Integer overflow|size overflow|Invalid typed array len")
_UNKNOWN_TYPE = re.compile(r"unsupported data type: (\d+)")


class Browser(Backend):
    kind = KIND

    def identify(self) -> Identity:
        files = self._runtime_files()
        if self.choice.options["open"] == "headless":
            self._chromium()
        record = json.loads((places.folder("browser") / places.FINISHED).read_bytes())
        return Identity(version=record["version"], size_bytes=size_on_disk(*files))

    def load(self, work: Work) -> PageSession:
        return self._load(work, profiles=False)

    def examine(self, work: Work) -> Findings:
        """On the main thread, since the profile is printed to a console, and a worker's is shut."""
        session = self._load(work, profiles=True)
        try:
            session.bind(work.feed())()
            return self._with_profile(session, work)
        finally:
            session.close()

    def explain(self, error: Exception) -> str:
        if found := _UNKNOWN_TYPE.search(str(error)):
            names = {code: name for name, (code, _) in narrow.TYPES.items()}
            return f"unsupported type of input or output: {names.get(int(found[1]), found[1])}"
        return " ".join(_BOILERPLATE.sub("", str(error)).split()) or type(error).__name__

    def failure(self, error: Exception) -> Reason:
        reason = super().failure(error)
        if isinstance(error, PageError):
            if _NOT_IMPLEMENTED in str(error):
                return replace(reason, kind="unsupported")
            if reason.kind == "oom" or _TOO_LARGE.search(str(error)):
                detail = f"it does not fit in the page, which has 4 GB at most: {reason.detail}"
                return Reason(kind="oom", detail=detail)
        return reason

    def _load(self, work: Work, *, profiles: bool) -> PageSession:
        self._require_room(work)
        runtime, on_gpu = self._runtime_files()[0].parent, self.choice.device == "webgpu"
        if self.choice.options["open"] == "manual":
            page = opening.manual(runtime, work)
        else:
            page = opening.headless(self._chromium(), runtime, work, wants_gpu=on_gpu)
        try:
            facts, _ = page.ask("facts", wire.Facts, wants_gpu=on_gpu)
            if on_gpu:
                _require_adapter(facts.adapter, work.precision)
            loaded = self._create(page, facts, work, profiles=profiles)
        except BaseException:
            page.close()
            raise
        found = describe.findings(self.choice, facts, loaded, page.holder)
        return PageSession(page, found, loaded.load_ms)

    def _create(self, page: Page, facts: wire.Facts, work: Work, *, profiles: bool) -> wire.Loaded:
        folder = Path(work.model.path).parent
        loaded, _ = page.ask(
            "load",
            wire.Loaded,
            module=f"/ort/{_BUILDS[self.choice.device][1]}",
            provider=self.choice.device,
            files=[
                {"route": route, "path": file.relative_to(folder).as_posix()}
                for route, file in opening.model_routes(work).items()
            ],
            threads=describe.threads_for(self.choice, facts),
            proxy=self.choice.options["proxy"] == "1" and not profiles,
            profiles=profiles,
        )
        for name, kind in loaded.types.items():
            if kind not in (*wire.NUMERIC, "string"):
                raise CannotRunError(f"onnxruntime-web cannot pass {name}, whose type is {kind}")
        if profiles:
            require_inputs(work.feed(), loaded.types)
        if page.browser and not profiles:  # A dead copy of the file is not the model's memory.
            page.ask("collect", bool)
        for _ in range(_CLOCK_EXCHANGES):
            page.ask("echo", bool)
        return loaded

    def _with_profile(self, session: PageSession, work: Work) -> Findings:
        found = session.findings()
        unknown = found.unknown | {
            "fusions": "it tells only the operators that result; see `replaced`"
        }
        try:
            seen = ort_profile.parse(session.profile(), _BUILDS[self.choice.device][0])
            if not seen.nodes:
                raise ValueError("it has no nodes")
        except (PageError, ValueError, LookupError, TypeError, AttributeError) as error:
            why = f"the runtime's profile could not be read: {one_line(str(error), 200)}"
            return replace(found, unknown=unknown | {"operators": why, "placement": why})
        return replace(
            found,
            computed_in=_computed_in(seen, work.precision),
            operators=seen.operators,
            placement=seen.placement,
            fallbacks=[*found.fallbacks, *seen.fallbacks_at(work.precision)],
            unknown=unknown,
        )

    def _require_room(self, work: Work) -> None:
        """WebGPU keeps the weights outside WebAssembly's memory, but reads each file whole."""
        largest = max(Path(file).stat().st_size for file in work.model.files)
        size = work.model.size_bytes if self.choice.device == "wasm" else largest
        if size >= ADDRESS_SPACE:
            detail = f"it needs {size / _GB:.1f} GB at once, and WebAssembly can address 4 GB"
            raise CannotRunError(detail, "oom")

    def _runtime_files(self) -> list[Path]:
        _, module, stem = _BUILDS[self.choice.device]
        folder = places.folder("browser") / "dist"
        files = [folder / name for name in (module, f"{stem}.mjs", f"{stem}.wasm")]
        if not (places.installed("browser") and all(file.is_file() for file in files)):
            raise InputError("The backend browser is not installed. Run: bench setup browser")
        return files

    def _chromium(self) -> str:
        if program := chromium.find():
            return program
        raise InputError(
            f"{self.choice.label} needs Chromium or Chrome, and neither is on the PATH. "
            f"Run: {chromium.install_command()}"
        )


def _require_adapter(adapter: wire.Adapter | None, precision: str) -> None:
    if adapter is None:
        raise CannotRunError(
            "the browser offers no WebGPU adapter, and wasm is not used instead; "
            "chrome://gpu says why"
        )
    if precision == "fp16" and not adapter.has_fp16:
        raise CannotRunError("the WebGPU adapter lacks shader-f16, and so cannot run fp16")


def _computed_in(seen: ort_profile.Seen, precision: str) -> str | None:
    """With no integer kernel for a quantised node, the runtime turns its inputs back to floats."""
    if precision != "int8":
        return seen.widened(precision)
    heavy = [node for node in seen.nodes if re.search("Conv|Gemm|MatMul", node.operator)]
    types = {name for node in heavy for name in node.input_types}
    return "fp32" if types == {"float"} else None
