"""The encoder of BERT, RoBERTa, XLM-R, DistilBERT and BART."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.indexing import gather
from nli_layers.layers.masking import Shape, Tensor, real_positions
from nli_layers.layers.pretrained.blocks import BertBlock, PackedRows, attend, check_heads


@keras.saving.register_keras_serializable(package="nli_layers")
class BertEncoder(keras.layers.Layer):
    """A Transformer with learned positions, normalised after each sum (Devlin and others 2019).

    Its weights are applied to real tokens only. keras-hub's backbones also compute the padding,
    and do not give Hugging Face's numbers: its BERT approximates the GELU.

    Args:
        num_layers: The number of blocks.
        num_heads: It must divide the width.
        hidden_width: The width inside each feed-forward network.
        max_length: The number of positions. Any later token shares the last one.
        epsilon: For the normalisations.
        dropout: On the embeddings, and on whatever is added to a token's state.
        pooled: Whether to give only the first token's state, which spares most of the last block.
        initializer: The name of the kernels' and the positions' initialiser.

    Call arguments:
        x: The tokens' embeddings, `[batch, length, width]`.
        mask: `[batch, length]`, true at real positions.

    Returns:
        `[batch, length, width]`, zero at padding. With `pooled`, `[batch, width]`.

    Example:
        >>> tuple(BertEncoder(2, num_heads=2, hidden_width=16)(keras.ops.ones((3, 5, 8))).shape)
        (3, 5, 8)
    """

    def __init__(
        self,
        num_layers: int,
        num_heads: int,
        hidden_width: int,
        max_length: int = 512,
        epsilon: float = 1e-12,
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
        self.blocks = [
            BertBlock(hidden_width, epsilon, dropout, initializer, dtype=policy)
            for _ in range(num_layers)
        ]
        self.supports_masking = True

    def build(self, x_shape: Shape) -> None:
        width = x_shape[-1]
        check_heads(width, self.num_heads)
        shape = (self.max_length, width)
        self.positions = self.add_weight(shape, self.initializer, name="positions")
        for layer in (self.norm, *self.blocks):
            layer.build((None, width))

    def call(self, x: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        rows = PackedRows(real_positions(x, mask), self.num_heads)
        x = rows.pack(x) + gather(self.positions, ops.minimum(rows.places, self.max_length - 1))
        x = self.drop(self.norm(x), training=training)
        bias = rows.padding_bias(self.compute_dtype)
        for block in self.blocks:
            attended = attend(block, x, rows, x, rows, bias)
            if self.pooled and block is self.blocks[-1]:
                x, attended = gather(x, rows.first), gather(attended, rows.first)
            x = block(x, attended, training=training)
        return rows.zero_if_empty(x) if self.pooled else rows.unpack(x)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        return None if self.pooled else previous_mask

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (x_shape[0], x_shape[-1]) if self.pooled else x_shape

    def get_config(self) -> dict[str, Any]:
        names = ("num_layers", "num_heads", "hidden_width", "max_length", "epsilon", "dropout")
        own = {name: getattr(self, name) for name in (*names, "pooled", "initializer")}
        return super().get_config() | own
