"""Tell what a file is from its first bytes, when it is not the ONNX model it was taken for."""

from __future__ import annotations

import re
from collections.abc import Sequence

HEAD_BYTES = 4096

_TEXT_START = rb"(?i)(\xef\xbb\xbf)?\s*"
_FROM_TENSORFLOW = "Convert it: python -m tf2onnx.convert"
_FROM_HUB = "Export the model to ONNX, for example with optimum-cli export onnx"
_ITS_SOURCE = "Give the .onnx file that it was made from"
# What a failed download or checkout leaves in place of any file.
_PLACEHOLDERS = (
    (rb"version https://git-lfs", "a Git LFS pointer. Run: git lfs pull"),
    (rb"(\.\./)*\.git/annex/|/annex/objects/", "a git-annex pointer. Run: git annex get"),
    (
        _TEXT_START + rb"<(!doctype|html|head|body|script)\b",
        "a web page (HTML). Download the file itself, not its page",
    ),
)
_FORMATS = (
    *_PLACEHOLDERS,
    (rb"\Z", "empty. Copy or download it again"),
    (rb"\0{64}", "zeros at its start, as an unfinished copy is. Copy or download it again"),
    (rb"....TFL3", f"a TensorFlow Lite (TFLite) model. {_FROM_TENSORFLOW} --tflite FILE"),
    (rb"....ORTM", f"in ONNX Runtime's own .ort format. {_ITS_SOURCE}"),
    (rb"....ET\d\d", "an ExecuTorch program. Export the model with torch.onnx.export"),
    (rb"GGUF|lmgg|tjgg", f"a GGUF or GGML file, for llama.cpp. {_FROM_HUB}"),
    (rb'....\0{4}\{\s*"', f"a safetensors file, which has weights and no graph. {_FROM_HUB}"),
    (rb"\x89HDF\r\n", "an HDF5 file, as Keras saves. Convert it with tf2onnx"),
    (rb"\x93NUMPY", "a NumPy array. Give the model's .onnx file; data goes to --inputs"),
    (rb"ftrt|ptrt", f"a TensorRT engine. {_ITS_SOURCE}"),
    (rb"RKNN", f"compiled for a Rockchip NPU (RKNN). {_ITS_SOURCE}"),
    (rb"\x01HEF", f"compiled for a Hailo NPU (HEF). {_ITS_SOURCE}"),
    (rb"7767517\s", f"an ncnn model. {_ITS_SOURCE}"),
    (rb"\x7fELF", "a program or a shared library. Give the model's .onnx file"),
    (rb"\x89PNG|\xff\xd8\xff", "an image. Give the model's .onnx file"),
    (
        rb"PK\x03\x04.{26,200}(data\.pkl|/code/|constants\.pkl)",
        "a PyTorch checkpoint. Export the model with torch.onnx.export",
    ),
    (rb"PK\x03\x04.{26}metadata\.json", "a Keras model. Export it with model.export, as ONNX"),
    (rb"PK\x03\x04", "a zip archive or a PyTorch checkpoint. Unpack it, or export it to ONNX"),
    (
        rb"\x1f\x8b|\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar",
        "a compressed or packed archive. Unpack it",
    ),
    (
        rb"\x80[\x02-\x05]",
        "a Python pickle. Export the model to ONNX, with torch.onnx.export or skl2onnx",
    ),
    (
        rb"\x08\x01\x12.{0,600}(\x22\x05serve|tensorflow|StatefulPartitionedCall)",
        f"a TensorFlow SavedModel. {_FROM_TENSORFLOW} --saved-model FOLDER",
    ),
    (
        rb"\x0a.{1,5}\x0a.{1,300}\x12.(Placeholder|Const|NoOp|VariableV2|VarHandleOp)",
        f"a TensorFlow graph. {_FROM_TENSORFLOW} --graphdef FILE",
    ),
    (
        rb"(\x08[\x80-\xff]{0,4}[\x00-\x7f])+\x10[\x01-\x1a][\x22\x2a\x32\x3a\x42\x4a\x52]",
        "one tensor (a TensorProto), such as a test input. Give the model's .onnx file",
    ),
    (_TEXT_START + rb"(<\?xml[^>]*>\s*)?<net\b", f"an OpenVINO model. {_ITS_SOURCE}"),
    (_TEXT_START + rb"<\?xml", "XML, such as a web page or a server's error. Download it again"),
    (
        _TEXT_START + rb'(ir_version:|<\s*ir_version|\{\s*"ir_?version")',
        "a model written out as text. Save it in binary, with onnx.save",
    ),
    (
        _TEXT_START + rb'(\{\s*["}]|\[\s*[\[{"])',
        "JSON, such as a config or a server's error. Give the model's .onnx file",
    ),
    (rb"[\t\r\n -~]+\Z", "plain text, such as a server's error. Read it, and download it again"),
)


def placeholder(head: bytes) -> str | None:
    return _first(_PLACEHOLDERS, head)


def identify(head: bytes) -> str | None:
    """What the file is, a full stop, and the remedy."""
    return _first(_FORMATS, head)


def _first(kinds: Sequence[tuple[bytes, str]], head: bytes) -> str | None:
    return next((words for start, words in kinds if re.match(start, head, re.DOTALL)), None)
