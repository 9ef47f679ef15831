"""What a family of Hugging Face models has to say of itself."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import keras

from nli_layers.errors import InputError
from nli_layers.hub.tokenizers import TokenizerKind
from nli_layers.hub.weights import Weights
from nli_layers.layers.masking import Tensor

Config = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class BackboneDesign:
    """What it takes to build such a model again, as a model folder stores it.

    Attributes:
        family: The key, in `FAMILIES`, of a family that builds these layers.
        encoder: The arguments of its encoder layer, and of any other that it has.
        segments: Whether the second text has a segment embedding of its own.
        separator_id: As for `CrossEncoder`.
    """

    family: str
    width: int
    encoder: dict[str, Any]
    segments: bool = False
    separator_id: int | None = None
    head_activation: str = "tanh"


@dataclasses.dataclass(frozen=True)
class Embedded:
    """What a family's layers start from: ids, their embeddings and their mask, in Keras's graph."""

    ids: Tensor
    x: Tensor
    mask: Tensor
    embedding: keras.layers.Embedding


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """One `model_type`.

    Attributes:
        required: Settings of `config.json` that must have these values, since our layers have
            only that form.
        defaults: What transformers takes for a setting that is left out, if not the required value.
        design: From `config.json` and the id of the end marker.
        layers: From the design, the embedded tokens and `pooled` to each token's state or, if
            `pooled`, to the one that the head reads.
        fill: Gives those layers, in the backbone that holds them, the stored weights.
        prefix, tables, hidden, logits: Names of weights. `tables` has those that the tokens'
            embeddings may have, and the last two name the head's dense layers.
        first_position: The row of the position table that the first token takes.
    """

    tokenizer: TokenizerKind
    required: Config
    defaults: Config = dataclasses.field(default_factory=dict)
    design: Callable[[Config, int], BackboneDesign]
    layers: Callable[[BackboneDesign, Embedded, bool], Tensor]
    fill: Callable[[keras.Model, Weights], None]
    prefix: str
    tables: tuple[str, ...] = ("embeddings.word_embeddings.weight",)
    hidden: str
    logits: str
    first_position: int = 0


class UnsupportedError(InputError):
    """The model has this, and our layers do not."""


def require(config: Config, **values: object) -> None:
    """Each of these settings must be left out, or have this value."""
    for key, value in values.items():
        if config.get(key, value) != value:
            raise UnsupportedError(f"{key} {config[key]}, and only {value} loads")


def arguments(config: Config, **keys: str) -> dict[str, Any]:
    """For each argument of a layer, the setting of `config.json` that has this key."""
    return {name: config[key] for name, key in keys.items()}
