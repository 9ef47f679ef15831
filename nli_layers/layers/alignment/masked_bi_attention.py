"""Soft alignment of two sequences, both ways."""

import math
from typing import Any

import keras
from keras import ops

from nli_layers.layers.indexing import join_heads, split_heads
from nli_layers.layers.masking import (
    Shape,
    Tensor,
    check_sequence_pair,
    cosines,
    masked_softmax,
    real_pairs,
    real_positions,
    with_mask,
    zero_padding,
)

NAMED_SCALES = ("cosine", "inverse_sqrt", "learned")
LEARNED_SCALES = ("cosine", "learned")
# The cosines' gain at the start. From 10, a model could unlearn aligning words that come in
# another order. Stored layers hold their gain relative to this, so it must not change.
INITIAL_GAIN = 20.0


@keras.saving.register_keras_serializable(package="nli_layers")
class MaskedBiAttention(keras.layers.Layer):
    """Describes each position of one sequence by a weighted mean of the other.

    One score matrix `e[i, j] = gain * cos(a[i], b[j]) + bias[i, j]` serves both directions:

        aligned_a[i] = Σ_j softmax_j(e[i, j]) b[j]
        aligned_b[j] = Σ_i softmax_i(e[i, j]) a[i]

    Parikh and others (2016) and Chen and others (2017) score by the dot product. An LSTM's states
    are so short that their dot products leave the weights almost uniform, and a cosine does not
    depend on their lengths.

    Padding gets no weight. The output is zero at padding, and where the other sequence is empty.

    Args:
        scale: `"cosine"` for the scores above, whose gain is learned and starts at 20. Any other
            value multiplies `a[i] · b[j]`: a number, such as ESIM's 1; `"inverse_sqrt"`, for one
            over the root of a head's width; or `"learned"`, which starts there.
        num_heads: The width is cut into this many slices, each aligned on its own. There are no
            projections: put a `Dense` in front if you want them.
        dropout: The share of the attention weights dropped in training.

    Call arguments:
        a: `[batch, a_length, width]`.
        b: `[batch, b_length, width]`.
        a_mask, b_mask: `[batch, length]`, true at real positions. Keras fills them in.
        bias: Optional `[batch, a_length, b_length]`, added to every head's scores.
        return_weights: Whether to return the weights too.

    Returns:
        `(aligned_a, aligned_b)`, with the shapes and masks of `a` and `b`. With `return_weights`,
        also `a_to_b` `[batch, heads, a_length, b_length]` and `b_to_a`
        `[batch, heads, b_length, a_length]`, in float32 and before dropout.

    Example:
        >>> a, b = keras.ops.ones((2, 5, 8)), keras.ops.ones((2, 3, 8))
        >>> [tuple(aligned.shape) for aligned in MaskedBiAttention()(a, b)]
        [(2, 5, 8), (2, 3, 8)]
    """

    def __init__(
        self,
        scale: float | str = "cosine",
        num_heads: int = 1,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(scale, int | float) and scale not in NAMED_SCALES:
            raise ValueError(
                f"`scale` must be a number or one of {NAMED_SCALES}. Received: scale={scale!r}"
            )
        if num_heads < 1:
            raise ValueError(f"`num_heads` must be at least 1. Received: num_heads={num_heads}")
        self.scale = scale
        self.num_heads = num_heads
        self.dropout = dropout
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, a_shape: Shape, b_shape: Shape) -> None:
        width = check_sequence_pair(a_shape, b_shape)
        if width % self.num_heads:
            raise ValueError(
                "`num_heads` must divide the width. "
                f"Received: num_heads={self.num_heads}, a.shape={a_shape}"
            )
        if self.scale == "cosine":
            self.factor = INITIAL_GAIN
        elif isinstance(self.scale, str):
            self.factor = 1 / math.sqrt(width // self.num_heads)
        else:
            self.factor = float(self.scale)
        if self.scale in LEARNED_SCALES:
            self.log_gain = self.add_weight(
                shape=(), initializer="zeros", autocast=False, name="log_gain"
            )

    def call(
        self,
        a: Tensor,
        b: Tensor,
        a_mask: Tensor | None = None,
        b_mask: Tensor | None = None,
        bias: Tensor | None = None,
        return_weights: bool = False,
        training: bool = False,
    ) -> tuple[Tensor, ...]:
        both_real = real_pairs(real_positions(a, a_mask), real_positions(b, b_mask))
        aligned_a, aligned_b, *weights = self.align(
            zero_padding(a, a_mask), zero_padding(b, b_mask), both_real, bias, training
        )
        aligned = with_mask(aligned_a, a_mask), with_mask(aligned_b, b_mask)
        return (*aligned, *weights) if return_weights else aligned

    def align(
        self, a: Tensor, b: Tensor, both_real: Tensor, bias: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As `call` with the weights, for sequences whose padding is known to be finite."""
        a_heads, b_heads = split_heads(a, self.num_heads), split_heads(b, self.num_heads)
        scores = self._scores(a_heads, b_heads)  # [batch, heads, a_length, b_length]
        if bias is not None:
            scores = scores + ops.cast(bias, "float32")[:, None]
        a_to_b = masked_softmax(scores, both_real[:, None], axis=3)
        b_to_a = ops.swapaxes(masked_softmax(scores, both_real[:, None], axis=2), 2, 3)
        aligned_a = self._average(a_to_b, b_heads, training)
        return aligned_a, self._average(b_to_a, a_heads, training), a_to_b, b_to_a

    def _scores(self, a: Tensor, b: Tensor) -> Tensor:
        # In float32, since a dot product can overflow float16.
        a, b = ops.cast(a, "float32"), ops.cast(b, "float32")
        products = cosines(a, b) if self.scale == "cosine" else ops.matmul(a, ops.swapaxes(b, 2, 3))
        if self.scale in LEARNED_SCALES:
            return self.factor * ops.exp(self.log_gain) * products
        return self.factor * products

    def _average(self, weights: Tensor, values: Tensor, training: bool) -> Tensor:
        return join_heads(ops.matmul(self.drop(weights, training=training), values))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """`call` attaches each output's own mask."""

    def compute_output_spec(
        self,
        a: Tensor,
        b: Tensor,
        a_mask: Tensor | None = None,
        b_mask: Tensor | None = None,
        bias: Tensor | None = None,
        return_weights: bool = False,
        training: bool = False,
    ) -> tuple[Tensor, ...]:
        aligned = (
            with_mask(keras.KerasTensor(a.shape, self.compute_dtype), a_mask),
            with_mask(keras.KerasTensor(b.shape, self.compute_dtype), b_mask),
        )
        a_to_b = keras.KerasTensor((a.shape[0], self.num_heads, a.shape[1], b.shape[1]), "float32")
        b_to_a = keras.KerasTensor((a.shape[0], self.num_heads, b.shape[1], a.shape[1]), "float32")
        return (*aligned, a_to_b, b_to_a) if return_weights else aligned

    def get_config(self) -> dict[str, Any]:
        own = {"scale": self.scale, "num_heads": self.num_heads, "dropout": self.dropout}
        return super().get_config() | own
