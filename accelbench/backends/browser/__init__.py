"""onnxruntime-web, in a browser (docs/runtimes.md)."""

from accelbench.backends.kind import Device, Kind, Option

ADDRESS_SPACE = 2**32
_SWITCH = ("0", "1")
_READS = ("fp16", "int8")

KIND = Kind(
    devices={
        "wasm": Device(
            options={"proxy": Option("1", _SWITCH)},
            reads=_READS,
            addresses_bytes=ADDRESS_SPACE,
            setup="browser",
            run_on_hardware=True,
        ),
        "webgpu": Device(
            hardware="gpu", options={"proxy": Option("0", _SWITCH)}, reads=_READS, setup="browser"
        ),
    },
    options={
        "threads": Option(words=("auto",), numbers=range(1, 1025)),
        # Whoever opens the page supplies the figures, and holds the machine until then.
        "open": Option("headless", ("headless", "manual"), owner_only=True),
    },
    has_streams=False,
)
