"""What is frozen of the official models. Run by itself, it builds some and compares.

It needs only numpy and msgspec, so that it can run on any interpreter: see .ci/try-hashes.
"""

import functools
import hashlib
import platform
import sys

import numpy as np

from accelbench.zoo import assemble, catalogue, probes, weights
from accelbench.zoo.digests import Tally, joint_hash

# Written out, so that regenerating the catalogue cannot change a released model unnoticed.
HASHES = {
    "resnet50": "508daf540473b040a58c47a78d9eb37db6335767558d4b917f842b268904160b",
    "resnet50 (published)": "fa6142afb975662595e16f891d0f948c5fe0885d184f6832bbdccdc90aaf9a10",
    "mobilenetv2": "a14010a05183ed47075ec711b3ebcfdff6a1f05c7947df6e3b86b34190692387",
    "vit": "071b5c52121e56c839874385dd59722d90538c08c87b39a2f2136d48b2e8b282",
    "vit (published)": "d7a4335be05284a2e9d8a44be56b419067b0ef079d356e8a338c5229810fc157",
    "table-transformer": "7d1d93657303871d649b2e0c0da39e2898a4a1e9930b7cfcc4250ba4adc8336c",
    "distilbert": "fec35ea77579b427b2c54359d4fd7733ce8dcf6a7115ea87bcaf95dadd89f1a5",
    "distilbert (published)": "b5be74fd6bb697367715683583d57b20f999ca4f9b19fe015e2283235ae4e186",
    "gte": "1c782232892bd8debe2d7d87401aa6a85fd3a7466b999184c053056980b5d03d",
    "segformer": "41cb87905adebf03e1eafb09cdb90e52d0f779ebc23d8cb6b5a8d3344cdc6c5b",
    "depth-anything": "e81d8e6a19a5fbc1a0a2ca26e8ee869be81b1f1d9dcd5d061d156961f56cf841",
    "bert": "4d7f1f132e15164001de7607f29b92a0dd0c1330dccb8a1ed68e7b74a8bbd724",
    "bert (published)": "fe4c926116858af788bad72c4286d6f7872d6689edeab23d69ebccc0807b2321",
    "clipseg": "da5cfa90e843dfaf4d8a159077393f9e9bcff7b5fb7fb57ddce2c91fcea69d39",
    "clip": "39e174b660ea7e88710f9c92fc06059d40af3eb981b1581f4af6205bd00fddb9",
    "qwen3-0.6b": "8136985bcac77517a3e7b8deb94d17a2c590e2c1cc52e3b3dd4c66b8a017446f",
    "gemma3-1b-it": "661cfbf83b4e7aeefa33dc8424c3ba878300aef97505f5d1d0d692a142901d1c",
    "qwen2.5-vl-decoder": "d303fa0799d26cbff7a22a0a3d552e29c7529d1c7dc790f8bdb625b9c2037826",
    "whisper": "07b1c000b9ff4cf626f620fed2c714f3bfdcd8527169617df267dc55e5b6e6ea",
    "whisper (published)": "c101fd91779518eb69977833830822e37f411b03f6e0af7fcf8f2d262a2efd0f",
}

# The shipped sample outputs are right for these inputs and no others.
INPUT_DIGESTS = {
    "resnet50": "e016943115e3fccc",
    "mobilenetv2": "9639070be1f06c1c",
    "vit": "f7370b7b349db8af",
    "table-transformer": "9698cfadbc055c57",
    "distilbert": "db4bc751eca67d89",
    "gte": "3aa50750ac251491",
    "segformer": "5178a0ce540acdc9",
    "depth-anything": "d86e60d2c066144e",
    "bert": "cc773b41ee3d7a91",
    "clipseg": "66b9ab297c583088",
    "clip": "ff6728108f10ae9b",
    "qwen3-0.6b": "c5fec0db72be73c1",
    "gemma3-1b-it": "4b71dcb9a2bcd465",
    "qwen2.5-vl-decoder": "c7692f2a4b8b0ec6",
    "whisper": "ddfd1df981581890",
}


def input_digest(entry):
    content = b"".join(x.tobytes() for item in probes.input_items(entry) for x in item.values())
    return hashlib.sha256(content).hexdigest()[:16]


def seeded_hash(entry):
    values = functools.partial(weights.chunks, entry.name)
    contents = assemble.assemble(*assemble.shipped(entry.name), values, entry.data_file)
    return joint_hash([Tally("", 0, lambda *_: None).digest(pieces) for pieces in contents])


if __name__ == "__main__":
    entries = [catalogue.find(name) for name in sys.argv[1:]] or catalogue.entries()
    for entry in entries:
        assert seeded_hash(entry) == HASHES[entry.name], entry.name
        assert input_digest(entry) == INPUT_DIGESTS[entry.name], entry.name
    where = f"{platform.machine()}, Python {platform.python_version()}, numpy {np.__version__}"
    print(f"The hashes and inputs of {len(entries)} models repeat on {where}.")
