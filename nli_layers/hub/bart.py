"""BART. It classifies a text by reading it with its encoder, and then again with its decoder."""

from typing import Any

import keras
from keras import ops

from nli_layers.hub.family import BackboneDesign, Config, Embedded, Family, arguments, require
from nli_layers.hub.tokenizers import ROBERTA_MARKERS, TokenizerKind
from nli_layers.hub.weights import ZEROS, Weights, assign
from nli_layers.layers.masking import Tensor
from nli_layers.layers.pretrained.bart import BartDecoder
from nli_layers.layers.pretrained.bert import BertEncoder

# The position tables have this many unused rows, beyond `max_position_embeddings`, at their start.
UNUSED_POSITIONS = 2
EPSILON = 1e-5
_FEED_FORWARD_PARTS = {"expand": "fc1", "contract": "fc2", "output_norm": "final_layer_norm"}


def _design(config: Config, end_id: int) -> BackboneDesign:
    # The decoder starts from the end marker.
    require(config, decoder_start_token_id=config.get("eos_token_id", 2))
    shared = arguments(config, dropout="dropout", max_length="max_position_embeddings")
    encoder, decoder = (
        arguments(
            config,
            num_layers=f"{half}_layers",
            num_heads=f"{half}_attention_heads",
            hidden_width=f"{half}_ffn_dim",
        )
        for half in ("encoder", "decoder")
    )
    own = encoder | shared | {"epsilon": EPSILON, "decoder": decoder}
    return BackboneDesign("bart", config["d_model"], own, separator_id=end_id)


def _layers(design: BackboneDesign, tokens: Embedded, pooled: bool) -> Tensor:
    own: dict[str, Any] = design.encoder | {"initializer": ZEROS}
    changes = own.pop("decoder")
    memory = BertEncoder(**own, name="bart_encoder")(tokens.x, mask=tokens.mask)
    if not pooled:
        return memory
    start = ops.zeros_like(tokens.ids[:, :1]) + design.separator_id
    previous = tokens.embedding(ops.concatenate([start, tokens.ids[:, :-1]], axis=1))
    decoder = BartDecoder(**own | changes, pooled=True, name="bart_decoder")
    return decoder(previous, memory, x_mask=tokens.mask, memory_mask=tokens.mask)


def _fill(backbone: keras.Model, weights: Weights) -> None:
    for layer in backbone.layers:
        if isinstance(layer, BertEncoder):
            _fill_half(layer, weights, "encoder", "self_attn")
        elif isinstance(layer, BartDecoder):
            _fill_half(layer, weights, "decoder", "encoder_attn")
            weights.fill_each(
                layer.self_attentions, "decoder.layers", _attention_parts("self_attn")
            )


def _fill_half(
    layer: BertEncoder | BartDecoder, weights: Weights, half: str, attention: str
) -> None:
    assign(layer.positions, weights.read(f"{half}.embed_positions.weight")[UNUSED_POSITIONS:])
    weights.fill(layer.norm, f"{half}.layernorm_embedding")
    parts = _attention_parts(attention) | _FEED_FORWARD_PARTS
    weights.fill_each(layer.blocks, f"{half}.layers", parts)


def _attention_parts(name: str) -> dict[str, str]:
    projections = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "mix": "out_proj"}
    parts = {attribute: f"{name}.{part}" for attribute, part in projections.items()}
    return parts | {"attention_norm": f"{name}_layer_norm"}


BART = Family(
    tokenizer=TokenizerKind("byte_pairs", ("BartTokenizer", "RobertaTokenizer"), ROBERTA_MARKERS),
    required={"activation_function": "gelu", "scale_embedding": False, "tie_word_embeddings": True},
    design=_design,
    layers=_layers,
    fill=_fill,
    prefix="model",
    tables=("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"),
    hidden="classification_head.dense",
    logits="classification_head.out_proj",
)
