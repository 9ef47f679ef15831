"""The pre-norm Transformer block that the encoder and the decoder stack."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from nli_layers.layers.masked_bi_attention import join_heads, split_heads
from nli_layers.layers.masking import Shape, Tensor, masked_softmax


class KeysValues(NamedTuple):
    """Each `[batch, heads, length, width / heads]`."""

    keys: Tensor
    values: Tensor


def with_positions(x: Tensor, positions: Tensor) -> Tensor:
    """Embeddings, scaled by the root of their width, plus sinusoids of `positions` `[..., n]`."""
    width = x.shape[-1]
    rates = ops.array([10000 ** (-(i - i % 2) / width) for i in range(width)], "float32")
    phases = ops.array([i % 2 * math.pi / 2 for i in range(width)], "float32")
    waves = ops.sin(ops.expand_dims(ops.cast(positions, "float32"), -1) * rates + phases)
    return x * math.sqrt(width) + ops.cast(waves, x.dtype)


class ProjectedAttention(keras.layers.Layer):
    """Multi-head attention whose keys and values are projected apart, so they can be cached."""

    def __init__(self, width: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if width % heads:
            raise ValueError(
                f"`num_heads` must divide the width. Received: num_heads={heads}, width={width}"
            )
        self.width, self.heads = width, heads
        self.query, self.key, self.value, self.merge = (
            keras.layers.Dense(width, dtype=self.dtype_policy) for _ in range(4)
        )

    def build(self, memory_shape: Shape) -> None:
        for dense in (self.query, self.merge):
            dense.build((None, self.width))
        for dense in (self.key, self.value):
            dense.build(memory_shape)

    def project(self, memory: Tensor) -> KeysValues:
        return KeysValues(*(split_heads(d(memory), self.heads) for d in (self.key, self.value)))

    def attend(self, x: Tensor, memory: KeysValues, mask: Tensor) -> tuple[Tensor, Tensor]:
        """`mask` is `[batch, target, source]`, or broadcasts to it; so are the mean weights."""
        queries = split_heads(self.query(x), self.heads) / math.sqrt(self.width // self.heads)
        weights = masked_softmax(
            ops.matmul(queries, ops.swapaxes(memory.keys, 2, 3)), mask[:, None]
        )
        read = ops.matmul(ops.cast(weights, self.compute_dtype), memory.values)
        return self.merge(join_heads(read)), ops.mean(weights, axis=1)


class TransformerBlock(keras.layers.Layer):
    """The weights of one block. Its owner calls the parts in order: self, source, feed-forward."""

    def __init__(
        self, width: int, heads: int, dropout: float, reads_source: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        policy = self.dtype_policy
        self.width, self.reads_source = width, reads_source
        self.norms = [
            keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy)
            for _ in range(2 + reads_source)
        ]
        self.own = ProjectedAttention(width, heads, dtype=policy)
        if reads_source:
            self.source = ProjectedAttention(width, heads, dtype=policy)
        self.expand = keras.layers.Dense(4 * width, "relu", dtype=policy)
        self.contract = keras.layers.Dense(width, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)

    def build(self, memory_shape: Shape) -> None:
        for layer in (*self.norms, self.own, self.expand):
            layer.build((None, None, self.width))
        self.contract.build((None, 4 * self.width))
        if self.reads_source:
            self.source.build(memory_shape)

    def attend_self(
        self,
        x: Tensor,
        mask: Tensor,
        training: bool,
        remember: Callable[[KeysValues], KeysValues] = lambda new: new,
    ) -> tuple[Tensor, KeysValues]:
        """`remember` may join the keys and values of `x` to those of earlier positions."""
        normed = self.norms[0](x)
        memory = remember(self.own.project(normed))
        return x + self.drop(self.own.attend(normed, memory, mask)[0], training=training), memory

    def attend_source(
        self, x: Tensor, memory: KeysValues, mask: Tensor, training: bool
    ) -> tuple[Tensor, Tensor]:
        read, weights = self.source.attend(self.norms[2](x), memory, mask)
        return x + self.drop(read, training=training), weights

    def feed_forward(self, x: Tensor, training: bool) -> Tensor:
        return x + self.drop(self.contract(self.expand(self.norms[1](x))), training=training)
