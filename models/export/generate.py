"""Write everything that is shipped of an official model, except its reference values."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace
from numpy.typing import NDArray

from accelbench.backends import ort
from accelbench.measure.check import worst_deviation
from accelbench.measure.feeds import ITEM_COUNT, Tensors, stack
from accelbench.zoo import build, probes, weights
from accelbench.zoo.assemble import assemble
from accelbench.zoo.catalogue import Facts, Published
from accelbench.zoo.condense import condense
from accelbench.zoo.digests import Tally
from accelbench.zoo.published import Reader

from . import pretrained
from .clean import Origin, clean
from .facts import describe
from .recipe import make_recipe
from .spec import Spec
from .trace import build_module, load_weights, run_module, trace

_PROTOBUF_LIMIT = 2**31


def generate(spec: Spec, folder: Path) -> Facts:
    """`folder` is laid out as `models/` is."""
    module = build_module(spec)
    model, origins = clean(spec, trace(spec, module))
    weightless, recipe = model.SerializeToString(), make_recipe(spec, module, origins)
    is_large = len(weightless) + sum(weight.size_bytes for weight in recipe) >= _PROTOBUF_LIMIT
    data_file = f"{spec.name}.onnx.data" if is_large else None
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("model.onnx", data_file) if name]
        silent = Tally("", 0, lambda *_: None)
        seeded = functools.partial(weights.chunks, spec.name)
        build.write(paths, assemble(weightless, recipe, seeded, data_file), silent)
        facts = describe(spec, paths[0], recipe, data_file)
        outputs = _outputs(facts, paths[0])
        load_weights(module, _parameters(paths[0], origins))
        print(f"{spec.name}: {facts.sha256}, {_compare(spec, facts, module, outputs)}", flush=True)
        _save_outputs(folder / probes.outputs_file(spec.name, "seeded"), outputs)
        if spec.checkpoint:
            module, file = pretrained.load(module, spec.checkpoint)
            sources = pretrained.sources(module, file, origins)
            contents = assemble(weightless, recipe, Reader(file, sources).chunks, data_file)
            sha256 = build.write(paths, contents, silent)
            facts = replace(facts, published=Published(checkpoint=spec.checkpoint, sha256=sha256))
            outputs = _outputs(facts, paths[0])
            print(f"  published: {sha256}, {_compare(spec, facts, module, outputs)}", flush=True)
            _save_outputs(folder / probes.outputs_file(spec.name, "published"), outputs)
            (folder / f"data/{spec.name}.published.json").write_bytes(_one_a_line(sources))
    (folder / f"data/{spec.name}.graph.pb").write_bytes(weightless)
    (folder / f"data/{spec.name}.recipe.json").write_bytes(_one_a_line(recipe))
    return facts


def _outputs(facts: Facts, path: Path) -> list[Tensors]:
    run = ort.load_reference(path, threads=1)  # So the order of sums does not vary with the cores.
    return [run(item) for item in probes.input_items(facts)]


def _parameters(path: Path, origins: dict[str, Origin]) -> Iterator[tuple[str, NDArray[Any]]]:
    """The file's weights as the module holds them. Gigabytes of them stay mapped."""
    for tensor in onnx.load(path, load_external_data=False).graph.initializer:
        if (origin := origins.get(tensor.name)) is None:
            continue
        values: NDArray[Any]
        if place := {entry.key: entry.value for entry in tensor.external_data}:
            file, offset = path.with_name(place["location"]), int(place["offset"])
            values = np.memmap(file, np.float32, "c", offset, tuple(tensor.dims))
        else:
            values = onnx.numpy_helper.to_array(tensor).copy()
        values = values - np.float32(origin.offset) if origin.offset else values
        yield tensor.name, values.T if origin.transposed else values


def _compare(spec: Spec, facts: Facts, module: Any, outputs: Sequence[Tensors]) -> str:
    """Every value of the outputs must pass as FP32 against the module's."""
    order = list(range(ITEM_COUNT))
    feed = stack(probes.input_items(facts), order, dict.fromkeys(facts.probes, 0))
    expected = run_module(spec, module, feed)
    actual = stack(outputs, order, dict.fromkeys(facts.outputs, 0))
    deviation = worst_deviation([expected], [actual], [order], "fp32")
    if not deviation.passed:
        raise ValueError(f"{facts.name} does not compute what torch does: {deviation}")
    difference = max(float(np.abs(expected[name] - actual[name]).max()) for name in expected)
    return f"at most {difference:.1e} from torch ({deviation.used:.2g} of the tolerance)"


def _save_outputs(path: Path, outputs: Sequence[Tensors]) -> None:
    items = [condense(item) for item in outputs]
    stacked: dict[str, Any] = {name: np.stack([item[name] for item in items]) for name in items[0]}
    np.savez(path, **stacked)


def _one_a_line(records: Sequence[Any] | dict[str, Any]) -> bytes:
    encode = msgspec.json.encode
    if isinstance(records, dict):
        lines = (encode(key) + b":" + encode(record) for key, record in records.items())
        return b"{\n" + b",\n".join(lines) + b"\n}\n"
    return b"[\n" + b",\n".join(map(encode, records)) + b"\n]\n"
