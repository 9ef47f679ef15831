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
    stored = json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}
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


@pytest.fixture(scope="module")
def minilm():
    return PairClassifier.load("hf://cross-encoder/nli-MiniLM2-L6-H768")


def test_a_model_on_the_hub_entails_each_sentence_of_a_paragraph(minilm):
    sentences = [
        "Orders over 50 dollars ship for free.",
        "Standard delivery takes three to five working days.",
        "You may return most items within 30 days for a full refund.",
        "Sale items cannot be returned.",
        "Refunds go back to the card that you paid with.",
    ]
    results = minilm.predict([" ".join(sentences)] * 5, sentences)
    assert [(x["label"], x["evidence"]) for x in results] == [("entailment", x) for x in sentences]


def test_an_english_model_on_the_hub_refuses_other_scripts(minilm):
    results = minilm.predict(["猫在睡觉。", "Кот спит."], ["猫醒着。", "Кот не спит."])
    assert all(not result["label"] and "it knows Latin)" in result["error"] for result in results)


def test_a_model_on_the_hub_gives_what_transformers_gives(minilm):
    theirs = [[0.98160, 0.01803, 0.00037], [0.22385, 0.26315, 0.51300], [0.00063, 0.00490, 0.99447]]
    np.testing.assert_allclose(probabilities(minilm), theirs, atol=2e-5)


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
        ("config.json", {"pad_token_id": 0}, "pad_token_id 0"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"id2label": None, "num_labels": 1}, "gives scores"),
        ("config.json", {"tokenizer_class": "GPT2Tokenizer"}, "tokenizer_class GPT2"),
        ("tokenizer_config.json", {"tokenizer_class": "BertTokenizer"}, "tokenizer_class Bert"),
        ("tokenizer_config.json", {"add_prefix_space": True}, "add_prefix_space"),
        ("tokenizer_config.json", {"cls_token": {"content": "</s>"}}, "cls_token </s>"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"9": {"special": False}}}, "added"),
        ("config.json", {}, "has no model.safetensors"),
    ],
)
def test_what_cannot_load_is_refused_before_its_weights_are_needed(tmp_path, name, change, message):
    changed_copy(tmp_path, "roberta", name, lambda stored: stored.update(change))
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=message):
        PairClassifier.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_input_names": ["input_ids", "attention_mask"]}, "without token_type_ids"),
        ({"tokenizer_class": "DistilBertTokenizerFast"}, "tokenizer_class DistilBert"),
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class BertJapanese"),
        ({"do_lower_case": False}, "tokenizer.json has lowercase True"),
        ({"strip_accents": False}, "strip_accents False"),
        ({"tokenize_chinese_chars": False}, "tokenize_chinese_chars False"),
    ],
)
def test_a_bert_that_transformers_would_read_otherwise_is_refused(tmp_path, change, message):
    changed_copy(tmp_path, "bert", "tokenizer_config.json", lambda stored: stored.update(change))
    with pytest.raises(InputError, match=message):
        PairClassifier.load(tmp_path)


def test_a_head_is_never_cut_to_fewer_labels(tmp_path):
    def load(**labels):
        change = {"id2label": None, **labels}
        return PairClassifier.load(
            changed_copy(tmp_path, "bert", "config.json", lambda x: x.update(change))
        )

    task, names = (
        load(num_labels=3),
        json.loads((MODELS / "bert/config.json").read_bytes())["id2label"],
    )
    assert task.labels == ["LABEL_0", "LABEL_1", "LABEL_2"]
    in_order = [names[number].lower() for number in "012"]
    np.testing.assert_allclose(probabilities(task), expected("bert", in_order), atol=1e-5)
    with pytest.raises(InputError, match=r"a head for 3 labels, but its config\.json gives 2"):
        load()
