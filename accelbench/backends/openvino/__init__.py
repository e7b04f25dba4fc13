"""OpenVINO, without ONNX Runtime in between (docs/runtimes.md)."""

from accelbench.backends.kind import Device, Kind, Option

_CPU_OPTIONS = {
    "pinning": Option(None, ("1", "0")),
    "cores": Option(None, ("any", "performance", "efficient")),
}

KIND = Kind(
    devices={
        "cpu": Device(
            options=_CPU_OPTIONS,
            computes=("fp16", "bf16"),
            reads=("int8",),
            setup="openvino",
            run_on_hardware=True,
        ),
        "gpu": Device(
            hardware="gpu",
            options={"device_id": Option(None, numbers=range(64))},
            computes=("fp16",),
            reads=("int8",),
            compiles=True,
            setup="openvino",
        ),
        "npu": Device(
            hardware="npu", computes=("fp16",), reads=("int8",), compiles=True, setup="openvino"
        ),
    },
    options={"precision_hint": Option(None, ("auto",))},
)
