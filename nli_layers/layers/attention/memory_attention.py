"""What additive and multiplicative attention share."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.masking import Shape, Tensor, masked_softmax, zero_padding


def check_query_and_memory(query_shape: Shape, memory_shape: Shape) -> None:
    if len(query_shape) not in (2, 3) or len(memory_shape) != 3:
        raise ValueError(
            "`query` must have shape [batch, width] or [batch, beam, width], and `memory` "
            f"[batch, source, width]. Received: query.shape={query_shape}, "
            f"memory.shape={memory_shape}"
        )


class MemoryAttention(keras.layers.Layer):
    """Scores a memory's positions for a query, and gives their weighted mean."""

    dropout: float
    drop: keras.layers.Dropout
    key_projection: keras.layers.Dense

    def project_keys(self, memory: Tensor, memory_mask: Tensor | None = None) -> Tensor:
        """`[batch, source, units]`: the part of the scores that no step changes.

        Given `keys`, `call` does not clear the memory's padding again, so that must be finite.
        """
        return self.key_projection(zero_padding(memory, memory_mask))

    def draw_dropout(self, shape: tuple[Any, ...], training: bool) -> Tensor:
        """Dropout's factors, for instance `[target, batch, source]` for a whole loop."""
        return self.drop(ops.ones(shape, self.compute_dtype), training=training)

    def _read(
        self, scores: Tensor, memory: Tensor, mask: Tensor, keep: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor]:
        """The context and the weights. `scores` may have a `beam` axis after the batch."""
        has_beam = len(scores.shape) == 3
        weights = masked_softmax(scores, mask[:, None] if has_beam else mask)
        used = ops.cast(weights, self.compute_dtype)
        used = self.drop(used, training=training) if keep is None else used * keep
        context = ops.matmul(used, memory) if has_beam else ops.matmul(used[:, None], memory)[:, 0]
        return context, weights

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """The memory's mask ends here."""

    def compute_output_spec(
        self, query: Tensor, memory: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        _, source, width = memory.shape
        context = keras.KerasTensor((*query.shape[:-1], width), self.compute_dtype)
        return context, keras.KerasTensor((*query.shape[:-1], source), "float32")
