"""The official models that take images."""

from __future__ import annotations

from typing import Any

import transformers

from accelbench.zoo.catalogue import Checkpoint, Probe

from .spec import (
    FAINT,
    LINEAR,
    PLACES,
    RECTIFIED,
    RESIDUAL,
    SHARP,
    Spec,
    Torches,
    causal_mask,
    feed,
    image,
    transformer_gains,
)

RESNET50 = Spec(
    name="resnet50",
    tier="UltraFast",
    domain="vision",
    task="image classification",
    build=lambda: transformers.ResNetForImageClassification(
        transformers.ResNetConfig(num_labels=1000)
    ),
    trainable_parameters=25_557_032,
    inputs=[image(224)],
    outputs={"logits": [1, 1000]},
    gains={
        "*.layer.2.convolution.*": RESIDUAL,
        "*.shortcut.*": LINEAR,
        "classifier.*": LINEAR,
        "*": RECTIFIED,
    },
    checkpoint=Checkpoint(
        repository="microsoft/resnet-50",
        revision="34c2154c194f829b11125337b98c8f5f9965ff19",
        sha256="9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
        size_bytes=102_482_854,
    ),
)

MOBILENETV2 = Spec(
    name="mobilenetv2",
    tier="UltraFast",
    domain="vision",
    task="image classification",
    build=lambda: transformers.MobileNetV2ForImageClassification(
        transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    ),
    trainable_parameters=3_504_872,
    inputs=[image(224)],
    outputs={"logits": [1, 1000]},
    gains={
        # The blocks that change the width have no shortcut.
        "*.conv_stem.reduce_1x1.*": LINEAR,
        **{f"*.layer.{block}.reduce_1x1.*": LINEAR for block in (0, 2, 5, 9, 12, 15)},
        "*.reduce_1x1.*": RESIDUAL,
        "classifier.*": LINEAR,
        "*": RECTIFIED,
    },
)

VIT = Spec(
    name="vit",
    tier="Fast",
    domain="vision",
    task="image classification",
    build=lambda: transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)),
    trainable_parameters=86_567_656,
    inputs=[image(224)],
    outputs={"logits": [1, 1000]},
    gains=transformer_gains("o_proj", "fc2"),
    checkpoint=Checkpoint(
        repository="google/vit-base-patch16-224",
        revision="3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        sha256="1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
        size_bytes=346_293_852,
    ),
)


def _table_transformer() -> Any:
    resnet18 = transformers.ResNetConfig(
        layer_type="basic",
        depths=[2, 2, 2, 2],
        hidden_sizes=[64, 128, 256, 512],
        out_features=["stage4"],
    )
    return transformers.TableTransformerForObjectDetection(
        transformers.TableTransformerConfig(backbone_config=resnet18, num_queries=15, num_labels=2)
    )


TABLE_TRANSFORMER = Spec(
    name="table-transformer",
    tier="Fast",
    domain="vision",
    task="table detection",
    build=_table_transformer,
    trainable_parameters=28_799_431,
    inputs=[image(800)],
    outputs={"logits": [1, 15, 3], "pred_boxes": [1, 15, 4]},
    gains={
        "*.layer.1.convolution.*": RESIDUAL,
        "*.shortcut.*": LINEAR,
        "*.convolution.*": RECTIFIED,
        # The queries start as zeros, so all that the decoder knows of the image comes this way.
        "*.encoder_attn.out_proj.*": LINEAR,
        "*.encoder_attn.q_proj.*": 5,
        "*.query_position_embeddings.*": PLACES,
        "*.encoder.*.q_proj.*": SHARP,
        "*.encoder.*.out_proj.*": FAINT,
        **transformer_gains("out_proj", "fc2"),
    },
)

SEGFORMER = Spec(
    name="segformer",
    tier="Mid",
    domain="vision",
    task="semantic segmentation",
    build=lambda: transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(num_labels=150)
    ),
    trainable_parameters=3_752_694,
    inputs=[image(512)],
    outputs={"logits": [1, 150, 128, 128]},
    gains=transformer_gains("o_proj", "fc2"),
)


def _depth_anything() -> Any:
    dinov2_small = transformers.Dinov2Config(
        image_size=518,
        hidden_size=384,
        num_attention_heads=6,
        out_indices=[3, 6, 9, 12],
        reshape_hidden_states=False,
    )
    module = transformers.DepthAnythingForDepthEstimation(
        transformers.DepthAnythingConfig(backbone_config=dinov2_small)
    )
    # At the size that they were trained for, positions are resized only while being traced.
    embeddings = module.backbone.embeddings
    embeddings.interpolate_pos_encoding = lambda *_: embeddings.position_embeddings
    return module


DEPTH_ANYTHING = Spec(
    name="depth-anything",
    tier="Mid",
    domain="vision",
    task="depth estimation",
    build=_depth_anything,
    trainable_parameters=24_785_089,
    inputs=[image(518)],
    outputs={"predicted_depth": [1, 518, 518]},
    gains={
        "*.position_embeddings": PLACES,
        "*.q_proj.*": SHARP,
        "*.o_proj.*": FAINT,
        **transformer_gains("fc2", "convolution2"),
    },
)

_CLIP_LENGTH, _CLIP_START, _CLIP_END = 77, 49_406, 49_407
_CLIP_IDS = feed(
    "input_ids",
    [1, _CLIP_LENGTH],
    "captions of 28 to 77 generated tokens, padded",
    Probe(
        kind="tokens", high=_CLIP_START - 1, first=_CLIP_START, last=_CLIP_END, padding=_CLIP_END
    ),
)
# As the published configs have it. The library then finds a caption's end as its highest id.
_CLIP_TEXT = {"eos_token_id": 2}


def _clip_mask(_: Torches) -> Torches:
    return {"attention_mask": causal_mask(_CLIP_LENGTH)}


CLIPSEG = Spec(
    name="clipseg",
    tier="Slow",
    domain="multimodal",
    task="prompted segmentation",
    build=lambda: transformers.CLIPSegForImageSegmentation(
        transformers.CLIPSegConfig(
            text_config=dict(_CLIP_TEXT),
            vision_config={"patch_size": 16},
            use_complex_transposed_convolution=True,
        )
    ),
    trainable_parameters=150_747_746,
    inputs=[_CLIP_IDS, image(352)],
    outputs={"logits": [1, 352, 352]},
    gains=transformer_gains("out_proj", "fc2"),
    ready_made=_clip_mask,
)

CLIP = Spec(
    name="clip",
    tier="Slow",
    domain="multimodal",
    task="image-text embedding",
    build=lambda: transformers.CLIPModel(transformers.CLIPConfig(text_config=dict(_CLIP_TEXT))),
    trainable_parameters=151_277_313,
    inputs=[_CLIP_IDS, image(224)],
    outputs={"text_embeds": [1, 512], "image_embeds": [1, 512]},
    gains=transformer_gains("out_proj", "fc2"),
    ready_made=_clip_mask,
)
