"""A faster block for pretrained BERT encoders, on a CPU.

TensorFlow's approximate GELU calls `pow` for every number, and again for its gradient.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import keras
import tensorflow as tf

# The approximation is x * sigmoid(LINEAR * x + CUBIC * x³), since 1 + tanh(u) = 2 sigmoid(2u).
LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = LINEAR * 0.044715


class CpuBertBlock(keras.layers.Layer):
    """Computes what a block of keras-hub's `BertBackbone` does, with that block's layers."""

    def __init__(self, stock: Any) -> None:
        super().__init__(name=stock.name, dtype="float32")
        self.stock = stock
        self.built = True

    @classmethod
    def for_each_in(cls, backbone: Any) -> dict[keras.Layer, Self]:
        """One for each block of a BERT in float32; none for any other encoder."""
        # By name, since keras-hub is slow to import.
        is_bert = keras.saving.get_registered_name(type(backbone)) == "keras_hub>BertBackbone"
        blocks = backbone.transformer_layers if is_bert else []
        return {block: cls(block) for block in blocks if block.compute_dtype == "float32"}

    def call(
        self, x: tf.Tensor, padding_mask: tf.Tensor, training: bool | None = None
    ) -> tf.Tensor:
        block, mask = self.stock, tf.cast(padding_mask[:, None], tf.int32)
        attended = block._self_attention_layer(x, x, attention_mask=mask, training=training)
        x = block._self_attention_layer_norm(
            block._self_attention_dropout(attended, training=training) + x
        )
        expand = block._feedforward_intermediate_dense
        hidden = block._feedforward_output_dense(
            _gelu(keras.ops.matmul(x, expand.kernel) + expand.bias)
        )
        return block._feedforward_layer_norm(
            block._feedforward_dropout(hidden, training=training) + x
        )

    def compute_output_shape(self, x_shape: Any) -> Any:
        return x_shape


@tf.custom_gradient
def _gelu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    square = tf.square(x)
    gate = tf.sigmoid((square * CUBIC + LINEAR) * x)

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        slope = (square * (3 * CUBIC) + LINEAR) * x
        return (tf.raw_ops.SigmoidGrad(y=gate, dy=slope) + gate) * dy

    return x * gate, gradient
