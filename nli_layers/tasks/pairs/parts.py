"""The parts of a pair model, found by the names of its layers."""

from typing import Any

import keras

from nli_layers.layers.cross_encoder import CrossEncoder
from nli_layers.layers.masked_bi_attention import MaskedBiAttention
from nli_layers.tasks.task import has_layer, named_layer
from nli_layers.training.cpu_layers import with_cpu_layers


def backbone_of(model: keras.Model) -> Any:
    """The pretrained encoder, if there is one."""
    encoder = model.get_layer("encoder") if has_layer(model, "encoder") else None
    return encoder.backbone if isinstance(encoder, CrossEncoder) else None


def embedding_of(model: keras.Model) -> keras.layers.Embedding:
    backbone = backbone_of(model)
    return backbone.token_embedding if backbone else named_layer(model, "embedding")


def logits_of(model: keras.Model) -> keras.layers.Dense:
    return named_layer(model, "logits")


def network_of(model: keras.Model) -> keras.Model:
    """`model`, giving `logits` and, if it shows how it aligns, `a_to_b` and `b_to_a`."""
    outputs = {"logits": logits_of(model).output}
    attention = model.get_layer("attention") if has_layer(model, "attention") else None
    if isinstance(attention, MaskedBiAttention) and attention.output[2:]:
        outputs["a_to_b"], outputs["b_to_a"] = attention.output[2:]
    inputs = {side: named_layer(model, side).output for side in ("premise", "hypothesis")}
    return with_cpu_layers(keras.Model(inputs, outputs))
