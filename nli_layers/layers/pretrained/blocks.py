"""What BERT, DeBERTa and BART share: a Transformer block that works on packed tokens."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.indexing import gather
from nli_layers.layers.masking import Shape, Tensor, real_before, zero_padding
from nli_layers.layers.packing import Packing

# Added to the score of what must not be seen. Its exponential is zero, and float16 can hold it.
HIDDEN = -1e4
# Attention's length is a multiple of this, since oneDNN compiles a kernel for each new shape.
LENGTH_STEP = 8


class PackedRows:
    """Moves a batch between three layouts, each time with one gather.

    The layers take and give padded rows, `[batch, length, width]`. Their weights are applied to
    the real tokens alone, `[tokens, width]`. Attention takes `[heads, batch, longest, size]`, in
    which each row starts at the left, wherever its padding stood.

    Attributes:
        length: The longest row's, rounded up. On JAX, which needs fixed shapes, it is the mask's.
        places: For each token, how many of its row come before it.
        first, last: For each row, the number of that token.
    """

    def __init__(self, mask: Tensor, num_heads: int) -> None:
        self._packing, self._mask, self._num_heads = Packing(mask), mask, num_heads
        batch, self.length = ops.shape(mask)
        self._lengths = ops.sum(ops.cast(mask, "int32"), axis=1)
        if keras.backend.backend() != "jax":
            longest = ops.max(ops.pad(self._lengths, [(0, 1)], constant_values=1))
            self.length = (longest + LENGTH_STEP - 1) // LENGTH_STEP * LENGTH_STEP
        self.places = ops.minimum(self._packing.pack(real_before(mask)), self.length - 1)
        # An empty row gets the first of the zeros that follow the real tokens.
        starts = ops.cumsum(self._lengths) - self._lengths
        self.first = ops.where(self._lengths > 0, starts, ops.sum(self._lengths))
        self.last = self.first + ops.maximum(self._lengths - 1, 0)

        heads, self._columns = (ops.arange(n, dtype="int32") for n in (num_heads, self.length))
        # Padding repeats its row's last token, so that one row's NaN cannot reach another.
        numbers = ops.minimum(self.first[:, None] + self._columns, self.last[:, None])
        self._to_heads = numbers * num_heads + heads[:, None, None]
        rows = ops.maximum(self._packing.sequence_numbers, 0)
        self._from_heads = (heads * batch + rows[:, None]) * self.length + self.places[:, None]

    def pack(self, x: Tensor) -> Tensor:
        """Some zeros follow the real tokens."""
        return self._packing.pack(zero_padding(x, self._mask))

    def unpack(self, tokens: Tensor) -> Tensor:
        """With zeros at the padding."""
        return zero_padding(self._packing.unpack(tokens)[0], self._mask)

    def zero_if_empty(self, x: Tensor) -> Tensor:
        """`x`, `[batch, width]`, with zeros for the rows that have no token."""
        return ops.where(self._lengths[:, None] > 0, x, ops.zeros((), x.dtype))

    def windows(self, tokens: Tensor, size: int) -> Tensor:
        """`[tokens, size * width]`: each token among its neighbours, with zeros past its row."""
        near = self._packing.neighbours(size)
        wanted = ops.arange(ops.shape(near)[0], dtype="int32")[:, None] - size // 2
        is_there = near == wanted + ops.arange(size, dtype="int32")
        return ops.reshape(
            zero_padding(gather(tokens, near), is_there), (-1, size * tokens.shape[-1])
        )

    def split_heads(self, tokens: Tensor) -> Tensor:
        return gather(
            ops.reshape(tokens, (-1, tokens.shape[-1] // self._num_heads)), self._to_heads
        )

    def join_heads(self, x: Tensor) -> Tensor:
        tokens = gather(ops.reshape(x, (-1, x.shape[-1])), self._from_heads)
        return ops.reshape(tokens, (-1, self._num_heads * x.shape[-1]))

    def padding_bias(self, dtype: str) -> Tensor:
        """For the scores of these rows as keys: it hides their padding."""
        is_real = self._columns < self._lengths[:, None]
        return ops.cast(ops.where(is_real, 0.0, HIDDEN), dtype)[None, :, None, :]

    def causal_bias(self, dtype: str) -> Tensor:
        """It hides from each token those after it, and with them the padding."""
        is_seen = self._columns[None, :] <= self._columns[:, None]
        return ops.cast(ops.where(is_seen, 0.0, HIDDEN), dtype)[None, None]


def dot_products(a: Tensor, b: Tensor) -> Tensor:
    """`[..., a_length, b_length]`, of each vector of `a` with each of `b`."""
    return ops.matmul(a, ops.swapaxes(b, -2, -1))


def attend(
    layer: Any, x: Tensor, rows: PackedRows, memory: Tensor, memory_rows: PackedRows, bias: Tensor
) -> Tensor:
    """What each of the packed tokens `x` finds in its row of `memory`, by scaled dot products.

    `layer` has the dense layers `query`, `key` and `value`.
    """
    queries = rows.split_heads(layer.query(x))
    keys = memory_rows.split_heads(layer.key(memory))
    values = memory_rows.split_heads(layer.value(memory))
    scores = dot_products(queries * keys.shape[-1] ** -0.5, keys) + bias
    return rows.join_heads(ops.matmul(ops.softmax(scores), values))


def check_heads(width: int | None, num_heads: int) -> None:
    if width is None or width % num_heads:
        raise ValueError(
            "`num_heads` must divide the width, which must be known. "
            f"Received: num_heads={num_heads}, width={width}"
        )


class BertBlock(keras.layers.Layer):
    """Attention's output and a feed-forward network, each added to its input and then normalised.

    It also holds attention's `query`, `key` and `value`, with which each family scores in its own
    way.
    """

    def __init__(
        self, hidden_width: int, epsilon: float, dropout: float, initializer: str, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_width = hidden_width
        self.epsilon = epsilon
        self.dropout = dropout
        self.initializer = initializer
        policy = self.dtype_policy
        self.expand = keras.layers.Dense(
            hidden_width, "gelu", kernel_initializer=initializer, dtype=policy
        )
        self.attention_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.output_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)

    def build(self, x_shape: Shape) -> None:
        self.query, self.key, self.value, self.mix, self.contract = (
            keras.layers.Dense(
                x_shape[-1], kernel_initializer=self.initializer, dtype=self.dtype_policy
            )
            for _ in range(5)
        )
        for layer in (self.query, self.key, self.value, self.mix, self.expand):
            layer.build(x_shape)
        self.contract.build((None, self.expand.units))
        self.attention_norm.build(x_shape)
        self.output_norm.build(x_shape)

    def call(self, x: Tensor, attended: Tensor, training: bool = False) -> Tensor:
        x = self.attention_norm(x + self.drop(self.mix(attended), training=training))
        return self.output_norm(x + self.drop(self.contract(self.expand(x)), training=training))

    def get_config(self) -> dict[str, Any]:
        names = ("hidden_width", "epsilon", "dropout", "initializer")
        return super().get_config() | {name: getattr(self, name) for name in names}
