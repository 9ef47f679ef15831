"""Pooling that leaves padding out."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from nli_layers.layers.masking import Shape, Tensor, masked_max, real_positions, zero_padding


def mean_pool(x: Tensor, mask: Tensor) -> Tensor:
    # Summed in float32, since a long sum can overflow float16.
    total = ops.sum(ops.cast(zero_padding(x, mask), "float32"), axis=1)
    count = ops.sum(ops.cast(mask, "float32"), axis=1, keepdims=True)
    return ops.cast(total / ops.maximum(count, 1.0), x.dtype)


def max_pool(x: Tensor, mask: Tensor) -> Tensor:
    return masked_max(x, mask[:, :, None], axis=1)


MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"mean": mean_pool, "max": max_pool}


@keras.saving.register_keras_serializable(package="nli_layers")
class MaskedPooling(keras.layers.Layer):
    """The mean, then the maximum, over a sequence's real positions; zeros if it has none.

    Args:
        modes: Which of `"mean"` and `"max"` to join, in order.

    Call arguments:
        x: `[batch, length, width]`.
        mask: `[batch, length]`, true at real positions. Keras fills it in.

    Returns:
        `[batch, len(modes) * width]`.

    Example:
        >>> x = keras.ops.array([[[1.0], [3.0], [99.0]]])
        >>> pooled = MaskedPooling()(x, mask=keras.ops.array([[True, True, False]]))
        >>> keras.ops.convert_to_numpy(pooled).tolist()
        [[2.0, 3.0]]
    """

    def __init__(self, modes: Sequence[str] = tuple(MODES), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if isinstance(modes, str) or not modes or not set(modes) <= set(MODES):
            raise ValueError(
                f"`modes` must be a list of some of {list(MODES)}. Received: modes={modes!r}"
            )
        self.modes = tuple(modes)
        self.input_spec = keras.InputSpec(ndim=3)
        self.supports_masking = True

    def call(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = real_positions(x, mask)
        return ops.concatenate([MODES[mode](x, mask) for mode in self.modes], axis=-1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """The mask ends here, with the length axis."""

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        batch, _, width = x_shape
        return (batch, width and width * len(self.modes))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"modes": list(self.modes)}
