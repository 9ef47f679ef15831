"""Convolutions over two sequences, and then their alignment."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.alignment.esim_enhance import ESIMEnhance
from nli_layers.layers.alignment.masked_bi_attention import MaskedBiAttention
from nli_layers.layers.indexing import gather
from nli_layers.layers.masking import (
    Shape,
    Tensor,
    check_sequence_pair,
    real_pairs,
    real_positions,
    with_mask,
    zero_padding,
)
from nli_layers.layers.packing import Packing

KERNEL_SIZE = 3


def rms_normalize(x: Tensor) -> Tensor:
    """Scales the last axis to a root mean square of one. A dense layer follows, so no gain does."""
    squares = ops.mean(ops.square(ops.cast(x, "float32")), axis=-1, keepdims=True)
    return x * ops.cast(ops.rsqrt(squares + 1e-5), x.dtype)


class ResidualConvolution(keras.layers.Layer):
    """`x + relu(convolution(norm(x)))` for packed tokens, given their `Packing.neighbours`."""

    def __init__(self, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, x_shape: Shape) -> None:
        self.dense = keras.layers.Dense(x_shape[-1], "relu", dtype=self.dtype_policy)
        self.dense.build((None, KERNEL_SIZE * self.dense.units))

    def call(self, x: Tensor, neighbours: Tensor, training: bool = False) -> Tensor:
        windows = gather(self.drop(rms_normalize(x), training=training), neighbours)
        return x + self.dense(ops.reshape(windows, (-1, KERNEL_SIZE * self.dense.units)))


@keras.saving.register_keras_serializable(package="nli_layers")
class ConvAlignBlock(keras.layers.Layer):
    """Lets each token see its neighbours, and then the other sequence. It has no loop.

    Both sequences pass through the same weights. With `norm` scaling a token to a root mean
    square of one:

        x = x + relu(convolution(norm(x)))             num_convolutions times, three tokens wide
        aligned = MaskedBiAttention(norm(a), norm(b), bias)
        x = x + relu(dense([norm(x), aligned, norm(x) * aligned]))

    ESIM's fourth term, the difference, is left out: a dense layer can form it from the first two.
    At a sequence's ends, a token stands in for the neighbour that it lacks. Padding is skipped
    wherever it is, and on TensorFlow and PyTorch only the attention spends time on it.

    Args:
        num_convolutions: How many come before the alignment.
        num_heads: As for `MaskedBiAttention`, whose scale is learned.
        dropout: The share of each convolution's and the dense layer's inputs dropped in training.

    Call arguments:
        a, b, a_mask, b_mask, bias: As for `MaskedBiAttention`.

    Returns:
        `(a, b)`, with their shapes and masks, and zero at padding.

    Example:
        >>> a, b = keras.ops.ones((2, 5, 8)), keras.ops.ones((2, 3, 8))
        >>> [tuple(output.shape) for output in ConvAlignBlock()(a, b)]
        [(2, 5, 8), (2, 3, 8)]
    """

    def __init__(
        self, num_convolutions: int = 2, num_heads: int = 1, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_convolutions = num_convolutions
        self.num_heads = num_heads
        self.dropout = dropout
        policy = self.dtype_policy
        self.convolutions = [
            ResidualConvolution(dropout, dtype=policy) for _ in range(num_convolutions)
        ]
        self.attention = MaskedBiAttention("learned", num_heads, dtype=policy)
        self.enhance = ESIMEnhance(["x", "aligned", "product"], dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)
        self.supports_masking = True

    def build(self, a_shape: Shape, b_shape: Shape) -> None:
        width = check_sequence_pair(a_shape, b_shape)
        for convolution in self.convolutions:
            convolution.build((None, width))
        self.attention.build(a_shape, b_shape)
        self.enhance.build((None, width), (None, width))
        self.dense = keras.layers.Dense(width, "relu", dtype=self.dtype_policy)
        self.dense.build((None, len(self.enhance.terms) * width))

    def call(
        self,
        a: Tensor,
        b: Tensor,
        a_mask: Tensor | None = None,
        b_mask: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, ...]:
        packing = Packing(real_positions(a, a_mask), real_positions(b, b_mask))
        x = packing.pack(zero_padding(a, a_mask), zero_padding(b, b_mask))
        x, *_ = self.on_tokens(x, packing, packing.neighbours(KERNEL_SIZE), bias, training)
        return tuple(
            with_mask(zero_padding(side, mask), mask)
            for side, mask in zip(packing.unpack(x), (a_mask, b_mask), strict=True)
        )

    def on_tokens(
        self, x: Tensor, packing: Packing, neighbours: Tensor, bias: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `call`, from packed tokens to packed tokens; and `a_to_b` and `b_to_a`."""
        for convolution in self.convolutions:
            x = convolution(x, neighbours, training=training)
        normed = rms_normalize(x)
        a, b = packing.unpack(normed)
        both_real = real_pairs(*packing.masks)
        *aligned, a_to_b, b_to_a = self.attention.align(a, b, both_real, bias, training)
        compared = self.enhance(normed, packing.pack(*aligned))
        return x + self.dense(self.drop(compared, training=training)), a_to_b, b_to_a

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """`call` attaches each output's own mask."""

    def compute_output_spec(
        self,
        a: Tensor,
        b: Tensor,
        a_mask: Tensor | None = None,
        b_mask: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, ...]:
        return (
            with_mask(keras.KerasTensor(a.shape, self.compute_dtype), a_mask),
            with_mask(keras.KerasTensor(b.shape, self.compute_dtype), b_mask),
        )

    def get_config(self) -> dict[str, Any]:
        own = {
            "num_convolutions": self.num_convolutions,
            "num_heads": self.num_heads,
            "dropout": self.dropout,
        }
        return super().get_config() | own
