import numpy as np
import pytest
from hypothesis import given, strategies

from nli_layers import BahdanauAttention, LuongAttention, coverage_loss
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

BATCH, SOURCE, QUERY, MEMORY, UNITS = 3, 5, 2, 7, 11
CUES = ("coverage", "previous_weights", "written")


def example(seed, **options):
    random = np.random.default_rng(seed)
    layer = BahdanauAttention(UNITS, **options)
    layer.build((None, QUERY), (None, None, MEMORY))
    randomise(layer, random)
    return layer, {
        "query": normal(random, BATCH, QUERY),
        "memory": normal(random, BATCH, SOURCE, MEMORY),
        "memory_mask": any_mask(random, BATCH, SOURCE),
        "coverage": random.random((BATCH, SOURCE), "float32"),
        "previous_weights": random.random((BATCH, SOURCE), "float32"),
        "written": (random.random((BATCH, SOURCE)) < 0.4).astype("float32"),
    }


def run(layer, inputs, **options):
    return to_numpy(layer(**to_tensors(inputs), **options))


def by_hand(layer, query, memory, memory_mask, coverage, previous_weights, written):
    w, bias = layer.query_projection.get_weights()
    hidden = query @ w + bias + memory @ layer.key_projection.get_weights()[0]
    if layer.use_coverage:
        hidden += np.outer(coverage, layer.coverage_projection.get_weights()[0])
    scores = np.tanh(hidden) @ layer.score.get_weights()[0][:, 0]
    if layer.follow_copies:
        kernel, bias = layer.gains.get_weights()
        gains = query @ kernel + bias + [4, 1, -1]
        scores += gains[2] * coverage
        held = np.flatnonzero(written * memory_mask)
        real = list(np.flatnonzero(memory_mask))
        for j in set(held) & set(real[:-1]):
            share = previous_weights[j] / (previous_weights[held].sum() + 0.01)
            scores[real[real.index(j) + 1]] += gains[0] * share + gains[1]
    weights = np.zeros(SOURCE)
    weights[memory_mask] = softmax(scores[memory_mask])
    return weights @ memory, weights


@given(seeds, strategies.booleans(), strategies.booleans())
def test_agrees_with_numpy_row_by_row(seed, use_coverage, follow_copies):
    layer, inputs = example(seed, use_coverage=use_coverage, follow_copies=follow_copies)
    contexts, weights = run(layer, inputs)
    for row in range(BATCH):
        expected = by_hand(layer, **{name: x[row] for name, x in inputs.items()})
        assert_close((contexts[row], weights[row]), expected)


@given(seeds, strategies.sampled_from([0, 4]))
def test_amount_and_content_of_padding_do_not_matter(seed, extra):
    layer, inputs = example(seed, use_coverage=True, follow_copies=True)
    expected, mask = run(layer, inputs), inputs["memory_mask"]
    for name in ("memory", *CUES):
        padded = repadded(np.random.default_rng(seed), inputs[name], mask, extra)
        inputs[name], inputs["memory_mask"] = padded
    context, weights = run(layer, inputs)
    assert_close((context, weights[:, :SOURCE]), expected)


def test_an_empty_memory_gives_zeros_and_finite_gradients():
    layer, inputs = example(0)
    mask = to_tensors(np.arange(SOURCE) < np.array([[0], [2], [5]]))
    assert not any(x[0].any() for x in run(layer, inputs | {"memory_mask": mask}))
    for gradient in gradients(lambda q, m: layer(q, m, mask), inputs["query"], inputs["memory"]):
        assert np.isfinite(gradient).all() and not gradient[0].any() and gradient[1].any()


def test_keys_projected_once_give_the_same():
    layer, inputs = example(1)
    keys = layer.project_keys(*to_tensors((inputs["memory"], inputs["memory_mask"])))
    assert_close(run(layer, inputs, keys=keys), run(layer, inputs))


def test_dropout_drawn_beforehand_scales_the_context_only():
    layer, inputs = example(2, dropout=0.5)
    keep = layer.draw_dropout((BATCH, SOURCE), training=True)
    context, weights = run(layer, inputs, keep=keep)
    assert set(to_numpy(keep).flat) == {0, 2}
    assert_close(weights, run(layer, inputs)[1])
    assert_close(context, np.einsum("rj,rjw->rw", weights * to_numpy(keep), inputs["memory"]))


def test_a_missing_cue_is_named():
    layer, inputs = example(0, use_coverage=True)
    del inputs["coverage"]
    with pytest.raises(ValueError, match="`coverage` is needed"):
        run(layer, inputs)


def test_coverage_loss_counts_attention_that_falls_again():
    weights = np.array([[[1, 0, 0], [0.25, 0.75, 0], [0, 0.9, 0.1]]], "float32")
    assert_close(to_numpy(coverage_loss(to_tensors(weights))), np.array([[0, 0.25, 0.75]]))


@given(seeds)
def test_luong_attention_agrees_with_numpy(seed):
    _, inputs = example(seed)
    query, memory, mask = (inputs[name] for name in ("query", "memory", "memory_mask"))
    layer = LuongAttention()
    contexts, weights = to_numpy(layer(*to_tensors((query, memory, mask))))
    for row in range(BATCH):
        real = memory[row, mask[row]]
        expected = softmax(real @ layer.get_weights()[0] @ query[row])
        assert_close((contexts[row], weights[row, mask[row]]), (expected @ real, expected))
