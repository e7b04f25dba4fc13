"""Finding Chromium, and running it headless, apart from the user's own and from the network."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from accelbench.tools import Tool

_COMMANDS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FLAGS = (
    "--headless",
    # It cannot start as root, in most containers or under the service's unit, and it would hide
    # the renderer's memory. The only page is ours.
    "--no-sandbox",
    "--no-first-run",
    "--no-default-browser-check",
    "--password-store=basic",
    "--use-mock-keychain",
    "--mute-audio",
    # No name resolves, and nothing of its own is fetched or sent.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-pings",
    "--metrics-recording-only",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-crash-reporter",
    "--disable-client-side-phishing-detection",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    "--disable-features=Translate,MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,"
    # These would each keep a process for a toolbar or a tab that nobody sees.
    "SpareRendererForSitePerProcess,PreloadTopChromeWebUI,InitialWebUI,WebUIOmniboxPopup,"
    "WebUIOmniboxAimPopup",
    # As a tab in front, which a busy main thread does not end.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-hang-monitor",
    # So that the page can have the garbage of loading collected, in its worker too.
    "--js-flags=--expose-gc",
    "--enable-blink-features=ForceEagerMeasureMemory",
)
_FOR_WASM = ("--disable-gpu",)
_FOR_WEBGPU = ("--enable-unsafe-webgpu",)
_VULKAN = (
    "--enable-gpu",
    "--enable-features=Vulkan",
    "--use-angle=vulkan",
    "--disable-vulkan-surface",
)
_PREFIX = "chromium-"


def find() -> str | None:
    return next(filter(None, map(shutil.which, _COMMANDS)), None)


def install_command() -> str:
    if sys.platform == "darwin":
        return "brew install --cask google-chrome"
    if shutil.which("dnf"):
        return "sudo dnf install chromium"
    return "sudo pacman -S chromium" if shutil.which("pacman") else "sudo apt install chromium"


class Chromium:
    """All that it writes goes to a folder of its own, in `scratch`."""

    def __init__(self, program: str, url: str, scratch: Path, *, wants_gpu: bool) -> None:
        for left in scratch.glob(f"{_PREFIX}*"):  # By a process that was killed.
            shutil.rmtree(left, ignore_errors=True)
        self._folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=scratch))
        for_device = _FOR_WEBGPU + _VULKAN * _has_gpu_node() if wants_gpu else _FOR_WASM
        command = [program, *_FLAGS, *for_device, f"--user-data-dir={self._folder}/profile", url]
        homes = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(self._folder))
        # Relative, because it puts a socket there, whose path must be short.
        self.tool = Tool(command, self._folder / "log", homes | {"TMPDIR": "."})

    def end(self) -> None:
        self.tool.end()
        shutil.rmtree(self._folder, ignore_errors=True)


def _has_gpu_node() -> bool:
    """Headless on Linux, it reaches a GPU through Vulkan alone."""
    nodes = (*Path("/dev/dri").glob("renderD*"), *Path("/dev").glob("nvidia0"))
    return any(os.access(node, os.R_OK | os.W_OK) for node in (*nodes, Path("/dev/mali0")))
