"""The encoder of BERT, RoBERTa and DistilBERT, as far as a classifier needs it."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.indexing import join_heads, split_heads
from nli_layers.layers.masking import Shape, Tensor, masked_softmax
from nli_layers.layers.packing import Packing


@keras.saving.register_keras_serializable(package="nli_layers")
class PooledBert(keras.layers.Layer):
    """From a sequence's embeddings to the last state of its first token (Devlin and others 2019).

    keras-hub's backbones do not give Hugging Face's numbers: its BERT approximates the GELU, and
    its RoBERTa leaves out the segment embedding. They also compute padding, and in the last block
    every token. This does neither.

    Call arguments:
        x: `[batch, length, width]`, without the positions' embeddings.
        mask: `[batch, length]`, true at real positions, of which the first must be one.
    """

    def __init__(
        self,
        num_layers: int,
        num_heads: int,
        hidden_width: int,
        max_length: int,
        epsilon: float,
        dropout: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_layers = num_layers
        self.num_heads = num_heads
        self.hidden_width = hidden_width
        self.max_length = max_length
        self.epsilon = epsilon
        self.dropout = dropout
        policy = self.dtype_policy
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)
        self.blocks = [
            BertBlock(num_heads, hidden_width, epsilon, dropout, dtype=policy)
            for _ in range(num_layers)
        ]
        self.supports_masking = True

    def build(self, x_shape: Shape) -> None:
        width = x_shape[-1]
        self.positions = self.add_weight((self.max_length, width), "zeros", name="positions")
        for layer in (self.norm, *self.blocks):
            layer.build((None, width))

    def call(self, x: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        packing = Packing(ops.cast(mask, "bool"))
        # Padding may reach past the last position.
        places = ops.minimum(ops.arange(ops.shape(x)[1]), self.max_length - 1)
        x = packing.pack(x + ops.take(self.positions, places, axis=0))
        x = self.drop(self.norm(x), training=training)
        *blocks, last = self.blocks
        for block in blocks:
            [queries] = packing.unpack(block.query(x))
            attended = packing.pack(block.attend(queries, x, packing))
            x = block(x, attended, training=training)
        first = ops.take(x, packing.numbers[0][:, 0], axis=0)
        attended = last.attend(last.query(first)[:, None], x, packing)[:, 0]
        return last(first, attended, training=training)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """The mask ends here, with the length axis."""

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (x_shape[0], x_shape[-1])

    def get_config(self) -> dict[str, Any]:
        names = ("num_layers", "num_heads", "hidden_width", "max_length", "epsilon", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}


class BertBlock(keras.layers.Layer):
    """Self-attention and a feed-forward network, each added to its input and then normalised."""

    def __init__(
        self, num_heads: int, hidden_width: int, epsilon: float, dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        policy = self.dtype_policy
        self.expand = keras.layers.Dense(hidden_width, "gelu", dtype=policy)
        self.attention_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.output_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)

    def build(self, x_shape: Shape) -> None:
        self.query, self.key, self.value, self.mix, self.contract = (
            keras.layers.Dense(x_shape[-1], dtype=self.dtype_policy) for _ in range(5)
        )
        for layer in (self.query, self.key, self.value, self.mix, self.expand):
            layer.build(x_shape)
        self.contract.build((None, self.expand.units))
        self.attention_norm.build(x_shape)
        self.output_norm.build(x_shape)

    def attend(self, queries: Tensor, tokens: Tensor, packing: Packing) -> Tensor:
        """What `queries`, `[batch, length, width]`, find among their row's packed `tokens`."""
        [keys], [values] = packing.unpack(self.key(tokens)), packing.unpack(self.value(tokens))
        queries, keys, values = (split_heads(x, self.num_heads) for x in (queries, keys, values))
        scores = ops.matmul(queries, ops.swapaxes(keys, 2, 3)) * keys.shape[-1] ** -0.5
        weights = masked_softmax(scores, packing.masks[0][:, None, None])
        return join_heads(ops.matmul(ops.cast(weights, values.dtype), values))

    def call(self, x: Tensor, attended: Tensor, training: bool = False) -> Tensor:
        x = self.attention_norm(x + self.drop(self.mix(attended), training=training))
        return self.output_norm(x + self.drop(self.contract(self.expand(x)), training=training))
