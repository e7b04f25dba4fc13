"""Flags that several commands share. Values stay text here; the config's rules check them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from click import option

F = TypeVar("F", bound=Callable[..., int])

as_json = option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
remote = option(
    "--remote", metavar="BOARD", help="A paired board's name, tcp://HOST:PORT or ipc://PATH."
)
weights = option(
    "--weights", metavar="KIND", help="Of official models: seeded, or published.  [seeded]"
)
shape = option("--shape", metavar="NAME=1x3x224x224", multiple=True, help="An input's free sizes.")
backend_option = option(
    "--option", metavar="KEY=VALUE", multiple=True, help="An option of the backend."
)
python = option(
    "--python", metavar="PATH", help="Run the backend in this interpreter; on a daemon, its name."
)
report = option("--report", metavar="FILE", help="Where to save.  [results/<device>_<model>.json]")


def site(command: F) -> F:
    return _all(
        command,
        option(
            "--power-command",
            metavar="CMD",
            help="A shell line that keeps printing one reading in watts per line.",
        ),
        option(
            "--power-scope",
            metavar="SCOPE",
            help="What that meter covers: wall, board (default), module, soc, cpu or accelerator.",
        ),
        option("--meter", metavar="NAME", help="A meter named in the measuring machine's config."),
        option("--no-power", is_flag=True, help="Do not measure power."),
        option("--device-name", metavar="NAME", help="What the report calls this device."),
        option("--config", metavar="FILE", help="A JSON or TOML config; flags override it."),
        remote,
    )


def workload(command: F) -> F:
    return _all(
        command,
        option(
            "--models",
            metavar="A,B",
            multiple=True,
            help="Official models (see `bench list`), a tier, `all`, or paths of .onnx files.",
        ),
        runtime,
        option("--rate", metavar="HZ", help="Pace the calls, as a camera would."),
    )


def runtime(command: F) -> F:
    """How a model is run, and on what inputs."""
    return _all(
        command,
        weights,
        option(
            "--backend",
            metavar="NAME[:DEVICE]",
            multiple=True,
            help="The runtime (see `bench env`), or several as a,b,c.  [onnxruntime:cpu]",
        ),
        backend_option,
        python,
        option(
            "--artifact",
            metavar="FILE",
            multiple=True,
            help="The model as a vendor's tool converted it; one file for each batch.",
        ),
        option(
            "--artifact-notes",
            metavar="FILE",
            multiple=True,
            help="How it was converted, or the log, to disclose.  [<artifact>.notes.txt]",
        ),
        option("--precision", metavar="P", help="fp32, fp16, bf16 or int8.  [the model's own]"),
        option(
            "--strict",
            is_flag=True,
            help="Refuse nodes left on the CPU, any fallback, and another precision.",
        ),
        option("--threads", metavar="N", help="For each stream.  [one per usable core, in all]"),
        option("--streams", metavar="N", help="Calls in flight at once; ranked apart.  [1]"),
        shape,
        option("--inputs", metavar="FILE.npz", help="Your own input values."),
    )


def delivery(command: F) -> F:
    return _all(
        command,
        option("--detach", is_flag=True, help="Queue it on a daemon, and print only the job's id."),
        option("--private", is_flag=True, help="Do not hand it to this machine's daemon."),
        report,
        as_json,
    )


def _all(command: F, *decorators: Callable[[F], F]) -> F:
    for decorate in reversed(decorators):
        command = decorate(command)
    return command
