"""The masked arithmetic that the layers share."""

from typing import Any, TypeAlias

import keras
from keras import ops
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[int | None, ...]

# The log of zero, kept finite so that sums and gradients stay finite. It needs float32.
IMPOSSIBLE = -1e9


def is_possible(log_probs: Tensor) -> Tensor:
    return log_probs > IMPOSSIBLE / 2


def real_positions(x: Tensor, mask: Tensor | None) -> Tensor:
    """`mask` as booleans `[batch, length]`; all true where `x` came without one."""
    if mask is None:
        return ops.ones(ops.shape(x)[:2], dtype="bool")
    if len(mask.shape) != 2:
        raise ValueError(
            f"A mask must have shape [batch, length]. Received: mask.shape={tuple(mask.shape)}"
        )
    return ops.cast(mask, "bool")


def real_before(mask: Tensor) -> Tensor:
    """`[batch, length]`: how many real positions come before each."""
    real = ops.cast(mask, "int32")
    return ops.cumsum(real, axis=1) - real


def real_first(mask: Tensor) -> Tensor:
    """`[batch, length]`: each row's real positions in order, and then its padding."""
    length = ops.shape(mask)[1]
    keys = ops.arange(length, dtype="int32") + ops.cast(ops.logical_not(mask), "int32") * length
    return ops.cast(ops.argsort(keys, axis=1), "int32")


def real_pairs(a_mask: Tensor, b_mask: Tensor) -> Tensor:
    """`[batch, a_length, b_length]`, true where both positions are real."""
    return ops.logical_and(a_mask[:, :, None], b_mask[:, None, :])


def zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """`x` `[batch, length, width]` with zeros at masked positions, even where it held NaN."""
    if mask is None:
        return x
    return ops.where(real_positions(x, mask)[:, :, None], x, ops.zeros((), x.dtype))


def mask_of(x: Tensor) -> Tensor | None:
    """The mask that Keras has attached to `x`, if any."""
    return get_keras_mask(x)


def with_mask(x: Tensor, mask: Tensor | None) -> Tensor:
    """Attaches `mask` to `x` for later layers.

    `Layer.compute_mask` cannot do this for a layer with two sequences: it sees one mask only.
    """
    if mask is not None:
        set_keras_mask(x, mask)
    return x


def max_along(x: Tensor, axis: int, keepdims: bool = False) -> Tensor:
    """`ops.max`, for an empty batch too. With `initial`, PyTorch's would have the wrong shape."""
    if keras.backend.backend() == "torch":
        return ops.amax(x, axis, keepdims)
    return ops.max(x, axis, keepdims, initial=float("-inf"))


def masked_softmax(scores: Tensor, mask: Tensor, axis: int = -1) -> Tensor:
    """Softmax over the positions where `mask` is true; all zeros where none is.

    Computed and returned in float32, since half precision cannot hold the masking constant.
    """
    scores = ops.where(mask, ops.cast(scores, "float32"), IMPOSSIBLE)
    # `ops.softmax` warns about an axis of size one, which a one-token sentence has.
    powers = ops.exp(scores - ops.stop_gradient(max_along(scores, axis=axis, keepdims=True)))
    return ops.where(mask, powers / ops.sum(powers, axis=axis, keepdims=True), 0.0)


def masked_max(x: Tensor, mask: Tensor, axis: int) -> Tensor:
    """The maximum over the positions where `mask` is true; zero where none is."""
    highest = max_along(ops.where(mask, x, ops.full((), float("-inf"), x.dtype)), axis=axis)
    return ops.where(ops.any(mask, axis=axis), highest, ops.zeros((), x.dtype))


def inverse_lengths(x: Tensor) -> Tensor:
    """Of the vectors on the last axis; zero for a zero vector, which then gets no gradient."""
    squares = ops.sum(ops.square(x), axis=-1)
    return ops.where(squares > 0, ops.rsqrt(squares + 1e-12), 0.0)


def cosines(a: Tensor, b: Tensor) -> Tensor:
    """`[..., a_length, b_length]`, of each vector of `a` with each of `b`."""
    products = ops.matmul(a, ops.swapaxes(b, -2, -1))
    return products * inverse_lengths(a)[..., :, None] * inverse_lengths(b)[..., None, :]


def attention_entropy(weights: Tensor) -> Tensor:
    """The mean entropy, in nats, of the distributions on the last axis. Zero rows do not count."""
    weights = ops.cast(weights, "float32")
    total = -ops.sum(weights * ops.log(ops.maximum(weights, 1e-30)))
    return total / ops.maximum(ops.sum(weights), 1.0)


def check_sequence_pair(a_shape: Shape, b_shape: Shape) -> int:
    """The width that two sequences share."""
    received = f"Received: a.shape={a_shape}, b.shape={b_shape}"
    if len(a_shape) != 3 or len(b_shape) != 3:
        raise ValueError(f"`a` and `b` must have shape [batch, length, width]. {received}")
    if a_shape[-1] is None or a_shape[-1] != b_shape[-1]:
        raise ValueError(f"`a` and `b` must have the same width, and it must be known. {received}")
    return a_shape[-1]
