"""Hugging Face's sequence classifiers, with their own heads and labels, as pair models."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors.numpy
from keras import layers

from nli_layers.data.hub import HUB, ModelFiles
from nli_layers.errors import InputError, reading_stored
from nli_layers.layers.cross_encoder import CrossEncoder
from nli_layers.layers.pooled_bert import PooledBert
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.pairs.hugging_face_families import FAMILIES, Family
from nli_layers.tasks.pairs.hugging_face_tokens import read_tokens
from nli_layers.tasks.pairs.labels import find_labels, nli_meaning
from nli_layers.text.vocabulary import Vocabulary

ARCHITECTURE = "hugging_face"
# These models were trained on single sentences, and call a paragraph neutral to a sentence that it
# holds word for word.
LONG_PREMISE = 200
_FIXED_SETTINGS = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}


@dataclasses.dataclass(frozen=True)
class BertDesign:
    """What it takes to build such a model again, as its folder stores it.

    Attributes:
        encoder: The arguments of `PooledBert`.
        separator_id: As for `CrossEncoder`.
    """

    width: int
    encoder: dict[str, Any]
    segments: bool
    separator_id: int | None
    head_activation: str


def build_bert(design: BertDesign, vocabulary_size: int, label_count: int) -> keras.Model:
    """A model from `premise` and `hypothesis` ids, padded with zeros, to logits."""

    def id_inputs(*names: str) -> dict[str, keras.KerasTensor]:
        return {name: keras.Input((None,), dtype="int32", name=name) for name in names}

    joined = id_inputs("token_ids", "padding_mask")
    x = layers.Embedding(vocabulary_size, design.width, name="token_embedding")(joined["token_ids"])
    if design.segments:
        joined |= id_inputs("segment_ids")
        x += layers.Embedding(2, design.width, name="segment_embedding")(joined["segment_ids"])
    pooled = PooledBert(**design.encoder, name="bert")(x, mask=joined["padding_mask"])
    backbone = keras.Model(joined, {"pooled_output": pooled}, name="backbone")

    inputs = id_inputs("premise", "hypothesis")
    encoder = CrossEncoder(backbone, 0, design.separator_id, pooled=True, name="encoder")
    head = layers.Dense(design.width, design.head_activation, name="hidden")
    hidden = layers.Dropout(design.encoder["dropout"])(head(encoder(*inputs.values())))
    logits = layers.Dense(label_count, dtype="float32", name="logits")(hidden)
    return keras.Model(inputs, logits, name=ARCHITECTURE)


def is_hugging_face(source: str) -> bool:
    if source.startswith(HUB):
        return True
    if not (path := Path(source, "config.json")).is_file():
        return False
    with reading_stored(path):
        return "model_type" in json.loads(path.read_bytes())


def read_hugging_face(source: str, task: str) -> ModelFolder:
    """What a model folder would hold. Whatever it refuses, it does before the weights download."""
    files = ModelFiles(source)
    config = files.json("config.json")
    with reading_stored(source):
        family = _family(source, config)
        tokenizer, vocabulary, rows, scripts = read_tokens(files, family, config)
        design = _design(config, family, vocabulary)
        labels, columns = _labels(config)
    path = files.path("model.safetensors")
    model = build_bert(design, len(vocabulary), len(labels))
    with reading_stored(path):
        weights = safetensors.numpy.load_file(path)
        if (classes := len(weights[f"{family.logits}.bias"])) != len(labels):
            raise InputError(
                f"{source} has a head for {classes} labels, but its config.json gives "
                f"{len(labels)}. List them all there, as id2label."
            )
        _set_weights(model, weights, family, rows, columns)
    settings = {
        "labels": labels,
        "tokenizer": tokenizer,
        "scripts": scripts,
        # Both sentences and four markers must fit.
        "max_tokens": (design.encoder["max_length"] - 4) // 2,
        "model": {
            "architecture": ARCHITECTURE,
            "encoder": "pretrained",
            "long_premise": LONG_PREMISE,
            "bert": dataclasses.asdict(design),
        },
    }
    return ModelFolder(task, settings, {"vocabulary": vocabulary}, model)


def _family(source: str, config: Mapping[str, Any]) -> Family:
    kind = config.get("model_type")
    if kind not in FAMILIES:
        raise InputError(
            f"{source} is a {kind} model. The families that load are {', '.join(FAMILIES)}."
        )
    classes = config.get("architectures") or []
    if not any(name.endswith("ForSequenceClassification") for name in classes):
        raise InputError(
            f"{source} has no classification head. To train one on it, give it as `encoder`."
        )
    chooses_one = config.get("problem_type") in (None, "single_label_classification")
    if not chooses_one or len(_label_names(config)) < 2:
        raise InputError(f"{source} gives scores, and does not choose one of several labels.")
    for key, value in (_FIXED_SETTINGS | FAMILIES[kind].fixed).items():
        if config.get(key, value) != value:
            raise InputError(f"{source} has {key} {config[key]}, and only {value} loads.")
    return FAMILIES[kind]


def _label_names(config: Mapping[str, Any]) -> list[str]:
    """As transformers has them where `config.json` names none."""
    if stored := config.get("id2label"):
        return [str(stored[str(number)]) for number in range(len(stored))]
    return [f"LABEL_{number}" for number in range(config.get("num_labels", 2))]


def _labels(config: Mapping[str, Any]) -> tuple[list[str], list[int]]:
    """The labels, NLI's with their usual names and order; and the model's column for each."""
    names = _label_names(config)
    labels = find_labels(dict.fromkeys(names, 1))
    if len(labels) != len(names) or not all(map(nli_meaning, names)):
        return names, list(range(len(names)))
    return labels, [list(map(nli_meaning, names)).index(label) for label in labels]


def _design(config: Mapping[str, Any], family: Family, vocabulary: Vocabulary) -> BertDesign:
    own = {name: config[key] for name, key in family.config_keys.items()}
    width = own.pop("width")
    max_length = config["max_position_embeddings"] - family.first_position
    return BertDesign(
        width,
        own | {"max_length": max_length, "epsilon": config.get("layer_norm_eps", 1e-12)},
        family.reads_segments,
        vocabulary.end_id if family.byte_pairs else None,
        family.head_activation,
    )


def _set_weights(
    model: keras.Model,
    stored: Mapping[str, np.ndarray],
    family: Family,
    rows: list[int],
    columns: list[int],
) -> None:
    """`rows` and `columns` give the stored place of each of our tokens and labels."""
    # Early checkpoints have other names for a normalisation's weights.
    stored = {
        k.replace(".gamma", ".weight").replace(".beta", ".bias"): x for k, x in stored.items()
    }

    def fill(layer: keras.Layer, name: str, taken: Any = slice(None)) -> None:
        layer.set_weights([stored[f"{name}.weight"][taken].T, stored[f"{name}.bias"][taken]])

    def table(name: str) -> np.ndarray:
        return stored[f"{family.prefix}.embeddings.{name}_embeddings.weight"].astype("float32")

    backbone = model.get_layer("encoder").backbone
    bert, positions = backbone.get_layer("bert"), table("position")[family.first_position :]
    backbone.get_layer("token_embedding").set_weights([table("word")[rows]])
    if family.reads_segments:
        backbone.get_layer("segment_embedding").set_weights([table("token_type")[:2]])
    elif family.has_segment_table:
        positions += table("token_type")[0]
    bert.positions.assign(positions)
    fill(bert.norm, f"{family.prefix}.embeddings.LayerNorm")
    for number, block in enumerate(bert.blocks):
        for part, name in family.block_parts.items():
            fill(getattr(block, part), f"{family.prefix}.{family.blocks}.{number}.{name}")
    fill(model.get_layer("hidden"), family.hidden)
    fill(model.get_layer("logits"), family.logits, columns)
