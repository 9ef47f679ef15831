"""BART's decoder. Its encoder is a `BertEncoder`."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.indexing import gather
from nli_layers.layers.masking import Shape, Tensor, real_positions, with_mask
from nli_layers.layers.pretrained.blocks import BertBlock, PackedRows, attend, check_heads


@keras.saving.register_keras_serializable(package="nli_layers")
class BartDecoder(keras.layers.Layer):
    """Reads a whole target, each token attending to those before it and to an encoder's states.

    It has learned positions, and normalises after each sum (Lewis and others 2020). Its weights
    are applied to real tokens only.

    Args:
        num_layers, num_heads, hidden_width, max_length, epsilon, dropout, initializer: As for
            `BertEncoder`.
        pooled: Whether to give only the last token's state, which BART classifies by.

    Call arguments:
        x: The target's embeddings, `[batch, target, width]`.
        memory: `[batch, source, width]`.
        x_mask, memory_mask: True at real positions.

    Returns:
        `[batch, target, width]`, zero at padding. With `pooled`, `[batch, width]`.

    Example:
        >>> x, memory = keras.ops.ones((3, 5, 8)), keras.ops.ones((3, 7, 8))
        >>> tuple(BartDecoder(2, num_heads=2, hidden_width=16)(x, memory).shape)
        (3, 5, 8)
    """

    def __init__(
        self,
        num_layers: int,
        num_heads: int,
        hidden_width: int,
        max_length: int = 1024,
        epsilon: float = 1e-5,
        dropout: float = 0.0,
        pooled: bool = False,
        initializer: str = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_layers = num_layers
        self.num_heads = num_heads
        self.hidden_width = hidden_width
        self.max_length = max_length
        self.epsilon = epsilon
        self.dropout = dropout
        self.pooled = pooled
        self.initializer = initializer
        policy = self.dtype_policy
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)
        self.self_attentions = [
            SelfAttention(epsilon, dropout, initializer, dtype=policy) for _ in range(num_layers)
        ]
        self.blocks = [
            BertBlock(hidden_width, epsilon, dropout, initializer, dtype=policy)
            for _ in range(num_layers)
        ]
        self.supports_masking = True

    def build(self, x_shape: Shape, memory_shape: Shape) -> None:
        width = x_shape[-1]
        if memory_shape[-1] != width:
            raise ValueError(
                "`x` and `memory` must have the same width. "
                f"Received: x.shape={x_shape}, memory.shape={memory_shape}"
            )
        check_heads(width, self.num_heads)
        shape = (self.max_length, width)
        self.positions = self.add_weight(shape, self.initializer, name="positions")
        for layer in (self.norm, *self.self_attentions, *self.blocks):
            layer.build((None, width))

    def call(
        self,
        x: Tensor,
        memory: Tensor,
        x_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        rows = PackedRows(real_positions(x, x_mask), self.num_heads)
        sources = PackedRows(real_positions(memory, memory_mask), self.num_heads)
        x = rows.pack(x) + gather(self.positions, ops.minimum(rows.places, self.max_length - 1))
        x, memory = self.drop(self.norm(x), training=training), sources.pack(memory)
        causal, padding = (
            rows.causal_bias(self.compute_dtype),
            sources.padding_bias(self.compute_dtype),
        )
        for own, block in zip(self.self_attentions, self.blocks, strict=True):
            x = own(x, attend(own, x, rows, x, rows, causal), training=training)
            attended = attend(block, x, rows, memory, sources, padding)
            if self.pooled and block is self.blocks[-1]:
                x, attended = gather(x, rows.last), gather(attended, rows.last)
            x = block(x, attended, training=training)
        return rows.zero_if_empty(x) if self.pooled else with_mask(rows.unpack(x), x_mask)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        return None if self.pooled else previous_mask

    def compute_output_shape(self, x_shape: Shape, memory_shape: Shape) -> Shape:
        return (x_shape[0], x_shape[-1]) if self.pooled else x_shape

    def get_config(self) -> dict[str, Any]:
        names = ("num_layers", "num_heads", "hidden_width", "max_length", "epsilon", "dropout")
        own = {name: getattr(self, name) for name in (*names, "pooled", "initializer")}
        return super().get_config() | own


class SelfAttention(keras.layers.Layer):
    """The first half of a `BertBlock`: attention's weights, its sum and its normalisation."""

    def __init__(self, epsilon: float, dropout: float, initializer: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon
        self.dropout = dropout
        self.initializer = initializer
        policy = self.dtype_policy
        self.attention_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)

    def build(self, x_shape: Shape) -> None:
        self.query, self.key, self.value, self.mix = (
            keras.layers.Dense(
                x_shape[-1], kernel_initializer=self.initializer, dtype=self.dtype_policy
            )
            for _ in range(4)
        )
        for layer in (self.query, self.key, self.value, self.mix, self.attention_norm):
            layer.build(x_shape)

    def call(self, x: Tensor, attended: Tensor, training: bool = False) -> Tensor:
        return self.attention_norm(x + self.drop(self.mix(attended), training=training))

    def get_config(self) -> dict[str, Any]:
        names = ("epsilon", "dropout", "initializer")
        return super().get_config() | {name: getattr(self, name) for name in names}
