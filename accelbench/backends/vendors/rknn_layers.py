"""The table of layers that librknnrt gives after a profiled run."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter

from accelbench.backend_findings import Findings
from accelbench.backends.vendors.base import OPAQUE
from accelbench.measure import precision
from accelbench.report import Placement

# The columns between these and the name differ from release to release.
_ROW = re.compile(r"^ *\d+ +(\w+) +(\w+) +(CPU|NPU|GPU) .*?(\S+) *$", re.MULTILINE)
_ENDS = ("InputOperator", "OutputOperator")
_PRODUCT = re.compile("conv|matmul|gemm", re.IGNORECASE)
_PRECISIONS = {
    "FLOAT": "fp32",
    "FLOAT32": "fp32",
    "FLOAT16": "fp16",
    "BFLOAT16": "bf16",
    "INT8": "int8",
    "UINT8": "int8",
    "INT4": "int4",
}
_MOST_NODES = 200


def findings(table: str) -> Findings:
    """Precision is that of the products: a float model compares and masks in INT8 too."""
    rows = [row for row in _ROW.findall(table) if row[0] not in _ENDS]
    if not rows:
        return Findings(unknown=OPAQUE)
    on_npu = [target == "NPU" for _, _, target, _ in rows]
    elsewhere = [(kind, name) for kind, _, target, name in rows if target != "NPU"]
    products = [_PRECISIONS.get(dtype, "") for kind, dtype, *_ in rows if _PRODUCT.search(kind)]
    is_told = bool(products) and all(products)
    in_integers = products.count("int8")
    return Findings(
        computed_in=functools.reduce(precision.narrowest, products) if is_told else None,
        operators=dict(Counter(kind for kind, *_ in rows)),
        placement=Placement(
            partitions=sum(is_npu for is_npu, _ in itertools.groupby(on_npu)),
            device_nodes=sum(on_npu),
            cpu_operators=dict(Counter(kind for kind, _ in elsewhere)),
            cpu_nodes=[f"{name} ({kind})" for kind, name in elsewhere[:_MOST_NODES]],
        ),
        fallbacks=precision.mostly_floats(in_integers, len(products) - in_integers) * is_told,
        unknown={"fusions": "the runtime does not say which nodes a layer came from"},
    )
