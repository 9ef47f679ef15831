import math

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from keras import ops

from nli_layers import BahdanauAttention, BeamSearchDecoder
from tests.layers.arrays import assert_close, seeds, to_numpy
from tests.layers.toy_models import (
    END,
    LENGTH,
    START,
    VOCAB,
    WIDTH,
    A,
    B,
    RandomModel,
    legal_sequences,
    table_search,
)

# A is the likelier start, but only B leads to a confident end.
GARDEN_PATH = {START: [0, 0, 0.6, 0.4], A: [0, 0.4, 0.3, 0.3], B: [0, 0.9, 0.05, 0.05]}
# Ending at once is likeliest, but A B END is nearly as likely and three times as long.
SHORT_OR_LONG = {START: [0, 0.55, 0.45, 0], A: [0, 0, 0, 1], B: [0, 1, 0, 0]}
LOOP = {START: [0, 0, 1, 0], A: [0, 0.01, 0.09, 0.9], B: [0, 0.01, 0.98, 0.01]}


def test_a_beam_finds_what_greedy_search_misses():
    assert table_search(GARDEN_PATH, beam_width=1)[0] == [[A, END]]
    sequences, scores = table_search(GARDEN_PATH, beam_width=2, num_best=2)
    assert sequences == [[B, END], [A, END]]
    assert_close(scores, np.log([0.36, 0.24]))


@pytest.mark.parametrize(("form", "alpha", "divisor"), [("power", 1, 3), ("gnmt", 2, 16 / 9)])
def test_the_search_goes_on_after_the_top_beam_ends(form, alpha, divisor):
    assert table_search(SHORT_OR_LONG, beam_width=2)[0] == [[END]]
    options = {"length_penalty": alpha, "length_form": form}
    sequences, scores = table_search(SHORT_OR_LONG, beam_width=2, **options)
    assert sequences == [[A, B, END]]
    assert scores[0] == pytest.approx(math.log(0.45) / divisor)
    assert table_search(SHORT_OR_LONG, beam_width=1, **options)[0] == [[END]]


@pytest.mark.skipif(keras.backend.backend() == "jax", reason="JAX traces the loop, even eagerly")
def test_the_search_stops_once_no_live_beam_can_win():
    calls = []
    table_search(GARDEN_PATH, calls, beam_width=3, max_length=50)
    assert len(calls) == 2


def test_a_sequence_is_finished_at_max_length_without_an_end_token():
    sequences, scores = table_search(LOOP, beam_width=2, max_length=4)
    assert sequences == [[A, B, A, B]]
    assert scores[0] == pytest.approx(math.log(0.9 * 0.98 * 0.9))


def test_refilling_keeps_the_extension_that_an_end_pushed_out():
    rows = {START: [0, 0.4, 0.31, 0.29], A: [0.25] * 4, B: [0, 1, 0, 0]}
    options = {"beam_width": 2, "length_penalty": 1, "max_length": 2}
    assert table_search(rows, **options)[0] == [[END]]
    sequences, scores = table_search(rows, refill=True, **options)
    assert sequences == [[B, END]] and scores[0] == pytest.approx(math.log(0.29) / 2)


def test_blocking_breaks_a_loop():
    assert table_search(LOOP, beam_width=1, no_repeat_ngram=2)[0] == [[A, B, A, A, END]]
    assert table_search(LOOP, beam_width=1, no_repeat_ngram=1)[0] == [[A, B, END]]


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ({"banned_ids": [START, END, A, B]}, [END]),
        ({"banned_ids": [B], "min_length": 5, "no_repeat_ngram": 1}, [A, END]),
    ],
)
def test_no_legal_token_still_ends_in_a_finite_result(constraints, expected):
    sequences, scores = table_search(LOOP, beam_width=3, num_best=2, **constraints)
    assert sequences == [expected, []]
    assert_close(scores, np.array([-1e4, -1e9]))


EVERYTHING = {
    "length_penalty": 1.2,
    "coverage_penalty": 0.3,
    "min_length": 2,
    "no_repeat_ngram": 2,
    "banned_ids": [START],
}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"length_penalty": 0.7},
        {"length_penalty": 2.0, "length_form": "gnmt"},
        {"coverage_penalty": 0.8},
        {"min_length": 3, "no_repeat_ngram": 3},
        EVERYTHING,
    ],
    ids=str,
)
@settings(max_examples=4)
@given(seed=seeds)
def test_a_wide_beam_equals_exhaustive_search(options, seed):
    model = RandomModel(seed)
    found = model.search(beam_width=VOCAB * 27, num_best=5, **options)
    for row in range(2):
        ranked = sorted((-model.score(row, s, **options), s) for s in legal_sequences(**options))
        pairs = zip(found.ids[row], found.lengths[row], strict=True)
        assert [list(ids[:length]) for ids, length in pairs] == [s for _, s in ranked[:5]]
        assert_close(found.scores[row], np.array([-score for score, _ in ranked[:5]]), 1e-4)


@settings(max_examples=5)
@given(seeds)
def test_width_one_is_greedy_search_under_any_penalty(seed):
    model = RandomModel(seed, rows=5)
    found = model.search(max_length=7, beam_width=1, length_penalty=1.5, coverage_penalty=0.5)
    for row in range(5):
        tokens = []
        while len(tokens) < 7 and END not in tokens:
            tokens.append(model.forced(row, tokens)[0][-1].argmax())
        assert list(found.ids[row, 0]) == tokens + [0] * (7 - len(tokens))


@settings(max_examples=4)
@given(seeds)
def test_a_narrow_beam_gives_forced_scores_and_the_same_alone_as_in_a_batch(seed):
    model = RandomModel(seed, rows=3)
    options = EVERYTHING | {
        "max_length": 7,
        "beam_width": 3,
        "num_best": 2,
        "return_attention": True,
    }
    found = model.search(**options)
    assert_close(model.search(slice(1, 2), **options), [field[1:2] for field in found])
    for row, rank in np.ndindex(3, 2):
        tokens = list(found.ids[row, rank, : found.lengths[row, rank]])
        assert found.scores[row, rank] == pytest.approx(model.score(row, tokens, **options), 1e-4)
        attention = found.attention[row, rank, : len(tokens)][:, model.mask[row]]
        assert_close(attention, model.forced(row, tokens[:-1])[1])


def test_a_keras_mask_on_a_constant_reaches_the_step():
    memory = keras.layers.Embedding(3, 2, mask_zero=True)(ops.array([[1, 2, 0]]))
    attention = BahdanauAttention(2)

    def step(ids, state, memory):
        return ops.zeros((2, VOCAB)), state, attention(state, memory)[1]

    search = BeamSearchDecoder(step, START, END, 2, 2, min_length=2, return_attention=True)
    weights = to_numpy(search(ops.ones((1, 2)), memory).attention)
    assert weights[..., :2].all() and not weights[..., 2].any()


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="SavedModels are TensorFlow's")
def test_a_saved_model_searches_any_batch_size_and_source_length(tmp_path):
    import tensorflow as tf

    model = RandomModel(0, rows=3)
    options = EVERYTHING | {"num_best": 2, "return_attention": True}
    search = BeamSearchDecoder(model.step, START, END, LENGTH, **options)
    hidden = tf.TensorSpec([None, WIDTH])
    constants = {
        "memory": tf.TensorSpec([None, None, WIDTH]),
        "mask": tf.TensorSpec([None] * 2, bool),
    }
    module = tf.Module()
    module.search = tf.function(
        lambda *inputs: tuple(search(*inputs)),
        input_signature=[{"hidden": hidden, "history": (hidden,)}, constants],
    )
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert_close(to_numpy(loaded.search(*model.inputs())), model.search(**options))
    state, constants = model.inputs(slice(1, 2))
    unpadded = loaded.search(state, {name: x[:, :2] for name, x in constants.items()})
    assert_close(to_numpy(unpadded)[:3], model.search(slice(1, 2), **options)[:3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beam_width": 2, "num_best": 3}, "num_best=3"),
        ({"min_length": 7}, "min_length=7"),
        ({"length_penalty": -1}, "length_penalty=-1"),
        ({"length_form": "wu"}, "length_form='wu'"),
        ({"coverage_penalty": 0.1}, "must return"),
        ({"start_id": [0, 2]}, "`start_id` must be one token id.*`prefix`"),
        ({"start_id": np.array([0, 2])}, "`start_id` must be one token id"),
        ({"end_id": 4}, "vocabulary, which has 4 tokens"),
        ({"end_id": [1, -1]}, "none below zero"),
        ({"end_id": []}, "at least one"),
        ({"banned_ids": [[2, 3]]}, "`banned_ids` must be a token id or a flat list"),
        ({"repetition_penalty": 0}, "repetition_penalty=0"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        table_search(LOOP, **options)


@pytest.mark.parametrize(
    ("state", "logits_shape", "message"),
    [
        ({"step": (), "hidden": (1, 2)}, (2, 4), "repeat a scalar for each row"),
        ({"a": (1, 2), "b": (3, 2)}, (2, 4), "the batch as its first axis"),
        ({"a": (1, 2)}, (2, 1, 4), r"logits of shape \[rows, vocab\]"),
        ({"a": (1, 2)}, (4,), r"logits of shape \[rows, vocab\]"),
        ({"a": (1, 2)}, (1, 4), r"logits of shape \[rows, vocab\]"),
    ],
)
def test_a_state_or_logits_of_the_wrong_shape_are_named(state, logits_shape, message):
    search = BeamSearchDecoder(lambda _, own, __: (ops.zeros(logits_shape), own), 0, 1, 3, 2)
    with pytest.raises(ValueError, match=message):
        search({name: ops.zeros(shape) for name, shape in state.items()})


@pytest.mark.parametrize("name", ["step", "adjust"])
def test_a_closure_is_refused_when_it_is_saved(name, tmp_path):
    functions = {"step": stay_put} | {name: lambda first, second, third: first}
    search = BeamSearchDecoder(start_id=0, end_id=1, max_length=2, **functions)
    holder = keras.Sequential([search])
    with pytest.raises(ValueError, match=f"To be saved, `{name}` must be a layer"):
        holder.save(tmp_path / "model.keras")


@keras.saving.register_keras_serializable(package="tests")
def stay_put(ids, state, constants):
    return state, state
