"""From what a page says of itself to the threads that it is given, and to what is disclosed."""

from __future__ import annotations

import re

from accelbench.backend_findings import ELSEWHERE, Findings
from accelbench.backends.browser import peer
from accelbench.backends.browser.wire import Adapter, Facts, Loaded
from accelbench.errors import one_line
from accelbench.job import BackendChoice
from accelbench.report import Browser

_SHARE_OF_CORES, _MOST_AUTO_THREADS = 0.6, 16
_SOFTWARE = re.compile(r"swiftshader|llvmpipe|lavapipe|software|basic render", re.IGNORECASE)


def threads_asked(choice: BackendChoice) -> str:
    """The option is this backend's alone, and so outranks `--threads`."""
    return choice.options.get("threads", str(choice.threads) if choice.threads_given else "auto")


def threads_for(choice: BackendChoice, facts: Facts) -> int:
    if _why_one_thread(facts):
        return 1
    if (asked := threads_asked(choice)) != "auto":
        return int(asked)
    return min(max(int(_SHARE_OF_CORES * facts.cores), 1), _MOST_AUTO_THREADS)


def findings(choice: BackendChoice, facts: Facts, loaded: Loaded, holder: str | None) -> Findings:
    is_ours = choice.options["open"] == "headless"
    is_here = is_ours or peer.is_local_browser(holder, facts.user_agent)
    proxy = choice.options["proxy"] == "1" and loaded.worker_failure is None
    adapter = (loaded.adapter or facts.adapter) if choice.device == "webgpu" else None
    on_gpu = adapter is not None and not _is_software(adapter)
    settings = {
        "provider": choice.device,
        "threads": threads_asked(choice),
        "proxy": str(int(proxy)),
    }
    if not is_ours:
        settings["connection_held_by"] = one_line(holder or "a program that cannot be seen", 60)
    no_adapter = dict.fromkeys(("gpu_adapter", "software_adapter"), "wasm uses no GPU")
    return Findings(
        settings=settings,
        hardware=("gpu" if on_gpu else "cpu") if is_here else ELSEWHERE,
        threads=loaded.threads,
        fallbacks=_fallbacks(choice, facts, loaded, adapter),
        browser=Browser(
            user_agent=one_line(facts.user_agent),
            cores=facts.cores,
            isolated=facts.isolated,
            timer_resolution_us=round(facts.timer_step_ms * 1000, 1),
            proxy=proxy,
            on_this_machine=is_here,
            gpu_adapter=_name(adapter) if adapter else None,
            software_adapter=not on_gpu if adapter else None,
            null_reasons={} if adapter else no_adapter,
        ),
        unknown={} if is_ours else {"memory": "the browser was opened by hand"},
    )


def _fallbacks(
    choice: BackendChoice, facts: Facts, loaded: Loaded, adapter: Adapter | None
) -> list[str]:
    said = []
    if loaded.worker_failure is not None:
        cause = one_line(loaded.worker_failure, 200)
        said.append(f"the worker gave way to the main thread ({cause})")
    if (asked := threads_asked(choice)) not in ("auto", str(loaded.threads)):
        why = _why_one_thread(facts) or "the browser has no WebAssembly threads"
        said.append(f"{asked} threads gave way to {loaded.threads} ({why})")
    if adapter and _is_software(adapter):
        said.append(f"the GPU gave way to a software adapter on the CPU ({_name(adapter)})")
    return said


def _why_one_thread(facts: Facts) -> str | None:
    if not facts.isolated:
        return "the page is not cross-origin isolated"
    return None if facts.has_workers else "the page cannot start workers"


def _name(adapter: Adapter) -> str:
    return one_line(" ".join(adapter.words), 200) or "unnamed"


def _is_software(adapter: Adapter) -> bool:
    return adapter.is_fallback or bool(_SOFTWARE.search(_name(adapter)))
