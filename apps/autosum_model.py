"""The summarisers, assembled from the layers."""

import dataclasses
from typing import Any

import keras
from keras import layers

from nli_layers import (
    BahdanauAttention,
    MaskedPooling,
    RecurrentDecoder,
    TransformerDecoder,
    TransformerEncoder,
)
from nli_layers.text.roles import ROLE_COUNT


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What `build_model` needs beside the vocabularies' sizes. The flags of these names explain."""

    architecture: str
    speaker_roles: bool
    attention: bool
    pointer: bool
    tie_weights: bool
    embedding_width: int
    dropout: float
    units: int
    attention_units: int
    attention_dropout: float
    attend_first: bool
    coverage: bool
    follow_copies: bool
    layers: int
    heads: int


def build_model(design: Architecture, target_size: int, source_size: int | None) -> keras.Model:
    """A model from ids, padded with zeros, to the log-probabilities of each next token.

    Its inputs are `source` and `roles` for the encoder; `source_ids`, the source as the decoder
    numbers it; and `previous_ids`. Without a `source_size`, both sides share one embedding.
    """
    names = ("source", "source_ids", "previous_ids", *["roles"] * design.speaker_roles)
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}

    def table(size: int, name: str) -> layers.Embedding:
        start = keras.initializers.RandomNormal(stddev=0.1)
        return layers.Embedding(size, design.embedding_width, start, mask_zero=True, name=name)

    embedding = table(target_size, "embedding")
    x = (table(source_size, "source_embedding") if source_size else embedding)(inputs["source"])
    if design.speaker_roles:
        x = layers.Add()([x, table(ROLE_COUNT, "role_embedding")(inputs["roles"])])

    shared = {
        "embedding": embedding,
        "pointer": design.pointer,
        "tie_weights": design.tie_weights,
        "dropout": design.dropout,
        "name": "decoder",
    }
    if design.architecture == "transformer":
        memory = TransformerEncoder(design.layers, design.heads, design.dropout, name="memory")(x)
        summary = MaskedPooling(["mean"], name="summary")(memory)
        decoder = TransformerDecoder(num_layers=design.layers, num_heads=design.heads, **shared)
    else:
        memory, summary = _recurrent_encoder(design, x)
        decoder = RecurrentDecoder(
            units=design.units,
            cell=design.architecture,
            attention=_attention(design),
            attend_first=design.attend_first,
            **shared,
        )
    log_probs, _ = decoder(inputs["previous_ids"], memory, inputs["source_ids"], summary)
    return keras.Model(inputs, log_probs, name=design.architecture)


def _recurrent_encoder(design: Architecture, x: Any) -> tuple[Any, Any]:
    """Every position's states, and the two directions' last ones."""
    kind = {"gru": layers.GRU, "lstm": layers.LSTM}[design.architecture]
    rnn = kind(design.units, return_sequences=True, return_state=True)
    memory, *states = layers.Bidirectional(rnn, name="encoder")(layers.Dropout(design.dropout)(x))
    last = [states[0], states[len(states) // 2]]  # An LSTM gives its cell states too.
    memory = layers.Dropout(design.dropout, name="memory")(memory)
    return memory, layers.Concatenate(name="summary")(last)


def _attention(design: Architecture) -> BahdanauAttention | None:
    if not design.attention:
        return None
    return BahdanauAttention(
        design.attention_units, design.coverage, design.follow_copies, design.attention_dropout
    )
