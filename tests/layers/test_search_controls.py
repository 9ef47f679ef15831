"""Prompts, several ends, `adjust` and NaN, which search and sampling share."""

import numpy as np
import pytest
from hypothesis import given, settings
from keras import ops

from nli_layers import BeamSearchDecoder, SamplingDecoder
from tests.layers.arrays import assert_close, seeds, to_numpy, to_tensors
from tests.layers.toy_models import (
    END,
    LENGTH,
    START,
    VOCAB,
    A,
    B,
    RandomModel,
    add_bonuses,
    legal_sequences,
    table_search,
)

PROMPTS = [[A, B, A], [], [B]]
# With padding on the left, on the right and in the middle, which holds real ids.
PREFIX = np.int32([[B, A, B, B, A], [A, A, A, A, A], [A, A, B, A, A]])
PREFIX_MASK = np.array([[0, 1, 1, 0, 1], [0, 0, 0, 0, 0], [0, 0, 1, 0, 0]], bool)
EVERYTHING = {
    "end_id": [END, START],
    "adjust": add_bonuses,
    "repetition_penalty": 1.5,
    "no_repeat_ngram": 3,
    "min_length": 1,
    "length_penalty": 0.8,
    "coverage_penalty": 0.2,
}
each_search = pytest.mark.parametrize("kind", [BeamSearchDecoder, SamplingDecoder])


def prompted(model, kind, fed_by_search=False, **options):
    search = kind(model.step, START, **{"end_id": END, "max_length": LENGTH} | options)
    prompt = to_tensors({"prefix": PREFIX, "prefix_mask": PREFIX_MASK})
    if fed_by_search:
        return to_numpy(search(*model.inputs(), **prompt, prefix_read=0))
    return to_numpy(search(*model.after(PROMPTS), **prompt))


def sequences(found, row):
    pairs = zip(found.ids[row], found.lengths[row], strict=True)
    return [list(ids[:length]) for ids, length in pairs if length]


@pytest.mark.parametrize(
    ("options", "fed_by_search"),
    [
        ({}, False),
        ({"end_id": [END, B], "min_length": 2}, True),
        ({"adjust": add_bonuses}, False),
        ({"repetition_penalty": 2.0, "no_repeat_ngram": 2}, False),
        (EVERYTHING, False),
        (EVERYTHING | {"refill": True}, True),
    ],
)
@settings(max_examples=3)
@given(seed=seeds)
def test_a_wide_beam_from_prompts_equals_exhaustive_search(options, fed_by_search, seed):
    model = RandomModel(seed, rows=3)
    wide = {"beam_width": VOCAB * 27, "num_best": 3}
    found = prompted(model, BeamSearchDecoder, fed_by_search, **wide, **options)
    for row, prompt in enumerate(PROMPTS):
        legal = legal_sequences(prompt, **options)
        ranked = sorted((-model.score(row, s, prompt, **options), s) for s in legal)[:3]
        assert sequences(found, row) == [s for _, s in ranked]
        assert_close(found.scores[row], np.array([-score for score, _ in ranked]), 1e-4)


@pytest.mark.parametrize("fed_by_search", [False, True])
def test_samples_obey_the_constraints_and_score_as_the_search_would(fed_by_search):
    model, options = RandomModel(0, rows=3), EVERYTHING | {"return_attention": True}
    drawing = {"num_samples": 12, "temperature": 3.0, "seed": 0}
    found = prompted(model, SamplingDecoder, fed_by_search, **drawing, **options)
    for row, prompt in enumerate(PROMPTS):
        samples = sequences(found, row)
        assert len(samples) == 12 and len(set(map(tuple, samples))) > 1
        assert all(sample in list(legal_sequences(prompt, **options)) for sample in samples)
        expected = [model.score(row, sample, prompt, **options) for sample in samples]
        assert_close(found.scores[row], np.array(sorted(expected, reverse=True)), 1e-4)
        attention = found.attention[row, 0, : len(samples[0])][:, model.mask[row]]
        assert_close(attention, model.forced(row, samples[0][:-1], prompt)[1])


@pytest.mark.parametrize(
    ("kind", "options"),
    [(BeamSearchDecoder, {"num_best": 2}), (SamplingDecoder, {"num_samples": 2, "seed": 0})],
)
def test_dropping_finished_rows_changes_no_result(kind, options):
    model = RandomModel(0, rows=9)
    options = options | {"max_length": 9, "return_attention": True, "length_penalty": 0.5}
    found = [
        to_numpy(kind(model.step, START, END, drop_finished=drop, **options)(*model.inputs()))
        for drop in (False, True)
    ]
    assert len(set(found[0].lengths[:, 0])) > 2
    assert_close(*found)


def test_a_bonus_that_comes_late_still_wins():
    def late_bonus(log_probs, ids, position):
        return log_probs + ops.where(position == 3, 50.0, 0.0)

    even = {START: [0, 0.9, 0.1, 0], A: [0, 0.5, 0.5, 0]}
    assert len(table_search(even, beam_width=2, adjust=late_bonus)[0][0]) == 4


@each_search
@pytest.mark.parametrize("nans", [slice(3, 4), slice(None)], ids=["one logit", "all logits"])
def test_nan_shows_in_the_scores_of_its_own_row_alone(kind, nans):
    # Each row says A and then ends. The second meets NaN on the way.
    table = np.full((2, VOCAB, VOCAB), -np.inf, "float32")
    table[:, START, A], table[:, A, END] = 0, 0
    table[1, A, nans] = np.nan
    # What comes after an end is never read.
    table[:, END] = np.nan

    def step(ids, state, table):
        rows = ops.arange(ops.shape(ids)[0], dtype="int32") * VOCAB + ids
        return ops.take(ops.reshape(table, (-1, VOCAB)), rows, axis=0), state

    found = to_numpy(kind(step, START, END, 4)(ops.zeros((2, 1)), to_tensors(table)))
    assert found.scores[0, 0] == 0 and sequences(found, 0) == [[A, END]]
    assert np.isnan(found.scores[1]).all()


@each_search
def test_nan_from_adjust_shows_too(kind):
    _, scores = table_search({}, kind=kind, adjust=lambda log_probs, *_: log_probs * np.nan)
    assert np.isnan(scores).all()
