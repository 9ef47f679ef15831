import csv
import json

import numpy as np
import pytest
import tensorflow as tf

from nli_apps import snli
from nli_layers.errors import InputError
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.zero_shot import Question
from tests.apps.running import run_command
from tests.serving.exports import check_graph
from tests.tasks.pairs.test_hugging_face import MODELS

PRESET = "--model=builtin:presets/snli"
LABELS, TEMPLATE = ["music", "a dog", "children"], "It is {}."
# The second takes more than half of the tiny model's positions, and is a long premise.
TEXTS = ["A man plays a guitar.", "A man plays.   " * 12 + "The dog is asleep."]
# What transformers 5.27's pipeline gave, without and with `multi_label`.
THEIR_SHARES = [[0.33454, 0.329079, 0.336381], [0.333157, 0.334228, 0.332615]]
THEIR_OWN = [[0.429492, 0.420779, 0.431021], [0.384966, 0.387279, 0.385351]]


@pytest.fixture(scope="module")
def tiny():
    return PairClassifier.load(MODELS / "deberta")


def column(results, key):
    return [result[key] for result in results]


def test_it_reads_whole_texts_and_gives_the_pipelines_numbers(tiny):
    results = tiny.classify(TEXTS, LABELS, TEMPLATE)
    np.testing.assert_allclose(column(results, "probabilities"), THEIR_SHARES, atol=2e-6)
    pairs = tiny.predict(TEXTS[:1] * 3, list(map(TEMPLATE.format, LABELS)))
    assert results[0]["entailment"] == pytest.approx([x["probabilities"][0] for x in pairs], 1e-5)
    assert column(results, "label") == [LABELS[n] for n in np.argmax(THEIR_SHARES, axis=1)]
    assert column(results, "evidence") == TEXTS and not any(column(results, "truncated"))
    several = tiny.classify(TEXTS, LABELS, TEMPLATE, multi_label=True)
    one = tiny.classify(TEXTS, LABELS[:1], TEMPLATE)
    np.testing.assert_allclose(column(several, "probabilities"), THEIR_OWN, atol=2e-6)
    np.testing.assert_allclose(column(one, "probabilities"), np.array(THEIR_OWN)[:, :1], atol=2e-6)


def test_a_text_past_the_models_positions_is_truncated_and_spoils_no_other(tiny):
    long, short, empty = tiny.classify(["a " * 500, TEXTS[0], None], LABELS, TEMPLATE)
    assert long["truncated"] and long["label"] and not short["truncated"]
    assert short["probabilities"] == pytest.approx(THEIR_SHARES[0], abs=2e-6)
    assert (empty["label"], empty["error"]) == ("", "the text is empty")
    assert empty["entailment"] == [0, 0, 0]


@pytest.mark.parametrize(
    ("multi_label", "threshold", "chosen"),
    [
        (False, None, {"label": 7}),
        (False, 0.65, {"label": 9}),
        (False, 0.8, {"label": ""}),
        (True, None, {"label": 9, "labels": [9, 7]}),
        (True, 0.1, {"label": 9, "labels": [9, 7, 8]}),
        (True, 0.8, {"label": "", "labels": []}),
    ],
)
def test_a_label_fits_if_its_entailment_reaches_the_threshold(multi_label, threshold, chosen):
    question = Question.of([7, 8, 9], "{} stars {x}", multi_label, threshold)
    scores = {"probabilities": [0.5, 0.2, 0.3], "entailment": [0.6, 0.1, 0.7], "error": ""}
    scores["multi_label_probabilities"] = [0.95, 0.9, 0.99]
    result = question.answer(scores)
    assert {key: x for key, x in result.items() if key not in scores} == chosen
    assert "error" not in result and question.hypotheses[0] == "7 stars {x}"


def test_one_label_can_fail_to_fit():
    question = Question.of(["spam"], "{}", False, None)
    scores = {"probabilities": [1], "multi_label_probabilities": [0.9], "error": ""}
    answers = (question.answer(scores | {"entailment": [x]}) for x in (0.4, 0.6))
    assert [(x["label"], x["probabilities"]) for x in answers] == [("", [0.9]), ("spam", [0.9])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "a "],), "a list of different names"),
        (([1, "1"],), "a list of different names"),
        (("ab",), "a list of different names"),
        ((["a", None],), "a list of different names"),
        ((["a"], "About it."), "needs {}"),
        ((["a"], "{}", False, 50), "from 0 to 1"),
    ],
)
def test_it_names_what_is_wrong(tiny, arguments, message):
    with pytest.raises(InputError, match=message):
        tiny.classify(["text"], *arguments)


def test_a_model_of_other_labels_cannot_classify():
    task = PairClassifier.load(MODELS / "distilbert")
    with pytest.raises(InputError, match="needs a model with the label entailment"):
        task.classify(["text"], LABELS)
    assert not task.more_signatures()


def test_the_export_has_a_signature_for_it(tiny, tmp_path):
    check_graph(export := tiny.export(tmp_path))
    loaded = tf.saved_model.load(str(export))
    signature, hypotheses = loaded.signatures["classify"], [TEMPLATE.format(x) for x in LABELS]
    texts, rows = tf.constant([*TEXTS, "A dog."]), [hypotheses, hypotheses[::-1], ["a", "", "b"]]
    outputs = signature(text=texts, hypotheses=tf.constant(rows))
    shares = [THEIR_SHARES[0], THEIR_SHARES[1][::-1], [1 / 3] * 3]
    np.testing.assert_allclose(outputs["probabilities"], shares, atol=2e-6)
    separate = outputs["multi_label_probabilities"][::2]
    np.testing.assert_allclose(separate, [THEIR_OWN[0], [0] * 3], atol=2e-6)
    empty = signature(text=texts[:0], hypotheses=tf.constant(rows)[:0])
    assert empty["probabilities"].shape == (0, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one row for each text"):
        signature(text=texts[:2], hypotheses=tf.constant(rows))


def test_the_command_takes_a_text_or_a_file(tmp_path):
    labels, text = "--labels=sports,food", "The striker scored twice in the football final."
    result = json.loads(run_command("snli", "classify", text, labels, PRESET).out)
    assert [result] == snli.classify([text], ["sports", "food"], model="builtin:presets/snli")
    assert result["label"] == "sports"
    (tmp_path / "in.csv").write_text('id,Text\n7,"We had soup, bread and cheese for lunch."\n8,\n')
    files = f"--input={tmp_path / 'in.csv'}", f"--output={tmp_path / 'out.csv'}"
    run_command("snli", "classify", labels, PRESET, *files, "--multi_label", "--threshold=0")
    first, second = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (first["id"], first["label"], first["labels"]) == ("7", "food", "food, sports")
    assert (
        float(first["probability_food"])
        > float(first["entailment_food"])
        > float(first["entailment_sports"])
    )
    assert (second["label"], second["labels"], second["error"]) == ("", "", "the text is empty")


def test_without_a_network_the_error_offers_the_preset(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    errors = run_command("snli", "classify", "A text.", "--labels=a,b", status=1).err
    assert "DeBERTa-v3-base-mnli-fever-anli" in errors
    assert f"{PRESET} needs no network, but is much less accurate" in errors
