"""The comparison of a sequence with its alignment."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from nli_layers.layers.masking import Shape, Tensor, with_mask, zero_padding

TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "x": lambda x, aligned: x,
    "aligned": lambda x, aligned: aligned,
    "difference": lambda x, aligned: x - aligned,
    "product": lambda x, aligned: x * aligned,
}


@keras.saving.register_keras_serializable(package="nli_layers")
class ESIMEnhance(keras.layers.Layer):
    """Joins `[x, aligned, x - aligned, x * aligned]` on the last axis (Chen and others 2017).

    Args:
        terms: Which of `"x"`, `"aligned"`, `"difference"` and `"product"` to join, in order.

    Call arguments:
        x, aligned: `[batch, length, width]`.
        x_mask: `[batch, length]`, true at real positions. Keras fills it in.

    Returns:
        `[batch, length, len(terms) * width]`, zero at padding, with the mask of `x`.

    Example:
        >>> x = keras.ops.ones((2, 5, 8))
        >>> tuple(ESIMEnhance()(x, x).shape)
        (2, 5, 32)
    """

    def __init__(self, terms: Sequence[str] = tuple(TERMS), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if isinstance(terms, str) or not terms or not set(terms) <= set(TERMS):
            raise ValueError(
                f"`terms` must be a list of some of {list(TERMS)}. Received: terms={terms!r}"
            )
        self.terms = tuple(terms)
        self.supports_masking = True

    def build(self, x_shape: Shape, aligned_shape: Shape) -> None:
        if len(x_shape) != len(aligned_shape) or any(
            None not in sizes and sizes[0] != sizes[1]
            for sizes in zip(x_shape, aligned_shape, strict=True)
        ):
            raise ValueError(
                "`x` and `aligned` must have the same shape. "
                f"Received: x.shape={x_shape}, aligned.shape={aligned_shape}"
            )

    def call(self, x: Tensor, aligned: Tensor, x_mask: Tensor | None = None) -> Tensor:
        x, aligned = zero_padding(x, x_mask), zero_padding(aligned, x_mask)
        joined = ops.concatenate([TERMS[term](x, aligned) for term in self.terms], axis=-1)
        return with_mask(joined, x_mask)

    def compute_output_spec(
        self, x: Tensor, aligned: Tensor, x_mask: Tensor | None = None
    ) -> Tensor:
        shape = (*x.shape[:-1], x.shape[-1] * len(self.terms))
        return with_mask(keras.KerasTensor(shape, self.compute_dtype), x_mask)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"terms": list(self.terms)}
