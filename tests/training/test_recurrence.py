import keras
import numpy as np
import pytest
import tensorflow as tf

from nli_layers.training.recurrence import cpu_recurrence
from tests.layers.arrays import assert_close, normal, randomise
from tests.serving.exports import op_names


@pytest.mark.parametrize("kind", [keras.layers.LSTM, keras.layers.GRU])
@pytest.mark.parametrize("training", [False, True])
def test_outputs_and_gradients_are_keras_own(kind, training):
    random = np.random.default_rng(0)
    layer = keras.layers.Bidirectional(kind(2, return_sequences=True, return_state=True))
    layer.build((None, None, 7))
    randomise(layer, random)
    x, mask = tf.constant(normal(random, 3, 5, 7)), tf.sequence_mask([5, 1, 3])
    factors = normal(random, 3, 5, 4)

    def run():
        with tf.GradientTape() as tape:
            tape.watch(x)
            sequence, *states = layer(x, mask=mask, training=training)
            last = [states[0], states[len(states) // 2]]
            loss = tf.reduce_sum(sequence * factors) + tf.reduce_sum(last[0] * last[1])
        return sequence, last, tape.gradient(loss, [x, *layer.trainable_weights])

    expected = run()
    with cpu_recurrence():
        traced = tf.function(run, autograph=False).get_concrete_function()
    assert "SelectV2" not in op_names(traced.graph.as_graph_def())
    assert_close(traced(), expected)
