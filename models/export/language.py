"""The official models that take text or speech."""

from __future__ import annotations

from typing import Any

import torch
import transformers

from accelbench.zoo.catalogue import Checkpoint, Probe

from .spec import (
    PLACES,
    SHARP,
    Input,
    Spec,
    Torches,
    causal_mask,
    feed,
    padding_mask,
    transformer_gains,
)

_LENGTH = 128
_WHISPER_LENGTH = 32

_WORD_PIECES = [
    feed(
        "input_ids",
        [1, _LENGTH],
        "sentences of 48 to 128 generated tokens, padded",
        Probe(kind="tokens", low=1000, high=30_521, first=101, last=102, padding=0),
    ),
    feed("attention_mask", [1, _LENGTH], "ones over each sentence", Probe(kind="mask")),
]
_BERT_GAINS = {"embeddings.word_embeddings.*": 4, **transformer_gains("output.dense")}


def _sentence_mask(inputs: Torches) -> Torches:
    return {"attention_mask": padding_mask(inputs["attention_mask"])}


def _sentence_mask_and_segments(inputs: Torches) -> Torches:
    return {**_sentence_mask(inputs), "token_type_ids": torch.zeros(1, _LENGTH, dtype=torch.long)}


DISTILBERT = Spec(
    name="distilbert",
    tier="Fast",
    domain="text",
    task="text encoding",
    build=lambda: transformers.DistilBertModel(transformers.DistilBertConfig()),
    trainable_parameters=66_362_880,
    inputs=_WORD_PIECES,
    outputs={"last_hidden_state": [1, _LENGTH, 768]},
    gains={"embeddings.word_embeddings.*": 4, **transformer_gains("out_lin", "lin2")},
    ready_made=_sentence_mask,
    checkpoint=Checkpoint(
        repository="distilbert/distilbert-base-uncased",
        revision="12040accade4e8a0f71eabdb258fecc2e7e948be",
        sha256="5e3f1108e3cb34ee048634875d8482665b65ac713291a7e32396fb18f6ff0063",
        size_bytes=267_954_768,
    ),
)


def _embed_sentence(module: Any, arguments: Torches) -> Torches:
    """The mean over the sentence's tokens, scaled to length 1. A sum's square overflows FP16."""
    arguments = dict(arguments)
    kept = arguments.pop("kept", arguments["attention_mask"])
    mean = (module(**arguments).last_hidden_state * kept.float()[:, :, None]).mean(1)
    return {"sentence_embedding": mean / (mean * mean).sum(1, keepdim=True).sqrt()}


GTE = Spec(
    name="gte",
    tier="Fast",
    domain="text",
    task="sentence embedding",
    build=lambda: transformers.BertModel(
        transformers.BertConfig(hidden_size=384, intermediate_size=1536)
    ),
    trainable_parameters=33_360_000,
    inputs=_WORD_PIECES,
    outputs={"sentence_embedding": [1, 384]},
    gains=_BERT_GAINS,
    call=_embed_sentence,
    ready_made=lambda inputs: {
        **_sentence_mask_and_segments(inputs),
        "kept": inputs["attention_mask"],
    },
)

BERT = Spec(
    name="bert",
    tier="Mid",
    domain="text",
    task="text encoding",
    build=lambda: transformers.BertModel(transformers.BertConfig()),
    trainable_parameters=109_482_240,
    inputs=_WORD_PIECES,
    outputs={"last_hidden_state": [1, _LENGTH, 768]},
    gains=_BERT_GAINS,
    ready_made=_sentence_mask_and_segments,
    checkpoint=Checkpoint(
        repository="google-bert/bert-base-uncased",
        revision="86b5e0934494bd15c9632b12f734a8a67f723594",
        sha256="68d45e234eb4a928074dfd868cead0219ab85354cc53d20e772753c6bb9169d3",
        size_bytes=440_449_768,
    ),
)


def _prompt(highest_id: int) -> Input:
    probe = Probe(kind="tokens", low=1000, high=highest_id)
    return feed("input_ids", [1, _LENGTH], "prompts of 128 generated tokens", probe)


def _prefill(module: Any, arguments: Torches) -> Torches:
    """The last token's logits, through the embedding table, with no key-value state."""
    last = module(**arguments, use_cache=False).last_hidden_state[:, -1]
    return {"logits": torch.nn.functional.linear(last, module.embed_tokens.weight)}


def _prompt_masks(_: Torches) -> Torches:
    mask = causal_mask(_LENGTH)  # Gemma's sliding window is longer than the prompt.
    return {"attention_mask": {"full_attention": mask, "sliding_attention": mask}}


_DECODER_GAINS = transformer_gains("o_proj", "down_proj")

QWEN3 = Spec(
    name="qwen3-0.6b",
    tier="VerySlow",
    domain="text",
    task="language model prefill",
    build=lambda: transformers.Qwen3Model(
        transformers.Qwen3Config(
            hidden_size=1024,
            intermediate_size=3072,
            num_hidden_layers=28,
            num_attention_heads=16,
            num_key_value_heads=8,
            rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        )
    ),
    trainable_parameters=596_049_920,
    inputs=[_prompt(151_642)],
    outputs={"logits": [1, 151_936]},
    gains={"embed_tokens.*": 8, **_DECODER_GAINS},
    call=_prefill,
    ready_made=_prompt_masks,
    prefill_tokens=_LENGTH,
)

GEMMA3 = Spec(
    name="gemma3-1b-it",
    tier="VerySlow",
    domain="text",
    task="language model prefill",
    build=lambda: transformers.Gemma3TextModel(
        transformers.Gemma3TextConfig(
            vocab_size=262_144,
            hidden_size=1152,
            intermediate_size=6912,
            num_hidden_layers=26,
            num_attention_heads=4,
            num_key_value_heads=1,
            sliding_window=512,
        )
    ),
    trainable_parameters=999_885_952,
    inputs=[_prompt(262_143)],
    outputs={"logits": [1, 262_144]},
    # Each branch ends in a norm.
    gains=transformer_gains("post_attention_layernorm", "post_feedforward_layernorm"),
    call=_prefill,
    ready_made=_prompt_masks,
    prefill_tokens=_LENGTH,
)

QWEN_VL_DECODER = Spec(
    name="qwen2.5-vl-decoder",
    tier="VerySlow",
    domain="multimodal",
    task="language model prefill",
    build=lambda: transformers.Qwen2_5_VLTextModel(
        transformers.Qwen2_5_VLTextConfig(
            vocab_size=151_936,
            hidden_size=2048,
            intermediate_size=11_008,
            num_hidden_layers=36,
            num_attention_heads=16,
            num_key_value_heads=2,
            rms_norm_eps=1e-6,
            rope_parameters={
                "rope_type": "default",
                "rope_theta": 1e6,
                "mrope_section": [16, 24, 24],
            },
        )
    ),
    trainable_parameters=3_085_938_688,
    inputs=[
        feed(
            "inputs_embeds",
            [1, _LENGTH, 2048],
            "128 generated embeddings, -1 to 1",
            Probe(kind="embeddings"),
        )
    ],
    outputs={"logits": [1, 151_936]},
    gains=_DECODER_GAINS,
    call=_prefill,
    ready_made=_prompt_masks,
    prefill_tokens=_LENGTH,
)

WHISPER = Spec(
    name="whisper",
    tier="VerySlow",
    domain="speech",
    task="speech recognition",
    build=lambda: transformers.WhisperForConditionalGeneration(transformers.WhisperConfig()),
    trainable_parameters=37_760_640,
    inputs=[
        feed(
            "input_features",
            [1, 80, 3000],
            "generated spectrograms, -1.25 to 1.25",
            Probe(kind="spectrogram"),
        ),
        feed(
            "decoder_input_ids",
            [1, _WHISPER_LENGTH],
            "transcripts of 32 generated tokens",
            Probe(kind="tokens", high=50_256, first=50_258),
        ),
    ],
    outputs={"logits": [1, _WHISPER_LENGTH, 51_865]},
    gains={
        "*.embed_tokens.*": 8,
        "*.encoder.embed_positions.*": PLACES,
        "*.encoder.*.q_proj.*": SHARP,
        "*.encoder_attn.q_proj.*": SHARP,
        **transformer_gains("out_proj", "fc2"),
    },
    call=lambda module, arguments: module(**arguments, use_cache=False),
    ready_made=lambda _: {
        "decoder_attention_mask": causal_mask(_WHISPER_LENGTH),
        "decoder_position_ids": torch.arange(_WHISPER_LENGTH)[None],
    },
    checkpoint=Checkpoint(
        repository="openai/whisper-tiny",
        revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
        sha256="7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
        size_bytes=151_061_672,
    ),
)
