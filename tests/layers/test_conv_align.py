"""The packed layers against NumPy on one row at a time, with padding anywhere."""

import keras
import numpy as np
from hypothesis import given

from nli_layers import ConvAlignBlock, ConvPairEncoder
from nli_layers.layers.masking import mask_of
from tests.layers.arrays import (
    any_mask,
    assert_close,
    gradients,
    normal,
    randomise,
    repadded,
    seeds,
    softmax,
    to_numpy,
    to_tensors,
)

BATCH, A_LENGTH, B_LENGTH, WIDTH, VOCAB = 3, 7, 5, 4, 11


def dense(layer, x):
    kernel, bias = layer.get_weights()
    return x @ kernel + bias


def norm(x):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-5)


def convolved(layer, x):
    h = norm(x)
    windows = np.hstack([np.vstack([h[:1], h[:-1]]), h, np.vstack([h[1:], h[-1:]])])
    return x + np.maximum(dense(layer.dense, windows), 0)


def by_hand(block, a, b, bias):
    for layer in block.convolutions:
        a, b = convolved(layer, a), convolved(layer, b)
    gain = np.exp(block.attention.log_gain.numpy()) / np.sqrt(WIDTH)
    scores = gain * norm(a) @ norm(b).T + bias

    def compared(x, other, scores):
        aligned = np.reshape([softmax(row) for row in scores], scores.shape) @ norm(other)
        joined = np.hstack([norm(x), aligned, norm(x) * aligned])
        return x + np.maximum(dense(block.dense, joined), 0)

    return compared(a, b, scores), compared(b, a, scores.T)


@given(seeds)
def test_the_block_sees_only_its_rows_real_tokens(seed):
    random = np.random.default_rng(seed)
    (a, a_mask), (b, b_mask) = (
        repadded(random, normal(random, BATCH, n, WIDTH), any_mask(random, BATCH, n), extra=1)
        for n in (A_LENGTH, B_LENGTH)
    )
    bias = normal(random, BATCH, A_LENGTH + 1, B_LENGTH + 1)
    block = ConvAlignBlock()
    block.build(a.shape, b.shape)
    randomise(block, random)

    def run(a, b):
        return block(a, b, *to_tensors([a_mask, b_mask, bias]))

    outputs = run(*to_tensors([a, b]))
    assert_close([to_numpy(mask_of(x)) for x in outputs], [a_mask, b_mask])
    new_a, new_b = to_numpy(outputs)
    for row, (in_a, in_b) in enumerate(zip(a_mask, b_mask, strict=True)):
        expected = by_hand(block, a[row, in_a], b[row, in_b], bias[row][np.ix_(in_a, in_b)])
        assert_close((new_a[row, in_a], new_b[row, in_b]), expected, 1e-4)
    assert not new_a[~a_mask].any() and not new_b[~b_mask].any()
    assert all(np.isfinite(x).all() for x in gradients(run, a, b))


def test_a_nan_stays_in_its_row():
    x = np.float32([[[1], [np.nan]], [[2], [3]]])
    masks = [np.array([[True, True], [False, True]])] * 2
    assert all(
        np.isfinite(y[1]).all() for y in to_numpy(ConvAlignBlock()(*to_tensors([x, x, *masks])))
    )


@given(seeds)
def test_the_encoder_matches_aligns_and_pools_each_row(seed):
    random = np.random.default_rng(seed)
    ids = [
        (random.integers(1, VOCAB, (BATCH, n)) * any_mask(random, BATCH, n)).astype("int32")
        for n in (A_LENGTH, B_LENGTH)
    ]
    encoder = ConvPairEncoder(keras.layers.Embedding(VOCAB, 13), WIDTH)
    encoder.build(*(x.shape for x in ids))
    randomise(encoder, random)
    [table], gain = encoder.embedding.get_weights(), 5 * np.exp(encoder.match.log_gain.numpy())

    def start(x, cosines):
        best = cosines.max(axis=1) if cosines.shape[1] else np.zeros(len(x))
        return dense(encoder.projection, x) + np.outer(best, encoder.best_match.numpy())

    def pool(x):
        x = norm(convolved(encoder.convolution, x))
        return [x.mean(axis=0), x.max(axis=0)] if len(x) else [np.zeros(WIDTH)] * 2

    for actual, *rows in zip(to_numpy(encoder(*to_tensors(ids))), *ids, strict=True):
        a, b = (table[row[row > 0]] for row in rows)
        cosines = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
        a, b = start(a, cosines), start(b, cosines.T)
        for block in encoder.blocks:
            a, b = by_hand(block, a, b, gain * cosines)
        assert_close(actual, np.concatenate([*pool(a), *pool(b)]), 1e-3)
