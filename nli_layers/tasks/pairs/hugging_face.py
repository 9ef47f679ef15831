"""Hugging Face's sequence classifiers, with their own heads and labels, as pair models."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from nli_layers.errors import InputError, reading_stored
from nli_layers.hub.models import ARCHITECTURE, HubModel
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.tasks.pairs.labels import find_labels, nli_meaning

# These models were trained on single sentences, and call a paragraph neutral to a sentence that it
# holds word for word.
LONG_PREMISE = 200


def read_hugging_face(source: str, task: str) -> ModelFolder:
    """What a model folder would hold. Whatever it refuses, it does before the weights download."""
    hub = HubModel(source)
    with reading_stored(source):
        labels, columns = _labels(source, hub.config)
    settings = {
        "labels": labels,
        "tokenizer": hub.tokenizer,
        "scripts": hub.scripts(),
        "max_tokens": hub.max_tokens,
        "model": {
            "architecture": ARCHITECTURE,
            "encoder": "pretrained",
            "long_premise": LONG_PREMISE,
            "backbone": dataclasses.asdict(hub.design),
        },
    }
    return ModelFolder(task, settings, {"vocabulary": hub.vocabulary}, hub.classifier(columns))


def _label_names(config: Mapping[str, Any]) -> list[str]:
    """As transformers has them where `config.json` names none."""
    if stored := config.get("id2label"):
        return [str(stored[str(number)]) for number in range(len(stored))]
    return [f"LABEL_{number}" for number in range(config.get("num_labels", 2))]


def _labels(source: str, config: Mapping[str, Any]) -> tuple[list[str], list[int]]:
    """The labels, NLI's with their usual names and order; and the model's column for each."""
    if not any(x.endswith("ForSequenceClassification") for x in config.get("architectures") or []):
        raise InputError(
            f"{source} has no classification head. To train one on it, give it as `encoder`."
        )
    names = _label_names(config)
    chooses_one = config.get("problem_type") in (None, "single_label_classification")
    if not chooses_one or len(names) < 2:
        raise InputError(f"{source} gives scores, and does not choose one of several labels.")
    labels = find_labels(dict.fromkeys(names, 1))
    if len(labels) != len(names) or not all(map(nli_meaning, names)):
        return names, list(range(len(names)))
    return labels, [list(map(nli_meaning, names)).index(label) for label in labels]
