"""What the kernels of a `.nb` disclose."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from accelbench.backend_findings import Findings
from accelbench.backends.paddlelite.nb_file import Kernel
from accelbench.measure.precision import narrowest
from accelbench.report import Placement

_TRANSFERS = ("io_copy", "io_copy_once", "layout", "layout_once")
_NODES_LISTED = 200


def findings(kernels: Sequence[Kernel], device: str, asked: str) -> Findings:
    on_cpu = device != "opencl"
    # An OpenCL kernel is filed under fp16 whatever precision it is then built for.
    computed_in = "fp32" if on_cpu else asked
    for kernel in kernels:
        if kernel.target != "opencl":
            computed_in = narrowest(computed_in, kernel.precision)
    return Findings(
        computed_in=computed_in,
        operators=dict(sorted(Counter(kernel.operator for kernel in kernels).items())),
        fusions=dict(Counter(filter(None, map(_fusion, kernels))).most_common()),
        placement=Placement(partitions=1, device_nodes=len(kernels)) if on_cpu else _split(kernels),
    )


def _fusion(kernel: Kernel) -> str | None:
    name, parts = kernel.operator, [kernel.operator]
    if name == "fc":
        parts = ["matmul"]
    elif name.startswith("fusion_"):
        parts = [name.removeprefix("fusion_").removesuffix("_activation")]
    parts += ["bias"] * (kernel.has_bias and (name == "fc" or "conv2d" in name))
    parts += filter(None, [kernel.activation])
    return "+".join(parts) if len(parts) > 1 else None


def _split(kernels: Sequence[Kernel]) -> Placement:
    work = [kernel for kernel in kernels if kernel.operator not in _TRANSFERS]
    left = [kernel for kernel in work if kernel.target != "opencl"]
    stretches = itertools.groupby(kernel.target == "opencl" for kernel in work)
    return Placement(
        partitions=sum(is_on_gpu for is_on_gpu, _ in stretches),
        device_nodes=len(work) - len(left),
        cpu_operators=dict(Counter(kernel.operator for kernel in left)),
        cpu_nodes=[f"{''.join(one.writes[:1])} ({one.operator})" for one in left[:_NODES_LISTED]],
    )
