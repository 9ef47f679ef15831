"""Hugging Face's sequence classifiers, with their own heads and labels, as pair models."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy

from nli_layers.errors import InputError, reading_stored
from nli_layers.hub.bert import (
    ARCHITECTURE,
    build_bert,
    design_of,
    family_of,
    set_weights,
)
from nli_layers.hub.files import HUB, ModelFiles
from nli_layers.hub.tokenizers import read_tokens
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.pairs.labels import find_labels, nli_meaning

# These models were trained on single sentences, and call a paragraph neutral to a sentence that it
# holds word for word.
LONG_PREMISE = 200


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
        family = family_of(source, config)
        labels, columns = _labels(source, config)
        tokenizer, vocabulary, rows, scripts = read_tokens(files, family, config)
        design = design_of(config, family, vocabulary)
    path = files.path("model.safetensors")
    model = build_bert(design, len(vocabulary), len(labels))
    with reading_stored(path):
        weights = safetensors.numpy.load_file(path)
        if (classes := len(weights[f"{family.logits}.bias"])) != len(labels):
            raise InputError(
                f"{source} has a head for {classes} labels, but its config.json gives "
                f"{len(labels)}. List them all there, as id2label."
            )
        set_weights(model, weights, family, rows, columns)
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


def _label_names(config: Mapping[str, Any]) -> list[str]:
    """As transformers has them where `config.json` names none."""
    if stored := config.get("id2label"):
        return [str(stored[str(number)]) for number in range(len(stored))]
    return [f"LABEL_{number}" for number in range(config.get("num_labels", 2))]


def _labels(source: str, config: Mapping[str, Any]) -> tuple[list[str], list[int]]:
    """The labels, NLI's with their usual names and order; and the model's column for each."""
    names = _label_names(config)
    chooses_one = config.get("problem_type") in (None, "single_label_classification")
    if not chooses_one or len(names) < 2:
        raise InputError(f"{source} gives scores, and does not choose one of several labels.")
    labels = find_labels(dict.fromkeys(names, 1))
    if len(labels) != len(names) or not all(map(nli_meaning, names)):
        return names, list(range(len(names)))
    return labels, [list(map(nli_meaning, names)).index(label) for label in labels]
