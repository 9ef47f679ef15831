"""`snli.train` and `autosum.train`, as a notebook calls them."""

import csv
import gc
import logging
import os
import signal
import sys

import keras
import numpy as np
import pandas
import pytest
import tensorflow as tf
from keras import layers
from tensorflow.python.framework import config
from tensorflow.python.ops import gen_math_ops

from nli_apps import snli
from nli_layers import MaskedPooling
from nli_layers.errors import InputError
from nli_layers.tasks import PairClassifier
from tests.apps.running import trainer
from tests.manual import python_blocks
from tests.serving.exports import check_export
from tests.shipped import sample

ROWS = [
    (f"{place}有一只{animal}", f"那里{word}动物", label)
    for place in ("门口", "山上", "河边", "家里", "路上")
    for animal in "猫狗牛羊"
    for word, label in (("有", "对"), ("无", "错"))
]
QUICK = {"batch_size": 8, "learning_rate": 0.02, "patience": 0}


def process_state():
    return (
        (list(sys.argv), dict(os.environ), gc.get_threshold(), csv.field_size_limit()),
        (np.random.get_state()[1].tolist(), keras.config.dtype_policy().name),
        (config.is_op_determinism_enabled(), tf.config.optimizer.get_experimental_options()),
        (gen_math_ops.add_n, signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)),
        [(x.level, x.handlers, x.propagate) for x in map(logging.getLogger, ("nli_layers", ""))],
    )


def own_model(design, vocabulary_size, label_count):
    ids = {x: keras.Input((None,), dtype="int32", name=x) for x in ("premise", "hypothesis")}
    embed = layers.Embedding(vocabulary_size, 8, mask_zero=True, name="embedding")
    read = layers.Bidirectional(layers.LSTM(4, "relu", return_sequences=True))
    pooled = MaskedPooling()(read(embed(ids["hypothesis"])))
    joined = layers.Concatenate()([pooled, MaskedPooling()(embed(ids["premise"]))])
    return keras.Model(ids, layers.Dense(label_count, name="logits")(joined))


def test_a_users_own_model_trains_on_rows_in_memory_and_leaves_no_trace(folder, no_report, capsys):
    gc.set_threshold(99_999)
    before = process_state()
    frame = pandas.DataFrame(ROWS, columns=["前提", "假设", "标签"])
    task = snli.train(ROWS, dev_data=frame, test_data=None, build=own_model, epochs=6, **QUICK)
    assert process_state() == before
    assert "Epoch 6: loss" in capsys.readouterr().err
    assert (task.labels, task.languages.scripts) == (["对", "错"], ["Han"])
    metrics = task.evaluate(frame.to_dict("records"))
    assert (metrics["accuracy"], metrics["rows_also_in_training"]) == (1, 40)

    # What is served is what Keras computes, though the cell is not the usual one.
    texts = dict(zip(task.example, map(tf.constant, zip(*ROWS[:3], strict=True)), strict=False))
    ids = {k: task.vocabulary.ids(task.tokenize(x)[0]).to_tensor() for k, x in texts.items()}
    served = [
        result["probabilities"] for result in task.predict(*(x.numpy() for x in texts.values()))
    ]
    np.testing.assert_allclose(served, tf.nn.softmax(task.model(ids) / task.temperature), atol=1e-5)
    check_export(folder / "saved_models/snli/1", task, [row[:2] for row in ROWS[:3]], sizes=[3])

    with pytest.raises(InputError, match="build: own_model, now None"):
        snli.train(ROWS, dev_data=frame, epochs=6, **QUICK)
    with pytest.raises(InputError, match="was built by own_model"):
        snli.train(ROWS, init_from="runs/snli/model", run_dir="other")
    more = [(a + "和鸡", b, {"对": "对", "错": "否"}[label]) for a, b, label in ROWS]
    settings = {"init_from": "runs/snli/model", "run_dir": "next", "export_dir": None}
    tuned = snli.train(more, build=own_model, epochs=1, learning_rate=0, **settings)
    assert tuned.vocabulary.tokens == [*task.vocabulary.tokens, "和", "鸡"]
    np.testing.assert_array_equal(tuned.model.get_weights()[1], task.model.get_weights()[1])


def without_logits(*sizes):
    model = own_model(*sizes)
    return keras.Model(model.input, model.get_layer("logits").input)


def with_code(*sizes):
    model = own_model(*sizes)
    return keras.Model(model.input, layers.Lambda(lambda x: x)(model.output))


@pytest.mark.parametrize(
    ("build", "message"),
    [(without_logits, 'needs a layer named "logits"'), (with_code, "cannot be stored and loaded")],
)
def test_a_model_that_could_not_be_used_is_refused_before_training(folder, build, message):
    with pytest.raises(InputError, match=message):
        snli.train(ROWS, build=build)
    assert not list(folder.rglob("checkpoint.npz"))


def test_an_encoder_is_one_entry_in_the_table(monkeypatch):
    def convolution(design, pair):
        return snli.both(layers.Conv1D(design.units, 1, name="encoder"), pair)

    monkeypatch.setitem(snli.ENCODERS, "convolution", convolution)
    task = trainer("snli", ROWS, encoder="convolution", architecture="mean_pooling").objective.task
    assert isinstance(task.model.get_layer("encoder"), layers.Conv1D)


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ((None, "b", "neutral"), "the premise is empty"),
        (("a", "b", float("nan")), "the label is empty"),
        (("a", ["b"], "neutral"), "the hypothesis is a list"),
        (("a", "b", "neutral", "d"), r"expected a dictionary, or \(premise, hypothesis, label\)"),
        ({"premise": "a", "label": "neutral"}, "no hypothesis column"),
    ],
)
def test_rows_in_memory_pass_the_checks_of_a_file(folder, row, fault):
    with pytest.raises(InputError, match=f"^the train data, row 41: {fault}.*`skip_bad_rows`"):
        snli.train([*ROWS, row])


def test_evaluate_gives_the_same_for_a_file_and_for_its_rows_in_any_form():
    task, path = PairClassifier.load(), sample("snli", "dev")
    frame = pandas.read_json(path, lines=True)[["premise", "hypothesis", "label"]]
    numbered = frame.assign(label=frame["label"].map(task.labels.index))
    expected = task.evaluate(path)
    assert expected["rows"] == 30
    for rows in (frame, frame.to_numpy(), dict(frame), frame.set_axis(range(3), axis=1)):
        assert task.evaluate(rows) == expected
    renamed = numbered.rename(columns={"premise": "text"})
    assert task.evaluate(renamed, premise_column="text", label_names=task.labels) == expected
    with pytest.raises(TypeError, match="premis_column"):
        task.evaluate(frame, premis_column="text")


def test_the_manuals_training_examples_run(folder, no_report):
    scope = {}
    for block in python_blocks("docs/python.md")[1:]:
        exec(block, scope)
    assert scope["classifier"].settings["build"] == "bag_of_words"
    assert scope["classifier"].labels == ["entailment", "contradiction"]


def test_the_readmes_training_example_runs(folder, no_report, monkeypatch):
    monkeypatch.setattr(PairClassifier, "export", lambda *_: "elsewhere")
    for name in ("train", "test"):
        pandas.read_json(sample("snli", "dev"), lines=True).to_csv(f"{name}.csv")
    scope = {}
    exec(python_blocks("README.md")[1], scope)
    assert scope["accuracy"] > 0.6
