"""Stock Keras says what is right."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from nli_layers import ConvPairEncoder, MaskedPooling
from nli_layers.devices.faster_layers import with_device_layers
from nli_layers.devices.precision import dtype_policy
from nli_layers.devices.recurrence import CpuBidirectional
from tests.layers.arrays import assert_close, randomise

RIGHT_PADDED = np.int32([[1, 2, 3, 4, 5], [6, 0, 0, 0, 0], [2, 4, 6, 0, 0]])
WITH_HOLES = np.int32([[0, 0, 3, 4, 5], [6, 0, 0, 1, 0], [0, 0, 0, 0, 0]])


def around(rnn, with_initial_state=False, from_ids=True, **options):
    ids = keras.Input((None,), dtype="int32")
    x = layers.Embedding(7, 3, mask_zero=True)(ids)
    x = x if from_ids else layers.Dense(3)(x)
    state = [layers.Dense(2)(x[:, 0])] * 2 if with_initial_state else None
    outputs = keras.tree.flatten(layers.Bidirectional(rnn, **options)(x, initial_state=state))
    if rnn.return_sequences:
        outputs.append(MaskedPooling(["mean"])(outputs[0]))  # It needs the mask.
    model = keras.Model(ids, outputs)
    randomise(model, np.random.default_rng(0))
    return model


def outputs_and_gradients(model, weights, ids, training):
    with tf.GradientTape() as tape:
        outputs = keras.tree.flatten(model(ids, training=training))
        loss = sum(tf.reduce_sum(tf.sin(x * (n + 2))) for n, x in enumerate(outputs))
    return outputs, [tf.convert_to_tensor(x) for x in tape.gradient(loss, weights)]


@pytest.mark.parametrize("kind", [layers.LSTM, layers.GRU])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("sequences", [False, True])
@pytest.mark.parametrize("from_ids", [False, True])
def test_outputs_states_and_gradients_are_keras_own_under_any_mask(
    kind, training, sequences, from_ids
):
    stock = around(kind(2, return_sequences=sequences, return_state=sequences), from_ids=from_ids)
    fast, weights = with_device_layers(stock), stock.trainable_weights
    (replacement,) = (layer for layer in fast.layers if type(layer) is CpuBidirectional)
    assert (replacement.embedding is not None) == from_ids
    traced = tf.function(
        lambda ids: outputs_and_gradients(fast, weights, ids, training),
        input_signature=[tf.TensorSpec([None, None], tf.int32)],
        autograph=False,
    )
    for ids in map(tf.constant, (RIGHT_PADDED, WITH_HOLES)):
        assert_close(traced(ids), outputs_and_gradients(stock, weights, ids, training))


@pytest.mark.parametrize(
    ("rnn", "options"),
    [
        (lambda: layers.LSTM(2, activation="relu"), {}),
        (lambda: layers.LSTM(2, recurrent_activation="hard_sigmoid"), {}),
        (lambda: layers.LSTM(2, use_bias=False), {}),
        (lambda: layers.LSTM(2, dropout=0.5), {}),
        (lambda: layers.LSTM(2, recurrent_dropout=0.5), {}),
        (lambda: layers.GRU(2, go_backwards=True), {"backward_layer": layers.GRU(2)}),
        (lambda: layers.GRU(2, reset_after=False), {}),
        (lambda: layers.SimpleRNN(2), {}),
        (lambda: layers.GRU(2), {"merge_mode": "sum"}),
        (lambda: layers.GRU(2), {"backward_layer": layers.GRU(2, "relu", go_backwards=True)}),
    ],
)
def test_any_other_cell_is_left_to_keras(rnn, options):
    stock = around(rnn(), **options)
    assert with_device_layers(stock) is stock


def test_an_initial_state_is_left_to_keras():
    stock = around(layers.GRU(2), with_initial_state=True)
    assert_close(with_device_layers(stock)(RIGHT_PADDED), stock(RIGHT_PADDED))


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
@pytest.mark.parametrize("convolutional", [False, True])
def test_on_a_gpu_an_int8_table_is_read_without_an_int8_gather(policy, convolutional, monkeypatch):
    keras.utils.set_random_seed(0)
    with dtype_policy(policy):
        ids = [keras.Input((None,), dtype="int32") for _ in "ab"]
        table = layers.Embedding(
            7, 8, mask_zero=not convolutional, dtype="float32", trainable=False
        )
        if convolutional:
            outputs = ConvPairEncoder(table, 6, 1)(*ids, return_weights=True)
        else:
            outputs = [layers.Dense(2)(MaskedPooling()(table(x))) for x in ids]
        stock = keras.Model(ids, [keras.ops.cast(x, "float32") for x in outputs])
    table.quantize("int8")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU"])
    given, weights = [tf.constant(RIGHT_PADDED), tf.constant(WITH_HOLES)], stock.trainable_weights

    def run(model):
        traced = tf.function(
            lambda: outputs_and_gradients(model, weights, given, False), autograph=False
        )
        graph = traced.get_concrete_function().graph
        gathered = {op.outputs[0].dtype for op in graph.get_operations() if "Gather" in op.type}
        return traced(), tf.int8 in gathered

    (ours, ours_gathers), (theirs, stock_gathers) = run(with_device_layers(stock)), run(stock)
    assert stock_gathers and not ours_gathers
    assert_close(ours, theirs)
