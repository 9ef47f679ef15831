"""A Transformer encoder, and the pre-norm block that the decoder stacks too."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops

from nli_layers.layers.indexing import choose, join_heads, split_heads
from nli_layers.layers.masking import (
    Shape,
    Tensor,
    masked_softmax,
    real_before,
    real_first,
    real_positions,
    zero_padding,
)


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


@keras.saving.register_keras_serializable(package="nli_layers")
class TransformerEncoder(keras.layers.Layer):
    """Sinusoidal positions, then pre-norm self-attention blocks (Vaswani and others 2017).

    Args:
        num_layers: How many blocks. Each feed-forward part is four times the input's width.
        num_heads: Must divide the input's width.
        dropout: The rate on the input and on each residual branch.
        kernel_size: If above zero, a linear convolution over this many real tokens is first added
            to the input. From sinusoids alone, it takes many rows to learn which token comes
            next to which, and a decoder needs that to copy a passage. 3 is a good choice.

    Call arguments:
        x: Embeddings, `[batch, source, width]`. Only real positions are counted.
        mask: `[batch, source]`, true at real positions. Keras fills it in.

    Returns:
        The shape and mask of `x`, zero at padding.

    Example:
        >>> tuple(TransformerEncoder(2, num_heads=4)(keras.ops.ones((3, 5, 8))).shape)
        (3, 5, 8)
    """

    def __init__(
        self,
        num_layers: int,
        num_heads: int,
        dropout: float = 0.0,
        kernel_size: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_layers, self.num_heads, self.dropout = num_layers, num_heads, dropout
        self.kernel_size = kernel_size
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, x_shape: tuple[Any, ...]) -> None:
        self.blocks = [
            TransformerBlock(
                x_shape[-1], self.num_heads, self.dropout, False, dtype=self.dtype_policy
            )
            for _ in range(self.num_layers)
        ]
        for layer in (*self.blocks, self.norm):
            layer.build(x_shape)
        if self.kernel_size:
            self.convolution = keras.layers.Dense(x_shape[-1], dtype=self.dtype_policy)
            self.convolution.build((None, self.kernel_size * x_shape[-1]))

    def call(self, x: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        real = real_positions(x, mask)
        x = zero_padding(x, mask)
        if self.kernel_size:
            x = x + self.convolution(_windows(x, real, self.kernel_size))
        x = with_positions(x, real_before(real))
        x = self.drop(x, training=training)
        for block in self.blocks:
            x = block.feed_forward(block.attend_self(x, real[:, None], training)[0], training)
        return zero_padding(self.norm(x), mask)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        names = ("num_layers", "num_heads", "dropout", "kernel_size")
        return super().get_config() | {name: getattr(self, name) for name in names}


def _windows(x: Tensor, mask: Tensor, size: int) -> Tensor:
    """`[batch, source, size * width]`: the real tokens around each, with zeros past the ends."""
    length = ops.shape(x)[1]
    padded = ops.pad(choose(x, real_first(mask)), ((0, 0), (size // 2, size // 2), (0, 0)))
    windows = ops.concatenate([padded[:, n : n + length] for n in range(size)], axis=-1)
    return choose(windows, real_before(mask))
