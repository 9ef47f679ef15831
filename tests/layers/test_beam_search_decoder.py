import itertools
import math

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from keras import ops

from nli_layers import BahdanauAttention, BeamSearchDecoder
from tests.layers.arrays import assert_close, normal, seeds, softmax, to_numpy, to_tensors

START, END, A, B = 0, 1, 2, 3
VOCAB, LENGTH, SOURCE, WIDTH = 4, 4, 3, 5


def table_search(rows, calls=None, **options):
    """Searches a chain whose next-token probabilities are `rows[token]`."""
    with np.errstate(divide="ignore"):
        table = to_tensors(np.log(np.float32([rows.get(token, [0.25] * 4) for token in range(4)])))

    def step(ids, state, constants):
        if calls is not None:
            calls.append(ids)
        return ops.take(table, ids, axis=0), state

    search = BeamSearchDecoder(step, START, END, **{"max_length": 6} | options)
    found = to_numpy(search(ops.zeros((1, 1))))
    sequences = [list(ids[:n]) for ids, n in zip(found.ids[0], found.lengths[0], strict=True)]
    return sequences, found.scores[0]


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


class RandomModel:
    """A recurrent model with nested state and attention, for the search and in NumPy."""

    def __init__(self, seed, rows=2):
        random = np.random.default_rng(seed)
        shapes = (VOCAB, WIDTH), (WIDTH, WIDTH), (WIDTH, VOCAB)
        self.weights = [normal(random, *shape) for shape in shapes]
        self.first, self.memory = normal(random, rows, WIDTH), normal(random, rows, SOURCE, WIDTH)
        self.mask = np.arange(SOURCE) < SOURCE - np.arange(rows)[:, None] % 2

    def step(self, ids, state, constants):
        embedding, recurrence, output = to_tensors(self.weights)
        hidden = ops.tanh(ops.take(embedding, ids, axis=0) + state["hidden"] @ recurrence)
        total = state["history"][0] + hidden
        scores = ops.sum(constants["memory"] * hidden[:, None], axis=-1)
        attention = ops.softmax(ops.where(constants["mask"], scores, -1e9))
        return (hidden + total / 2) @ output, {"hidden": hidden, "history": (total,)}, attention

    def inputs(self, rows=slice(None)):
        state = {"hidden": self.first[rows], "history": (0 * self.first[rows],)}
        return to_tensors((state, {"memory": self.memory[rows], "mask": self.mask[rows]}))

    def search(self, rows=slice(None), max_length=LENGTH, **options):
        search = BeamSearchDecoder(self.step, START, END, max_length, **options)
        return to_numpy(search(*self.inputs(rows)))

    def forced(self, row, tokens):
        """The log-probabilities and the attention after the start and after each of `tokens`."""
        embedding, recurrence, output = self.weights
        hidden, total, log_probs, attention = self.first[row], 0, [], []
        for token in (START, *tokens):
            hidden = np.tanh(embedding[token] + hidden @ recurrence)
            total = total + hidden
            log_probs.append(np.log(softmax((hidden + total / 2) @ output)))
            attention.append(softmax(self.memory[row, self.mask[row]] @ hidden))
        return np.array(log_probs), np.array(attention)

    def score(self, row, tokens, length_penalty=0, length_form="power", coverage_penalty=0, **_):
        log_probs, attention = self.forced(row, tokens[:-1])
        base = len(tokens) if length_form == "power" else (5 + len(tokens)) / 6
        total = log_probs[range(len(tokens)), tokens].sum() / base**length_penalty
        return total + coverage_penalty * np.log(np.minimum(attention.sum(axis=0), 1)).sum()


def legal_sequences(min_length=0, no_repeat_ngram=0, banned_ids=(), **_):
    words = [token for token in range(VOCAB) if token != END and token not in banned_ids]
    for count in range(min_length, LENGTH + 1):
        for body in itertools.product(words, repeat=count):
            tokens, n = (*body, END)[:LENGTH], no_repeat_ngram or LENGTH
            grams = [tokens[start : start + n] for start in range(len(tokens) - n + 1)]
            if len(set(grams)) == len(grams):
                yield list(tokens)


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
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        table_search(LOOP, **options)
