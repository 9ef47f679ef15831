"""Multiplicative attention for one decoding step."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.attention.memory_attention import MemoryAttention, check_query_and_memory
from nli_layers.layers.masking import Shape, Tensor, real_positions, zero_padding


@keras.saving.register_keras_serializable(package="nli_layers")
class LuongAttention(MemoryAttention):
    """Reads a memory with a query, by the general score of Luong and others (2015).

        e[j] = query · (W memory[j]);  weights = softmax(e);  context = Σ_j weights[j] memory[j]

    Args:
        dropout: The share of the weights dropped, in training, when the context is formed.

    Call arguments:
        query, memory, memory_mask, keys, keep: As for `BahdanauAttention`.

    Returns:
        `(context, weights)`, as `BahdanauAttention` gives them.

    Example:
        >>> query, memory = keras.ops.ones((2, 3)), keras.ops.ones((2, 5, 7))
        >>> [tuple(output.shape) for output in LuongAttention()(query, memory)]
        [(2, 7), (2, 5)]
    """

    def __init__(self, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = dropout
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        check_query_and_memory(query_shape, memory_shape)
        width, policy = query_shape[-1], self.dtype_policy
        self.key_projection = keras.layers.Dense(width, use_bias=False, dtype=policy)
        self.key_projection.build(memory_shape)

    def call(
        self,
        query: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        keys: Tensor | None = None,
        keep: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        if keys is None:
            memory = zero_padding(memory, memory_mask)
            keys = self.key_projection(memory)
        queries = query if len(query.shape) == 3 else query[:, None]
        # In float32, since an unscaled dot product can overflow float16.
        scores = ops.matmul(
            ops.cast(queries, "float32"), ops.swapaxes(ops.cast(keys, "float32"), 1, 2)
        )
        scores = scores if len(query.shape) == 3 else scores[:, 0]
        return self._read(scores, memory, real_positions(memory, memory_mask), keep, training)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dropout": self.dropout}
