"""The official models, in the catalogue's order."""

from __future__ import annotations

from . import language, vision

SPECS = [
    vision.RESNET50,
    vision.MOBILENETV2,
    vision.VIT,
    vision.TABLE_TRANSFORMER,
    language.DISTILBERT,
    language.GTE,
    vision.SEGFORMER,
    vision.DEPTH_ANYTHING,
    language.BERT,
    vision.CLIPSEG,
    vision.CLIP,
    language.QWEN3,
    language.GEMMA3,
    language.QWEN_VL_DECODER,
    language.WHISPER,
]
