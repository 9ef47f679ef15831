import collections

import numpy as np
import pytest
from keras import ops

from nli_layers import SamplingDecoder
from tests.layers.arrays import assert_close, to_numpy, to_tensors
from tests.layers.toy_models import END, START, A, B, RandomModel, table_search

FIRST = np.array([0.1, 0.2, 0.4, 0.3])
DRAWS = 2000


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, FIRST),
        ({"temperature": 0.5}, FIRST**2),
        ({"top_k": 3}, [0, 0.2, 0.4, 0.3]),
        ({"top_k": 9}, FIRST),
        ({"top_p": 0.5}, [0, 0, 0.4, 0.3]),
        ({"top_p": 0.01}, [0, 0, 1, 0]),
        # The likeliest token holds 0.16 / 0.30 at this temperature, and 4 / 7 of the best two.
        ({"temperature": 0.5, "top_p": 0.5}, [0, 0, 1, 0]),
        ({"top_k": 2, "top_p": 0.55}, [0, 0, 1, 0]),
        ({"banned_ids": [A], "top_k": 2}, [0, 0.2, 0, 0.3]),
    ],
    ids=str,
)
def test_evenly_spread_numbers_give_each_token_its_share(options, weights):
    def step(ids, state, constants):
        return state, state

    logits = to_tensors(np.log(np.tile(FIRST, (DRAWS, 1))).astype("float32"))
    uniforms = to_tensors(((np.arange(DRAWS) + 0.5) / DRAWS).astype("float32")[:, None, None])
    found = to_numpy(SamplingDecoder(step, START, END, 1, **options)(logits, uniforms=uniforms))
    shares = np.bincount(found.ids.ravel(), minlength=4) / DRAWS
    assert_close(shares, np.divide(weights, np.sum(weights)), 1e-3)
    assert_close(found.scores.ravel(), np.log(FIRST)[found.ids.ravel()])


def test_whole_sequences_come_as_often_as_they_are_likely():
    chain = {START: [0, 0, 0.6, 0.4], A: [0, 0.5, 0, 0.5], B: [0, 1, 0, 0]}
    samples, _ = table_search(chain, kind=SamplingDecoder, num_samples=DRAWS, seed=0)
    counts = collections.Counter(map(tuple, samples))
    expected = {(A, END): 0.3, (A, B, END): 0.3, (B, END): 0.4}
    assert {key: count / DRAWS for key, count in counts.items()} == pytest.approx(
        expected, abs=0.04
    )


def test_one_choice_is_greedy_search():
    model = RandomModel(0, rows=5)
    found = SamplingDecoder(model.step, START, END, 7, top_k=1)(*model.inputs())
    assert_close(to_numpy(found), model.search(max_length=7, beam_width=1))


def test_a_seed_repeats_across_layers_and_each_call_draws_anew():
    model = RandomModel(0, rows=5)
    first, twin, other = (
        SamplingDecoder(model.step, START, END, 7, temperature=3, seed=seed) for seed in (1, 1, 2)
    )
    a, again, b, c = (to_numpy(x(*model.inputs()).ids) for x in (first, twin, first, other))
    assert (a == again).all() and (a != b).any() and (a != c).any()


def test_no_legal_token_ends_a_sample_as_it_ends_a_search():
    samples, scores = table_search({}, kind=SamplingDecoder, banned_ids=range(4))
    assert samples == [[END]] and scores[0] == -1e4


@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_k": -1}, {"top_p": 0}])
def test_mistakes_are_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must be"):
        SamplingDecoder(ops.add, START, END, 3, **options)
