"""The parts of a pair model, found by the names of its layers."""

from typing import Any

import keras

from nli_layers.layers.conv_pair_encoder import ConvPairEncoder
from nli_layers.layers.cross_encoder import CrossEncoder
from nli_layers.layers.masked_bi_attention import MaskedBiAttention
from nli_layers.tasks.task import has_layer, named_layer
from nli_layers.training.device_layers import with_device_layers


def backbone_of(model: keras.Model) -> Any:
    """The pretrained encoder, if there is one."""
    encoder = _optional_layer(model, "encoder")
    return encoder.backbone if isinstance(encoder, CrossEncoder) else None


def embedding_of(model: keras.Model) -> keras.layers.Embedding:
    encoder = _optional_layer(model, "encoder")
    if isinstance(encoder, ConvPairEncoder):
        return encoder.embedding
    if not isinstance(encoder, CrossEncoder):
        return named_layer(model, "embedding")
    if encoder.pooled:
        return named_layer(encoder.backbone, "token_embedding")
    return encoder.backbone.token_embedding


def logits_of(model: keras.Model) -> keras.layers.Dense:
    return named_layer(model, "logits")


def network_of(model: keras.Model) -> keras.Model:
    """`model`, giving `logits` and, if it shows how it aligns, `a_to_b` and `b_to_a`."""
    outputs = {"logits": logits_of(model).output}
    attention, encoder = _optional_layer(model, "attention"), _optional_layer(model, "encoder")
    if isinstance(attention, MaskedBiAttention) and attention.output[2:]:
        outputs["a_to_b"], outputs["b_to_a"] = attention.output[2:]
    elif isinstance(encoder, ConvPairEncoder) and keras.tree.is_nested(encoder.output):
        outputs["a_to_b"], outputs["b_to_a"] = encoder.output[1:]
    inputs = {side: named_layer(model, side).output for side in ("premise", "hypothesis")}
    return with_device_layers(keras.Model(inputs, outputs))


def _optional_layer(model: keras.Model, name: str) -> keras.Layer | None:
    return model.get_layer(name) if has_layer(model, name) else None
