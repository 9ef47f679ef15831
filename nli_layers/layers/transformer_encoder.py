"""A Transformer encoder."""

from typing import Any

import keras

from nli_layers.layers.masking import Shape, Tensor, real_before, real_positions, zero_padding
from nli_layers.layers.transformer_block import TransformerBlock, with_positions


@keras.saving.register_keras_serializable(package="nli_layers")
class TransformerEncoder(keras.layers.Layer):
    """Sinusoidal positions, then pre-norm self-attention blocks (Vaswani and others 2017).

    Args:
        num_layers: How many blocks. Each feed-forward part is four times the input's width.
        num_heads: Must divide the input's width.
        dropout: The rate on the input and on each residual branch.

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
        self, num_layers: int, num_heads: int, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_layers, self.num_heads, self.dropout = num_layers, num_heads, dropout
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

    def call(self, x: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        real = real_positions(x, mask)
        x = with_positions(zero_padding(x, mask), real_before(real))
        x = self.drop(x, training=training)
        for block in self.blocks:
            x = block.feed_forward(block.attend_self(x, real[:, None], training)[0], training)
        return zero_padding(self.norm(x), mask)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        own = {"num_layers": self.num_layers, "num_heads": self.num_heads, "dropout": self.dropout}
        return super().get_config() | own
