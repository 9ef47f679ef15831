import numpy as np
import pytest
from hypothesis import given

from nli_layers import PointerGenerator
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

BATCH, TARGET, SOURCE, VOCAB, WIDTH = 3, 2, 5, 7, 11


def example(seed):
    random = np.random.default_rng(seed)
    layer = PointerGenerator()
    layer.build((None, WIDTH))
    randomise(layer, random)
    mask = any_mask(random, BATCH, SOURCE)
    attention = random.random((BATCH, TARGET, SOURCE), "float32") * mask[:, None]
    attention /= np.maximum(attention.sum(axis=-1, keepdims=True), 1e-9)
    source_ids = random.integers(4, VOCAB + 2, (BATCH, SOURCE), "int32")
    features, logits = normal(random, BATCH, TARGET, WIDTH), normal(random, BATCH, TARGET, VOCAB)
    return layer, [features, logits, attention, source_ids, mask]


def run(function, inputs):
    return to_numpy(function(*to_tensors(inputs)))


@given(seeds)
def test_agrees_with_numpy_and_gives_unused_ids_no_chance(seed):
    layer, inputs = example(seed)
    features, logits, attention, source_ids, mask = inputs
    kernel, bias = layer.get_weights()
    expected = np.zeros((BATCH, TARGET, VOCAB + SOURCE))
    for row, step in np.ndindex(BATCH, TARGET):
        gate = 1 / (1 + np.exp(-features[row, step] @ kernel - bias)) if mask[row].any() else 1
        expected[row, step, :VOCAB] = gate * softmax(logits[row, step])
        for j in np.flatnonzero(mask[row]):
            expected[row, step, source_ids[row, j]] += np.sum((1 - gate) * attention[row, step, j])
    actual = run(layer, inputs)
    assert_close(np.exp(actual), expected)
    assert_close(np.exp(actual).sum(axis=-1), 1)
    assert np.isfinite(actual).all() and (actual[expected == 0] < -1e8).all()


@given(seeds)
def test_one_step_one_row_and_one_id_are_slices_of_the_whole(seed):
    layer, inputs = example(seed)
    whole = run(layer, inputs)
    assert_close(run(layer, [x[:, 1] for x in inputs[:3]] + inputs[3:]), whole[:, 1])
    assert_close(run(layer, [x[2:] for x in inputs]), whole[2:])
    ids = np.random.default_rng(seed).integers(0, VOCAB + 3, (BATCH, TARGET), "int32")
    picked = np.take_along_axis(whole, ids[:, :, None], axis=2)[:, :, 0]
    assert_close(run(layer.log_likelihood, [ids, *inputs]), picked)


@given(seeds)
def test_amount_and_content_of_padding_do_not_matter(seed):
    layer, inputs = example(seed)
    features, logits, attention, source_ids, mask = inputs
    attention, longer = repadded(np.random.default_rng(seed), attention.swapaxes(1, 2), mask, 4)
    source_ids = np.where(longer, np.pad(source_ids, ((0, 0), (0, 4))), 999)
    actual = run(layer, [features, logits, attention.swapaxes(1, 2), source_ids, longer])
    assert_close(actual[:, :, : VOCAB + SOURCE], run(layer, inputs))


@pytest.mark.parametrize("gate", [-200.0, 200.0])
def test_a_saturated_gate_or_attention_keeps_losses_and_gradients_finite(gate):
    layer = PointerGenerator()
    layer.build((None, 1))
    layer.set_weights([np.ones((1, 1)), np.zeros(1)])
    source_ids, targets = to_tensors((np.int32([[2, 3]]), np.int32([[0, 2, 3]])))
    inputs = [np.full((1, 3, 1), gate), np.zeros((1, 3, 2)), np.tile([1.0, 0.0], (1, 3, 1))]
    inputs = [x.astype("float32") for x in inputs]

    def log_likelihood(*tensors):
        return layer.log_likelihood(targets, *tensors, source_ids)

    generating, copying = min(gate, 0), min(-gate, 0)
    expected = np.array([[generating + np.log(0.5), copying, copying + np.log(1e-20)]])
    assert_close(run(log_likelihood, inputs), expected)
    assert all(np.isfinite(gradient).all() for gradient in gradients(log_likelihood, *inputs))
