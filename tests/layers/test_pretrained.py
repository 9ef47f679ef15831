"""The pretrained families' layers, against their formulas. Their own numbers are tested with the
Hugging Face models."""

import itertools

import numpy as np
import pytest
import scipy.special

import nli_layers as nl
from nli_layers.layers.pretrained.deberta import distance_bucket
from tests.layers.arrays import assert_close, randomise, to_numpy, to_tensors

MASK = np.arange(11) < np.array([[11], [3], [7]])


def built(layer, *inputs):
    layer(*to_tensors(list(inputs)))
    randomise(layer, np.random.default_rng(1))
    return layer


def sequences(length=11):
    return np.random.default_rng(length).normal(size=(3, length, 10)).astype("float32")


def test_near_distances_have_a_bucket_each_and_far_ones_share():
    # 128 + ceil(127 * log(200 / 128) / log(511 / 128)) is 169.
    distances = [0, 1, -1, 128, 129, 200, -200, 511, 900, -511, -900]
    buckets = [256, 257, 255, 384, 385, 256 + 169, 256 - 169, 511, 511, 1, 0]
    assert [distance_bucket(distance, 256, 512) for distance in distances] == buckets


def test_deberta_scores_each_pair_of_tokens_by_its_formula():
    x = sequences()
    layer = built(nl.DebertaEncoder(1, 2, 13, num_buckets=4, max_distance=5), x)
    [block], states, table = layer.blocks, layer.norm(x[0]), layer.distance_norm(layer.distances)
    query, key, value = (to_numpy(f(states)) for f in (block.query, block.key, block.value))
    distance_query, distance_key = to_numpy(block.query(table)), to_numpy(block.key(table))
    attended = np.zeros_like(value)
    for head, i in itertools.product([slice(5), slice(5, 10)], range(11)):
        scores = []
        for j in range(11):
            p = distance_bucket(i - j, 4, 5)
            terms = query[i] * key[j] + query[i] * distance_key[p] + distance_query[p] * key[j]
            scores.append(terms[head].sum() / np.sqrt(15))
        attended[i, head] = scipy.special.softmax(scores) @ value[:, head]
    assert_close(to_numpy(layer(x, mask=MASK))[0], to_numpy(block(states, attended)), 1e-4)


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (lambda pooled: nl.BertEncoder(2, 2, 13, pooled=pooled), 1),
        (lambda pooled: nl.DebertaEncoder(1, 2, 13, kernel_size=3, pooled=pooled), 1),
        (lambda pooled: nl.BartDecoder(2, 2, 13, pooled=pooled), 2),
    ],
    ids=["bert", "deberta", "bart"],
)
def test_pooled_is_one_tokens_state_and_nan_stays_in_its_row(make, count):
    inputs = [sequences(), sequences(5)][:count]
    whole, pooled = (built(make(each), *inputs) for each in (False, True))
    mask = {"x_mask" if count == 2 else "mask": to_tensors(MASK)}
    states = to_numpy(whole(*to_tensors(inputs), **mask))
    wanted = states[range(3), MASK.sum(1) - 1] if count == 2 else states[:, 0]
    inputs[0][~MASK] = inputs[0][2] = np.nan
    assert_close(to_numpy(pooled(*to_tensors(inputs), **mask))[:2], wanted[:2], 1e-4)
    assert not states[~MASK].any()


def test_barts_decoder_reads_no_later_token():
    x, memory = sequences(), sequences(5)
    layer = built(nl.BartDecoder(2, 2, 13), x, memory)
    assert_close(to_numpy(layer(x[:, :4], memory)), to_numpy(layer(x, memory))[:, :4], 1e-4)
