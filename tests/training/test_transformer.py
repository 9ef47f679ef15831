import keras
import numpy as np
import tensorflow as tf

from nli_layers.training.transformer import cpu_transformer
from tests.layers.arrays import assert_close, normal, randomise


def test_outputs_and_gradients_are_keras_own():
    random = np.random.default_rng(0)
    attention = keras.layers.MultiHeadAttention(2, 3)
    attention.build((None, None, 4), (None, None, 4))
    randomise(attention, random)
    x, factors = tf.constant(3 * normal(random, 3, 5, 4)), normal(random, 3, 5, 4)

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            near, exact = keras.activations.gelu(x, approximate=True), keras.activations.gelu(x)
            attended = attention(near / 3, near / 3)
            loss = tf.reduce_sum(attended * factors)
        return near, exact, attended, tape.gradient(loss, [x, *attention.trainable_weights])

    with cpu_transformer():
        traced = tf.function(run).get_concrete_function(tf.TensorSpec([None, None, 4]))
    kinds = [op.type for op in traced.graph.get_operations()]
    # Only the scores and the mix are left, each with its two gradients.
    assert "Pow" not in kinds and kinds.count("Einsum") == 6
    assert_close(traced(x), run(x))
