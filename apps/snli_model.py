"""The sentence-pair models, assembled from the layers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers

from nli_layers import (
    CrossEncoder,
    ESIMEnhance,
    LexicalMatch,
    MaskedBiAttention,
    MaskedPooling,
    TransformerEncoder,
)

# Any other encoder is pretrained.
OWN_ENCODERS = ("bilstm", "transformer")
TRANSFORMER_LAYERS = 2
# A Transformer's states start about as small as an LSTM's. At unit variance, Adam's first steps
# overshoot in the wide layer that follows, and the model ends up giving every pair one label.
TRANSFORMER_GAIN = 0.1


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What `build_model` needs beside the sizes of the data. The flags of these names explain."""

    architecture: str
    embedding_width: int
    embedding_projection: int
    freeze_embeddings: bool
    lexical_match: bool
    units: int
    attention_scale: str
    attention_heads: int
    enhance_terms: list[str]
    head_units: int
    dropout: float
    head_dropout: float
    # A frozen word-piece table is held as 8-bit integers, in training as on disk.
    int8_embeddings: bool = False
    encoder: str = "bilstm"
    encoder_layers: int = 0
    encoder_heads: int = 4
    # A pretrained encoder's Keras config.
    backbone: dict[str, Any] | None = None


def build_model(
    design: Architecture,
    vocabulary_size: int,
    label_count: int,
    vectors: Mapping[int, np.ndarray] | None = None,
    embedding: layers.Embedding | None = None,
) -> keras.Model:
    """A model from `premise` and `hypothesis` ids, padded with zeros, to logits.

    `vectors` are pretrained embeddings, by id. The other tokens' start at random. Or else
    `embedding` is another model's layer, to share.
    """
    inputs = {
        name: keras.Input((None,), dtype="int32", name=name) for name in ("premise", "hypothesis")
    }
    if design.backbone:
        backbone = keras.saving.deserialize_keras_object(design.backbone)
        backbone.token_embedding.trainable = not design.freeze_embeddings
        pair, bias = list(CrossEncoder(backbone, name="encoder")(*inputs.values())), None
    else:
        embedding = embedding or _embedding(design, vocabulary_size, vectors or {})
        pair, bias = _encode(design, _both(embedding, list(inputs.values())))
    if design.architecture == "mean_pooling":
        pair = _both(MaskedPooling(["mean"], name="pooling"), pair)
    elif design.architecture != "last_state":
        pair = _both(MaskedPooling(name="pooling"), _compare(design, pair, bias))

    hidden = layers.Dense(design.head_units, "relu", name="hidden")(layers.Concatenate()(pair))
    hidden = layers.Dropout(design.head_dropout)(hidden)
    logits = layers.Dense(label_count, dtype="float32", name="logits")(hidden)
    return keras.Model(inputs, logits, name=design.architecture)


def _embedding(
    design: Architecture, vocabulary_size: int, vectors: Mapping[int, np.ndarray]
) -> layers.Embedding:
    embedding = layers.Embedding(
        vocabulary_size,
        design.embedding_width,
        embeddings_initializer=keras.initializers.RandomNormal(stddev=0.1),
        mask_zero=True,
        trainable=not design.freeze_embeddings,
        dtype="float32",
        name="embedding",
    )
    embedding.build()
    if vectors:
        table = embedding.embeddings.numpy()
        table[list(vectors)] = list(vectors.values())
        embedding.embeddings.assign(table)
    if design.int8_embeddings:
        embedding.quantize("int8")
    return embedding


def _encode(design: Architecture, pair: list[Any]) -> tuple[list[Any], Any]:
    """Each embedded sentence, read on its own; and any bias for their alignment."""
    bias = None
    if design.lexical_match:
        *pair, bias = LexicalMatch(name="lexical_match")(*pair)
    if design.embedding_projection:
        pair = _both(layers.Dense(design.embedding_projection, name="embedding_projection"), pair)
        pair = _both(layers.Dropout(design.dropout), pair)
    if design.encoder == "transformer":
        pair = _both(layers.Dense(2 * design.units, name="encoder_input"), pair)
        blocks = design.encoder_layers or TRANSFORMER_LAYERS
        encoder = TransformerEncoder(blocks, design.encoder_heads, design.dropout, name="encoder")
        encoder.build(pair[0].shape)
        encoder.norm.gamma.assign(encoder.norm.gamma * TRANSFORMER_GAIN)
    else:
        encoder = _bilstm(design.units, "encoder", sequences=design.architecture != "last_state")
    return _both(layers.Dropout(design.dropout), _both(encoder, pair)), bias


def _compare(design: Architecture, pair: list[Any], bias: Any) -> list[Any]:
    """Each token beside what the other sentence says about it."""
    named_scale = design.attention_scale in ("inverse_sqrt", "learned")
    scale = design.attention_scale if named_scale else float(design.attention_scale)
    attention = MaskedBiAttention(scale, design.attention_heads, name="attention")
    aligned = attention(*pair, bias=bias, return_weights=True)[:2]
    enhance = ESIMEnhance(design.enhance_terms, name="enhance")
    pair = [enhance(*sides) for sides in zip(pair, aligned, strict=True)]
    if design.architecture == "esim":
        pair = _both(layers.Dense(design.units, "relu", name="projection"), pair)
        pair = _both(layers.Dropout(design.dropout), pair)
        pair = _both(_bilstm(design.units, "composer", sequences=True), pair)
    return pair


def _bilstm(units: int, name: str, sequences: bool) -> layers.Layer:
    return layers.Bidirectional(layers.LSTM(units, return_sequences=sequences), name=name)


def _both(layer: layers.Layer, pair: list[Any]) -> list[Any]:
    return [layer(side) for side in pair]
