"""`MaskedBiAttention`, `ESIMEnhance`, `MaskedPooling` and `LexicalMatch`."""

import math

import keras
import numpy as np
import pytest
from hypothesis import given, strategies

from nli_layers import ESIMEnhance, LexicalMatch, MaskedBiAttention, MaskedPooling
from nli_layers.layers.masking import attention_entropy
from tests.layers.arrays import (
    any_mask,
    assert_close,
    gradients,
    normal,
    repadded,
    seeds,
    softmax,
    to_numpy,
    to_tensors,
)

BATCH, A, B, WIDTH = 3, 5, 7, 22


def pair(seed):
    random = np.random.default_rng(seed)
    a, b = normal(random, BATCH, A, WIDTH), normal(random, BATCH, B, WIDTH)
    return a, b, any_mask(random, BATCH, A), any_mask(random, BATCH, B)


def run(layer, *inputs, **options):
    return to_numpy(layer(*to_tensors(inputs), **options))


def attend_by_hand(a, b, a_mask, b_mask, scale, heads, bias):
    aligned, weights = np.zeros_like(a), np.zeros((len(a), heads, a.shape[1], b.shape[1]))
    for row, i in zip(*np.nonzero(a_mask), strict=True):
        for head, part in enumerate(np.split(np.arange(WIDTH), heads)):
            others = b[row, b_mask[row]][:, part]
            scores = others @ a[row, i, part]
            if scale == "cosine":
                scores *= 20 / np.linalg.norm(others, axis=1) / np.linalg.norm(a[row, i, part])
            else:
                scores *= 1 / math.sqrt(len(part)) if isinstance(scale, str) else scale
            shares = softmax(scores + bias[row, i, b_mask[row]])
            weights[row, head, i, b_mask[row]] = shares
            aligned[row, i, part] = shares @ others
    return aligned, weights


@pytest.mark.parametrize("scale", [0.3, "cosine", "inverse_sqrt", "learned"])
@given(seed=seeds, heads=strategies.sampled_from([1, 2]))
def test_attention_agrees_with_numpy(scale, seed, heads):
    a, b, a_mask, b_mask = pair(seed)
    bias = normal(np.random.default_rng(seed + 1), BATCH, A, B)
    aligned_a, a_to_b = attend_by_hand(a, b, a_mask, b_mask, scale, heads, bias)
    aligned_b, b_to_a = attend_by_hand(b, a, b_mask, a_mask, scale, heads, bias.swapaxes(1, 2))
    actual = run(MaskedBiAttention(scale, heads), a, b, a_mask, b_mask, bias, return_weights=True)
    assert_close(actual, (aligned_a, aligned_b, a_to_b, b_to_a))


def questions(random, count):
    """Eight words, and the same with their halves swapped. In half of the pairs, one differs."""
    first = random.integers(1, 1000, (count, 8))
    second, is_duplicate = np.roll(first, 4, axis=1), random.random(count) < 0.5
    others = np.flatnonzero(~is_duplicate)
    second[others, random.integers(8, size=len(others))] = random.integers(1, 1000, len(others))
    return [first, second], is_duplicate.astype("int32")


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="its eager LSTM is slow to train")
def test_the_default_learns_to_align_an_lstms_states():
    keras.utils.set_random_seed(0)
    ids = [keras.Input((8,), dtype="int32") for _ in "ab"]
    embed = keras.layers.Embedding(1000, 64)
    encode = keras.layers.Bidirectional(keras.layers.LSTM(32, return_sequences=True))
    states = [encode(embed(x)) for x in ids]
    *aligned, weights, _ = MaskedBiAttention()(*states, return_weights=True)
    pooled = [MaskedPooling()(ESIMEnhance()(*x)) for x in zip(states, aligned, strict=True)]
    hidden = keras.layers.Dense(64, "relu")(keras.layers.Concatenate()(pooled))
    model = keras.Model(ids, keras.layers.Dense(2, "softmax")(hidden))
    model.compile("adam", "sparse_categorical_crossentropy")
    random = np.random.default_rng(0)
    (first, second), labels = questions(random, 256)

    def weight_on_the_same_word():
        found = keras.Model(ids, weights).predict_on_batch([first, second])[:, 0]
        return found[first[:, :, None] == second[:, None]].mean()

    before = weight_on_the_same_word()
    model.fit(*questions(random, 20_000), batch_size=32, verbose=0)
    # Uniform weights would be an eighth.
    assert weight_on_the_same_word() > max(0.99, before)
    assert np.mean(model.predict_on_batch([first, second]).argmax(axis=1) == labels) > 0.9


def test_a_zero_vector_has_a_cosine_of_zero_and_no_huge_gradient():
    a, b = np.float32([[[0, 0]]]), np.float32([[[1, 0], [0, 3]]])
    assert_close(run(MaskedBiAttention(), a, b)[0], np.float32([[[0.5, 1.5]]]))
    [gradient] = gradients(lambda x: MaskedBiAttention()(x, to_tensors(b))[0], a)
    assert not gradient.any()


@given(seeds)
def test_enhancement_agrees_with_numpy(seed):
    x, aligned, mask, _ = pair(seed)
    aligned = aligned[:, :A]
    expected = np.concatenate([x, aligned, x - aligned, x * aligned], axis=-1) * mask[:, :, None]
    assert_close(run(ESIMEnhance(), x, aligned, mask), expected)
    chosen = np.concatenate([x - aligned, x], axis=-1)
    assert_close(run(ESIMEnhance(["difference", "x"]), x, aligned), chosen)


@given(seeds)
def test_pooling_agrees_with_numpy(seed):
    x, _, mask, _ = pair(seed)
    rows = [row[real] if real.any() else 0 * row for row, real in zip(x, mask, strict=True)]
    expected = np.array([[*row.mean(axis=0), *row.max(axis=0)] for row in rows])
    assert_close(run(MaskedPooling(), x, mask), expected)


@given(seeds)
def test_lexical_match_agrees_with_numpy(seed):
    a, b, a_mask, b_mask = pair(seed)
    units = [x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (a, b)]
    cosines = np.ma.array(
        np.einsum("riw,rjw->rij", *units), mask=~(a_mask[:, :, None] & b_mask[:, None])
    )
    expected = (
        np.dstack([a * a_mask[:, :, None], cosines.max(axis=2).filled(0)]),
        np.dstack([b * b_mask[:, :, None], cosines.max(axis=1).filled(0)]),
        3 * cosines.filled(0),
    )
    assert_close(run(LexicalMatch(3.0), a, b, a_mask, b_mask), expected)


# Each gives one output, about `a`.
USES = {
    "attention": lambda *pair: MaskedBiAttention(num_heads=2)(*pair)[0],
    "attention_back": lambda a, b, a_mask, b_mask: MaskedBiAttention()(b, a, b_mask, a_mask)[1],
    "enhance": lambda a, b, a_mask, b_mask: ESIMEnhance()(a, a * a, a_mask),
    "pooling": lambda a, b, a_mask, b_mask: MaskedPooling()(a, a_mask)[:, None],
    "lexical_match": lambda *pair: LexicalMatch()(*pair)[0],
}
each_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


@each_use
@given(seed=seeds, extra=strategies.sampled_from([0, 4]))
def test_amount_and_content_of_padding_do_not_matter(use, seed, extra):
    a, b, a_mask, b_mask = pair(seed)
    expected = run(use, a, b, a_mask, b_mask)
    random = np.random.default_rng(seed)
    (a, a_mask), (b, b_mask) = (
        repadded(random, a, a_mask, extra),
        repadded(random, b, b_mask, extra),
    )
    actual = run(use, a, b, a_mask, b_mask)
    assert_close(actual[:, :A], expected)
    assert not actual[:, A:].any()


@each_use
@given(seed=seeds, row=strategies.integers(0, BATCH - 1))
def test_a_row_does_not_depend_on_the_others(use, seed, row):
    inputs = pair(seed)
    assert_close(run(use, *(x[row, None] for x in inputs))[0], run(use, *inputs)[row])


@each_use
@given(seed=seeds)
def test_a_fully_masked_row_gives_zeros_and_finite_gradients(use, seed):
    a, b, a_mask, b_mask = pair(seed)
    a_mask[0], a_mask[1], b_mask[1] = False, True, False
    a_mask[2], b_mask[2] = True, True
    assert not run(use, a, b, a_mask, b_mask)[0].any()
    both = np.concatenate([a, b], axis=1)
    masks = to_tensors((a_mask, b_mask))
    [gradient] = gradients(lambda x: use(x[:, :A], x[:, A:], *masks), both)
    assert np.isfinite(gradient).all() and not gradient[0, :A].any() and gradient[2].any()


@pytest.mark.parametrize("by_name", [False, True])
def test_each_side_passes_its_own_mask_down_a_model(by_name):
    ids = [keras.Input((None,), dtype="int32") for _ in range(2)]
    embedding = keras.layers.Embedding(9, 4, mask_zero=not by_name)
    masks = {"a_mask": ids[0] != 0, "b_mask": ids[1] != 0} if by_name else {}
    a, b, bias = LexicalMatch()(*map(embedding, ids), **masks)
    aligned_a, aligned_b = MaskedBiAttention()(a, b, bias=bias)
    # The bias of ones makes unmasked padding show in the mean.
    dense = keras.layers.Dense(3, bias_initializer="ones")
    outputs = [aligned_a, aligned_b, ESIMEnhance(["product"])(b, aligned_b)]
    model = keras.Model(ids, [MaskedPooling()(dense(x)) for x in outputs])
    bare = run(model, [np.array([[1, 2, 3]]), np.array([[4, 5]])])
    assert_close(run(model, [np.array([[1, 2, 3, 0]]), np.array([[4, 5, 0, 0]])]), bare)


def test_float16_overflows_neither_scores_nor_means():
    x = np.full((1, 500, 64), 200.0, "float32")
    assert_close(run(MaskedBiAttention(1, dtype="mixed_float16"), x, x)[0], x, 2e-3)
    assert_close(run(MaskedPooling(dtype="mixed_float16"), x), np.full((1, 128), 200))


def test_dropout_acts_only_in_training_and_spares_the_returned_weights():
    layer = MaskedBiAttention(dropout=0.5)
    a, b, *_ = pair(0)
    plain, dropped = (run(layer, a, b, return_weights=True, training=t) for t in (False, True))
    assert_close(plain[:2], run(MaskedBiAttention(), a, b))
    assert_close(dropped[2:], plain[2:])
    assert not np.allclose(dropped[0], plain[0])


def test_entropy_leaves_out_empty_rows():
    weights = to_tensors(np.array([[0.25] * 4, [1, 0, 0, 0], [0] * 4], "float32"))
    assert float(attention_entropy(weights)) == pytest.approx(math.log(4) / 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: MaskedBiAttention()(x, x[:, :, :3]), "same width"),
        (lambda x: MaskedBiAttention(num_heads=3)(x, x), "must divide"),
        (lambda x: MaskedBiAttention("sqrt"), "scale='sqrt'"),
        (lambda x: MaskedBiAttention()(x, x, a_mask=x), r"\[batch, length\]"),
        (lambda x: ESIMEnhance()(x, x[:, :1]), "same shape"),
        (lambda x: ESIMEnhance(["sum"]), "terms="),
        (lambda x: MaskedPooling("mean"), "modes="),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(keras.ops.ones((2, 5, 4)))
