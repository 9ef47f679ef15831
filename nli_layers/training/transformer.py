"""Faster forms of two ops that a pretrained encoder spends its training on, on a CPU.

TensorFlow's approximate GELU calls `pow` for every number, and again for its gradient. Its
`einsum` transposes the operands of attention's projections, which are plain matrix products.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

# The approximation is x * sigmoid(LINEAR * x + CUBIC * x³), since 1 + tanh(u) = 2 sigmoid(2u).
LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = LINEAR * 0.044715
# `MultiHeadAttention`'s equations into the heads and out of them, with the axes that each sums.
PROJECTIONS = {"abc,cde->abde": 1, "abcd,cde->abe": 2}


@contextlib.contextmanager
def cpu_transformer() -> Iterator[None]:
    """Graphs that are traced in this block use these forms, for float32 and where no GPU is."""
    stock_gelu, stock_einsum = tf.nn.gelu, tf.einsum

    def gelu(x: tf.Tensor, approximate: bool = False) -> tf.Tensor:
        return _gelu(x) if approximate and x.dtype == tf.float32 else stock_gelu(x, approximate)

    def einsum(equation: str, *operands: tf.Tensor, **options: Any) -> tf.Tensor:
        if equation in PROJECTIONS and operands[0].dtype == tf.float32:
            return tf.tensordot(*operands, axes=PROJECTIONS[equation])
        return stock_einsum(equation, *operands, **options)

    with contextlib.ExitStack() as stack:
        if not tf.config.list_physical_devices("GPU"):
            stack.enter_context(mock.patch.object(tf.nn, "gelu", gelu))
            stack.enter_context(mock.patch.object(tf, "einsum", einsum))
        yield


@tf.custom_gradient
def _gelu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    square = tf.square(x)
    gate = tf.sigmoid((square * CUBIC + LINEAR) * x)

    def gradient(dy: tf.Tensor) -> tf.Tensor:
        slope = (square * (3 * CUBIC) + LINEAR) * x
        return (tf.raw_ops.SigmoidGrad(y=gate, dy=slope) + gate) * dy

    return x * gate, gradient
