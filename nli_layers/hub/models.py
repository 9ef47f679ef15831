"""The one route from a Hugging Face name or folder to a tokeniser, layers and their weights."""

import dataclasses
import functools
from typing import Any

import keras
import numpy as np
from keras import layers

from nli_layers.errors import InputError, reading_stored
from nli_layers.hub import bart, bert, deberta
from nli_layers.hub.family import BackboneDesign, Embedded, UnsupportedError, require
from nli_layers.hub.files import ModelFiles
from nli_layers.hub.tokenizers import read_tokens
from nli_layers.hub.weights import ZEROS, UnwrittenZeros, Weights, without_copy
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.text.languages import vocabulary_scripts

ARCHITECTURE = "hugging_face"
# By `model_type`.
FAMILIES = {
    "bart": bart.BART,
    "bert": bert.BERT,
    "deberta-v2": deberta.DEBERTA,
    "distilbert": bert.DISTILBERT,
    "roberta": bert.ROBERTA,
    "xlm-roberta": bert.XLM_ROBERTA,
}


class HubModel:
    """A model's settings and tokeniser. Its weights download only when they are first needed.

    It is an `Encoder`, and makes a `classifier` too.

    Args:
        source: A folder, or `hf://OWNER/NAME` with an optional `@REVISION`.
    """

    def __init__(self, source: str) -> None:
        self.source, self._files = source, ModelFiles(source)
        self.config = config = self._files.json("config.json")
        with reading_stored(source):
            if (kind := config.get("model_type")) not in FAMILIES:
                raise InputError(
                    f"{source} has the model_type {kind}, and the families that load are "
                    f"{', '.join(FAMILIES)}."
                )
            self._family = family = FAMILIES[kind]
            try:
                require({**family.defaults, **config}, **family.required)
                self._tokens = read_tokens(self._files, family.tokenizer, config)
                self.design = family.design(config, self._tokens.vocabulary.end_id)
            except UnsupportedError as error:
                raise InputError(f"{source} has {error}.") from error
            max_length = config["max_position_embeddings"] - family.first_position
        # Two texts have up to four markers.
        self.max_tokens: int = (max_length - 4) // 2
        self.width, self.num_layers = self.design.width, self.design.encoder["num_layers"]
        self.vocabulary, self.tokenizer = self._tokens.vocabulary, self._tokens.tokenizer

    def scripts(self) -> list[str]:
        return vocabulary_scripts(self._tokens.texts)

    def table(self) -> np.ndarray:
        with reading_stored(self.source):
            return self._weights.read_rows(self._family.tables, self._tokens.rows)

    def backbone_config(self, num_layers: int, dropout: float) -> dict[str, Any]:
        encoder = self.design.encoder | {"num_layers": num_layers, "dropout": dropout}
        return dataclasses.asdict(dataclasses.replace(self.design, encoder=encoder))

    def fill_backbone(self, backbone: keras.Model) -> None:
        with reading_stored(self.source):
            backbone.get_layer("token_embedding").embeddings.assign(without_copy(self.table()))
            self._family.fill(backbone, self._weights)

    def classifier(self, columns: list[int]) -> keras.Model:
        """With the model's own head. `columns` has the stored place of each of its labels."""
        weights, family = self._weights, self._family
        if (classes := len(weights.read(f"{family.logits}.bias"))) != len(columns):
            raise InputError(
                f"{self.source} has a head for {classes} labels, but its config.json gives "
                f"{len(columns)}. List them all there, as id2label."
            )
        model = build_classifier(self.design, len(self.vocabulary), len(columns))
        self.fill_backbone(model.get_layer("encoder").backbone)
        with reading_stored(self.source):
            weights.fill(model.get_layer("hidden"), family.hidden)
            weights.fill(model.get_layer("logits"), family.logits, columns)
        return model

    @functools.cached_property
    def _weights(self) -> Weights:
        return Weights(self._files, self._family.prefix)


def build_backbone(design: BackboneDesign, vocabulary_size: int, *, pooled: bool) -> keras.Model:
    """One for a `CrossEncoder`. Its weights have yet to be filled."""

    def table(size: int, name: str) -> layers.Embedding:
        # Under mixed precision, the whole table would be cast at every call.
        layer = layers.Embedding(size, design.width, UnwrittenZeros(), dtype="float32", name=name)
        layer.build()
        # A stored model names its initialisers, and must load with the layers alone.
        layer.embeddings_initializer = keras.initializers.Zeros()
        return layer

    inputs = _id_inputs("token_ids", "padding_mask")
    embedding = table(vocabulary_size, "token_embedding")
    x = embedding(inputs["token_ids"])
    if design.segments:
        inputs |= _id_inputs("segment_ids")
        x += table(2, "segment_embedding")(inputs["segment_ids"])
    tokens = Embedded(inputs["token_ids"], x, inputs["padding_mask"], embedding)
    with keras.saving.custom_object_scope({ZEROS: UnwrittenZeros}):
        states = FAMILIES[design.family].layers(design, tokens, pooled)
    name = "pooled_output" if pooled else "sequence_output"
    return keras.Model(inputs, {name: states}, name="backbone")


def build_classifier(design: BackboneDesign, vocabulary_size: int, label_count: int) -> keras.Model:
    """A model from `premise` and `hypothesis` ids, padded with zeros, to logits."""
    inputs = _id_inputs("premise", "hypothesis")
    backbone = build_backbone(design, vocabulary_size, pooled=True)
    encoder = CrossEncoder(backbone, 0, design.separator_id, pooled=True, name="encoder")
    head = layers.Dense(design.width, design.head_activation, name="hidden")
    hidden = layers.Dropout(design.encoder["dropout"])(head(encoder(*inputs.values())))
    logits = layers.Dense(label_count, dtype="float32", name="logits")(hidden)
    return keras.Model(inputs, logits, name=ARCHITECTURE)


def _id_inputs(*names: str) -> dict[str, keras.KerasTensor]:
    return {name: keras.Input((None,), dtype="int32", name=name) for name in names}
