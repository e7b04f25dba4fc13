"""The text of the systemd unit, for one installation on one machine."""

from __future__ import annotations

import itertools
import re
import shlex
import string
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

from accelbench.errors import InputError
from accelbench.host.files import read_optional
from accelbench.installer.installation import Installation

NAME = "accelbench.service"
CONFIG = Path("/etc/accelbench/daemon.toml")
HOME = Path("/var/lib/accelbench")
RUNTIME = Path("/run/accelbench")
LOCAL_ENDPOINT = f"ipc://{RUNTIME}/daemon.sock"
# The owners of GPUs and NPUs, of serial, USB and I2C meters, and of Ascend's devices.
DEVICE_GROUPS = ("video", "render", "dialout", "plugdev", "i2c", "HwHiAiUser")
WITHOUT_SECCOMP = "No seccomp filters: this kernel would slow filtered processes down (SSBD)."


def shipped(name: str) -> str:
    return resources.files("accelbench.systemd").joinpath(name).read_text()


def render(
    installation: Installation, endpoints: Sequence[str], groups: Iterable[str], *, seccomp: bool
) -> str:
    """`endpoints` are those beside the local socket."""
    words = [str(installation.python), "-m", "accelbench", "serve", "--config", str(CONFIG)]
    for endpoint in (LOCAL_ENDPOINT, *endpoints):
        words += ["--listen", endpoint]
    command = " ".join(map(_quote, words))
    return string.Template(shipped(NAME)).substitute(
        # Doubling a `$` would not do: systemd undoes that in arguments, and not in the path.
        command=f":{command}" if "$" in command else command,
        mounts=" ".join(_quote(str(folder)) for folder in installation.folders),
        groups=" ".join(groups),
        protect_home="read-only" if installation.in_a_home else "yes",
        seccomp=shipped("seccomp.conf").strip() if seccomp else f"# {WITHOUT_SECCOMP}",
    )


def endpoints_in(text: str) -> list[str]:
    """Those that `render` was given."""
    commands = re.findall(r"^ExecStart=(.*)$", text.replace("\\\n", " "), re.MULTILINE)
    try:
        words = shlex.split(" ".join(commands).replace("%%", "%"))
    except ValueError:
        raise InputError(
            f"The ExecStart line of the installed {NAME} has an open quote. "
            "Give --listen to replace it."
        ) from None
    listed = (value for flag, value in itertools.pairwise(words) if flag == "--listen")
    return [endpoint for endpoint in listed if endpoint != LOCAL_ENDPOINT]


def seccomp_is_free(root: Path) -> bool:
    """Before Linux 5.16, x86 gives a filtered process less speculation, and so less speed."""
    mitigation = root / "sys/devices/system/cpu/vulnerabilities/spec_store_bypass"
    return "seccomp" not in read_optional(mitigation)


def _quote(word: str) -> str:
    if not word.isprintable() or re.search(r"""["'\\]""", word):
        raise InputError(
            f"systemd cannot use {word!r}, which has a quote, a backslash or an unprintable "
            "character. Install accelbench in a folder with a plainer name."
        )
    word = word.replace("%", "%%")
    return f'"{word}"' if " " in word else word
