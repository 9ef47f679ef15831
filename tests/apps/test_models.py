"""The apps' models are plain Keras. These tests run on every back end that the layers' do."""

import keras
import numpy as np
import pytest

from nli_apps import autosum, snli
from nli_apps.flag_parsing import parse
from tests.apps.running import SETTINGS

IDS = np.int32([[2, 5, 6, 3], [2, 7, 3, 0]])


def reference(app, *arguments):
    given, *_ = parse(SETTINGS[app], [f"--flagfile=builtin:flags/{app}_reference.cfg", *arguments])
    return SETTINGS[app].of(given)


def pair_model(*arguments):
    settings = reference("snli", *arguments).values_in(snli.Architecture)
    design = snli.Design(**settings, int8_embeddings=False, backbone=None)
    return snli.build_model(design, vocabulary_size=10, label_count=3)


def summary_model(*arguments):
    settings = reference("autosum", *arguments).values_in(autosum.Architecture)
    return autosum.build_model(autosum.Architecture(**settings), 10, None)


def bilstm(inputs):
    return 2 * 4 * 128 * (inputs + 128 + 1)


@pytest.mark.parametrize(
    ("argument", "joined", "extra"),
    [
        ("--architecture=attention", 4096, 0),
        ("--attention_heads=4", 4096, 0),
        ("--enhance_terms=x,aligned", 2048, 0),
        ("--architecture=last_state", 512, 0),
        ("--architecture=mean_pooling", 512, 0),
        ("--encoder=transformer", 4096, 301 * 256 + 2 * (12 * 256 + 13) * 256 + 512 - bilstm(300)),
        ("--architecture=esim", 1024, 1025 * 128 + bilstm(128)),
    ],
)
def test_pair_models_have_the_recipes_sizes_and_ignore_padding(argument, joined, extra):
    model = pair_model(argument)
    assert model.count_params() == 10 * 300 + bilstm(300) + extra + (joined + 1) * 512 + 513 * 3
    # JAX would compile each eager op on its own.
    predict = model.predict_on_batch if keras.backend.backend() == "jax" else model
    padded, bare = (predict({"premise": x, "hypothesis": x[:, 1:]}) for x in (IDS, IDS[1:, :3]))
    np.testing.assert_allclose(*map(keras.ops.convert_to_numpy, (padded[1:], bare)), atol=1e-5)


def test_a_transformers_first_steps_do_not_overshoot():
    keras.utils.set_random_seed(0)
    model, random = pair_model("--encoder=transformer"), np.random.default_rng(0)
    ids = {name: random.integers(1, 10, (192, 6)) for name in ("premise", "hypothesis")}
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    history = model.fit(ids, random.integers(0, 3, 192), batch_size=8, verbose=0)
    # Guessing costs log 3. States of unit variance cost six times that.
    assert history.history["loss"][0] < 2 * np.log(3)


def gru(inputs):
    return 3 * 256 * (inputs + 256 + 2)


@pytest.mark.parametrize(
    ("argument", "decoder"),
    [
        ("--attention", gru(256 + 512) + (257 + 512 + 1) * 256 + 1025 * 256 + 257 * 10),
        ("--tie_weights", gru(256 + 512) + (257 + 512 + 1) * 256 + 1025 * 256 + 10),
        ("--noattention", gru(256) + 513 * 256 + 257 * 10),
    ],
)
def test_summarisers_have_the_recipes_sizes(argument, decoder):
    assert summary_model(argument).count_params() == 10 * 256 + 2 * gru(256) + 513 * 256 + decoder


@pytest.mark.parametrize("architecture", ["attention", "convolutional"])
def test_a_pair_model_trains_with_fit(architecture):
    model = pair_model(
        f"--architecture={architecture}", "--units=4", "--dropout=0", "--head_dropout=0"
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    history = model.fit({"premise": IDS, "hypothesis": IDS}, np.arange(2), epochs=9, verbose=0)
    assert history.history["loss"][-1] < history.history["loss"][0]


def test_a_summariser_trains_with_fit():
    model = summary_model("--units=4", "--pointer", "--dropout=0", "--attention_dropout=0")
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    inputs = {"source": IDS, "source_ids": IDS, "previous_ids": IDS[:, :2]}
    history = model.fit(inputs, IDS[:, 1:3], epochs=9, verbose=0)
    assert history.history["loss"][-1] < history.history["loss"][0]
