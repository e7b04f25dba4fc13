"""The shipped runners, built as a user would, and one that misbehaves on request."""

import importlib.util
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from accelbench.backend_findings import Artifact
from accelbench.backends import registry
from accelbench.backends.base import Work
from accelbench.cli.runner_template import runner_template
from accelbench.declaration import Declared
from accelbench.job import BackendChoice

from . import toolchains

FAULTY = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("faulty_runner.py"))])
FEED = {"x": np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 16)}


def write(language, folder):
    CliRunner().invoke(runner_template, [language, str(folder)], catch_exceptions=False)
    return folder


def onnxruntime_release(folder):
    """Laid out as its makers' archives are, with the library of the installed wheel."""
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    (library,) = package.glob("capi/libonnxruntime.so.*")
    (folder / "lib").mkdir(parents=True)
    (folder / "include").symlink_to(toolchains.onnxruntime_headers())
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (folder / "lib" / name).symlink_to(library)
    return folder


def in_c(folder, flags="-O2"):
    """Its command. The release that it is linked to is in `folder / "ort"`."""
    release, warnings = onnxruntime_release(folder / "ort"), "-Wall -Wextra -Werror"
    make = ["make", "-C", write("c", folder), f"ORT={release}", f"CFLAGS={flags} {warnings}"]
    done = subprocess.run(make, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return shlex.quote(str(folder / "runner"))


def in_python38(folder):
    python, wheels = toolchains.python38()
    script = write("python", folder) / "chip.py"
    # Or each start would compile NumPy again.
    env = ("env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPATH={wheels}")
    return shlex.join([*env, str(python), str(script)])


def backend(command, *, precision=None, working_dir=".", **options):
    choice = BackendChoice(
        name="runner",
        device="",
        options={"command": command, **options} if command is not None else {},
        threads=1,
        precision=precision,
        working_dir=str(working_dir),
    )
    return registry.open_backend(choice)


def work(path, feed=FEED, **more):
    return Work(
        model=Artifact(path=str(path), files=[str(path)], sha256="", size_bytes=0),
        precision="fp32",
        feed=lambda: feed,
        scratch=path.parent,
        tell=print,
        outputs=[Declared(name="y", dtype="float32", shape=None)],
        **more,
    )
