"""What ONNX Runtime ran, and where, from its profile of one call."""

from __future__ import annotations

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from accelbench.backends.ort_providers import CPU
from accelbench.measure.precision import mostly_floats
from accelbench.report import Placement

_MOST_NAMED = 200
SUFFIX = "_kernel_time"
SERIAL = re.compile(r"(_[0-9]+)+$")  # Of a compiled partition, whose type is its own name.
_COPIES = ("MemcpyFromHost", "MemcpyToHost")
_NARROW_TYPES = {"fp16": "float16", "bf16": "bfloat16"}
_DOES_THE_WORK = ("Conv", "Gemm", "MatMul")
_PRODUCTS = re.compile("Conv|Gemm|MatMul|Einsum|Attention|LSTM|GRU|RNN")


class Node(NamedTuple):
    name: str
    operator: str
    provider: str
    input_types: frozenset[str]


class Seen(NamedTuple):
    nodes: list[Node]  # In the order that they ran.
    placement: Placement
    fallbacks: list[str]

    @property
    def operators(self) -> dict[str, int]:
        return dict(sorted(Counter(node.operator for node in self.nodes).items()))

    def widened(self, precision: str) -> str | None:
        """A provider that has no kernels for a narrow float casts it, and computes in fp32."""
        heavy = [node for node in self.nodes if any(op in node.operator for op in _DOES_THE_WORK)]
        if precision == "int8":  # So does one that leaves a product between its rounding nodes.
            if self.placement.cpu_operators and all(node.provider == CPU for node in heavy):
                return None  # The device's own products are inside a compiled part.
            types = {name for node in heavy for name in node.input_types}
            return "fp32" if "float" in types and not types & {"int8", "uint8"} else None
        if precision not in _NARROW_TYPES:
            return None
        computing = heavy or [node for node in self.nodes if node.operator != "Cast"]
        types = {name for node in computing for name in node.input_types}
        return "fp32" if "float" in types and _NARROW_TYPES[precision] not in types else None

    def fallbacks_at(self, precision: str) -> list[str]:
        if precision != "int8":
            return self.fallbacks
        products = [node for node in self.nodes if _PRODUCTS.search(node.operator)]
        in_integers = sum(bool(node.input_types & {"int8", "uint8"}) for node in products)
        return self.fallbacks + mostly_floats(in_integers, len(products) - in_integers)


def ask_for(options: Any, folder: Path) -> None:
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")


def read(session: Any, provider: str, behind: Collection[str]) -> Seen:
    profile = Path(session.end_profiling())
    seen = parse(profile.read_bytes(), provider, behind)
    profile.unlink()
    if seen.placement.device_nodes and provider != CPU:
        with suppress(AttributeError):  # Since 1.24. The profile shows a compiled part as one node.
            parts = session.get_provider_graph_assignment_info()
            if on_device := sum(len(p.get_nodes()) for p in parts if p.ep_name != CPU):
                return seen._replace(placement=replace(seen.placement, device_nodes=on_device))
    return seen


def parse(profile: bytes, provider: str, behind: Collection[str] = ()) -> Seen:
    events = json.loads(profile, strict=False)
    once = {
        (event["name"], event["args"].get("node_index")): _node(event)
        for event in events
        if event.get("cat") == "Node" and event["name"].endswith(SUFFIX)
    }
    nodes = list(once.values())
    computing = [node for node in nodes if node.operator not in _COPIES]
    left = [node for node in computing if node.provider == CPU != provider]
    stretches = itertools.groupby(computing, key=lambda node: node.provider == CPU != provider)
    placement = Placement(
        partitions=sum(not is_left for is_left, _ in stretches),
        device_nodes=len(computing) - len(left),
        cpu_operators=dict(sorted(Counter(node.operator for node in left).items())),
        cpu_nodes=[f"{node.name[:200]} ({node.operator})" for node in left[:_MOST_NAMED]],
    )
    handed_on = Counter(node.provider for node in computing if node.provider in behind)
    fallbacks = [f"{count} nodes ran on {name} instead" for name, count in handed_on.items()]
    return Seen(nodes, placement, fallbacks)


def _node(event: dict[str, Any]) -> Node:
    details = event["args"]
    return Node(
        name=event["name"].removesuffix(SUFFIX),
        operator=SERIAL.sub("", details["op_name"]),
        provider=details.get("provider", CPU),
        input_types=frozenset(name for one in details.get("input_type_shape", ()) for name in one),
    )
