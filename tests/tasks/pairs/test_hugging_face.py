"""The folder beside this file has tiny random models, and what transformers 5.27 gave for them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from nli_layers.errors import InputError
from nli_layers.tasks import PairClassifier
from tests.apps.running import run_command, steps, trainer
from tests.serving.exports import check_export

MODELS = Path(__file__).with_name("hugging_face")
EXPECTED = json.loads((MODELS / "expected.json").read_bytes())
PAIRS = [tuple(pair) for pair in EXPECTED["pairs"]]


def probabilities(task, pairs=PAIRS):
    return [result["probabilities"] for result in task.predict(*zip(*pairs, strict=True))]


def expected(family, labels):
    return [[row[label] for label in labels] for row in EXPECTED[family]["probabilities"]]


def changed_copy(folder, family, name, change):
    shutil.copytree(MODELS / family, folder, dirs_exist_ok=True)
    stored = json.loads((folder / name).read_bytes())
    change(stored)
    (folder / name).write_text(json.dumps(stored))
    return folder


@pytest.mark.parametrize(
    ("family", "labels"),
    [
        ("bert", ["entailment", "neutral", "contradiction"]),
        ("roberta", ["entailment", "neutral", "contradiction"]),
        ("distilbert", ["same", "different"]),
    ],
)
def test_tokens_and_probabilities_are_those_of_transformers(family, labels):
    task = PairClassifier.load(MODELS / family)
    tokens, _ = task.tokenize(tf.constant([text for pair in PAIRS for text in pair]))
    assert [[x.decode() for x in row[1:-1]] for row in tokens.to_list()] == EXPECTED[family][
        "tokens"
    ]
    assert task.labels == labels
    np.testing.assert_allclose(probabilities(task), expected(family, labels), atol=1e-5)


def test_a_model_on_the_hub_gives_what_transformers_gives():
    task = PairClassifier.load("hf://cross-encoder/nli-MiniLM2-L6-H768")
    theirs = [[0.98160, 0.01803, 0.00037], [0.22385, 0.26315, 0.51300], [0.00063, 0.00490, 0.99447]]
    np.testing.assert_allclose(probabilities(task), theirs, atol=2e-5)


def test_it_exports_and_is_stored_as_any_model_is(tmp_path):
    run_command("snli", "export", f"--model={MODELS / 'roberta'}", f"--export_dir={tmp_path}")
    PairClassifier.load(MODELS / "roberta").save(tmp_path / "model")
    task = PairClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(probabilities(task), expected("roberta", task.labels), atol=1e-5)
    odd = [("", ""), ("x" * 5000, "y " * 200), ("A dog runs. " * 99 + "A man sits.", "A man")]
    check_export(tmp_path / "1", task, [*PAIRS, *odd], sizes=(1, 64))


def test_training_goes_on_from_its_weights_under_mixed_precision():
    start = PairClassifier.load(MODELS / "bert")
    rows = [(*pair, x) for pair, x in zip(PAIRS, start.labels, strict=True)]
    run = trainer(
        "snli", rows, start=start, epochs=60, learning_rate=0.02, precision="mixed_float16"
    )
    np.testing.assert_allclose(probabilities(run.objective.task), probabilities(start), atol=1e-6)
    losses = [metrics["loss"] for metrics in steps(run)]
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 1.5


def test_the_older_tokeniser_files_give_the_same(tmp_path):
    shutil.copytree(MODELS / "roberta", tmp_path, dirs_exist_ok=True)
    model = json.loads((tmp_path / "tokenizer.json").read_bytes())["model"]
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "vocab.json").write_text(json.dumps(model["vocab"]))
    lines = ["#version: 0.2", *map(" ".join, model["merges"]), ""]
    (tmp_path / "merges.txt").write_text("\n".join(lines), "utf-8", newline="\r\n")
    old, new = (PairClassifier.load(folder) for folder in (tmp_path, MODELS / "roberta"))
    assert old.vocabulary.tokens == new.vocabulary.tokens


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"model_type": "deberta-v2"}, "is a deberta-v2 model"),
        ("config.json", {"architectures": ["RobertaModel"]}, "no classification head"),
        ("config.json", {"id2label": {"0": "score"}}, "gives scores"),
        ("config.json", {"problem_type": "multi_label_classification"}, "gives scores"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act relu"),
        ("tokenizer.json", {"added_tokens": [{"special": False}]}, "added tokens"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, "its own way"),
        ("config.json", {}, "has no model.safetensors"),
    ],
)
def test_what_cannot_load_is_refused_before_its_weights_are_needed(tmp_path, name, change, message):
    changed_copy(tmp_path, "roberta", name, lambda stored: stored.update(change))
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=message):
        PairClassifier.load(tmp_path)
