"""Word-for-word similarity of two embedded sequences."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.masking import (
    Shape,
    Tensor,
    check_sequence_pair,
    cosines,
    masked_max,
    real_pairs,
    real_positions,
    with_mask,
    zero_padding,
)


@keras.saving.register_keras_serializable(package="nli_layers")
class LexicalMatch(keras.layers.Layer):
    """Tells a pair model which words are alike before it has learned anything.

    With `c[i, j]` the cosine of `a[i]` and `b[j]`, it appends to each token its best cosine in
    the other sequence, and gives `gain * c` as a `bias` for `MaskedBiAttention`.

    Args:
        initial_gain: Where the learned gain starts.

    Call arguments:
        a, b, a_mask, b_mask: As for `MaskedBiAttention`.

    Returns:
        `(a, b, bias)`: the sequences, one wider, zero at padding and with their masks; and
        `[batch, a_length, b_length]`.

    Example:
        >>> a, b = keras.ops.ones((2, 5, 8)), keras.ops.ones((2, 3, 8))
        >>> [tuple(output.shape) for output in LexicalMatch()(a, b)]
        [(2, 5, 9), (2, 3, 9), (2, 5, 3)]
    """

    def __init__(self, initial_gain: float = 5.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initial_gain = initial_gain
        self.supports_masking = True

    def build(self, a_shape: Shape, b_shape: Shape) -> None:
        check_sequence_pair(a_shape, b_shape)
        self.log_gain = self.add_weight(
            shape=(), initializer="zeros", autocast=False, name="log_gain"
        )

    def call(
        self, a: Tensor, b: Tensor, a_mask: Tensor | None = None, b_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        a, b = zero_padding(a, a_mask), zero_padding(b, b_mask)
        similarities = cosines(ops.cast(a, "float32"), ops.cast(b, "float32"))
        both_real = real_pairs(real_positions(a, a_mask), real_positions(b, b_mask))
        best_a, best_b, bias = self.of_cosines(similarities, both_real)
        return (
            with_mask(ops.concatenate([a, best_a[:, :, None]], axis=-1), a_mask),
            with_mask(ops.concatenate([b, best_b[:, :, None]], axis=-1), b_mask),
            bias,
        )

    def of_cosines(self, cosines: Tensor, both_real: Tensor) -> tuple[Tensor, ...]:
        """The best cosine of each token of `a`, that of each of `b`, and the bias."""
        best = [masked_max(cosines, both_real, axis) for axis in (2, 1)]
        bias = self.initial_gain * ops.exp(self.log_gain) * cosines
        return tuple(ops.cast(x, self.compute_dtype) for x in (*best, bias))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """`call` attaches each output's own mask."""

    def compute_output_spec(
        self, a: Tensor, b: Tensor, a_mask: Tensor | None = None, b_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        width, dtype = a.shape[2] + 1, self.compute_dtype
        return (
            with_mask(keras.KerasTensor((*a.shape[:2], width), dtype), a_mask),
            with_mask(keras.KerasTensor((*b.shape[:2], width), dtype), b_mask),
            keras.KerasTensor((*a.shape[:2], b.shape[1]), dtype),
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"initial_gain": self.initial_gain}
