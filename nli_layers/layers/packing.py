"""The real tokens of padded sequences, side by side, so that no work is spent on padding."""

import functools
import itertools

import keras
from keras import ops

from nli_layers.layers.indexing import by_segment, gather
from nli_layers.layers.masking import Tensor


class Packing:
    """Moves between padded sequences, `[batch, length, ...]`, and one tensor `[tokens, ...]`.

    Some padding is kept, behind the real tokens: on JAX, which needs fixed shapes, all of it.

    Args:
        masks: For each sequence, `[batch, length]`, true at real positions.
    """

    def __init__(self, *masks: Tensor) -> None:
        self.masks = masks
        joined = ops.concatenate(masks, axis=1)
        is_real = ops.reshape(joined, (-1,))
        self._positions = _taken_positions(is_real)
        counts = ops.reshape(ops.cumsum(ops.cast(is_real, "int32")), ops.shape(joined))
        # Padding points at a token of its own row, so that one row's NaN cannot reach another.
        numbers = ops.maximum(counts - 1, counts[:, :1] - ops.cast(joined[:, :1], "int32"))
        limits = [0, *itertools.accumulate(ops.shape(mask)[1] for mask in masks)]
        # For each sequence, every position's token.
        self.numbers = [numbers[:, start:end] for start, end in itertools.pairwise(limits)]

    def pack(self, *sequences: Tensor) -> Tensor:
        joined = ops.concatenate(sequences, axis=1)
        return gather(ops.reshape(joined, (-1, *joined.shape[2:])), self._positions)

    def unpack(self, tokens: Tensor) -> list[Tensor]:
        """Each sequence. Its padding holds copies of other tokens, so it needs its mask."""
        return [gather(tokens, numbers) for numbers in self.numbers]

    @functools.cached_property
    def sequence_numbers(self) -> Tensor:
        """For each token, which sequence it is from, counted row by row; -1 for padding."""
        rows, count = ops.arange(ops.shape(self.masks[0])[0])[:, None], len(self.masks)
        return self.pack(*(ops.where(x, rows * count + n, -1) for n, x in enumerate(self.masks)))

    def neighbours(self, size: int) -> Tensor:
        """`[tokens, size]`: the tokens around each, or itself past its sequence's ends."""
        sequence = self.sequence_numbers
        total = ops.shape(sequence)[0]
        own = ops.arange(total, dtype="int32")[:, None]
        near = ops.clip(own + ops.arange(size, dtype="int32") - size // 2, 0, total - 1)
        return ops.where(gather(sequence, near) == sequence[:, None], near, own)

    def pool(self, tokens: Tensor) -> Tensor:
        """Each sequence's mean and maximum, joined: `[batch, sequences * 2 * width]`."""
        lengths = ops.stack([ops.sum(ops.cast(x, "float32"), axis=1) for x in self.masks], axis=1)
        lengths = ops.reshape(lengths, (-1, 1))
        x, count = ops.cast(tokens, "float32"), ops.shape(lengths)[0]
        mean = by_segment(ops.segment_sum, x, self.sequence_numbers, count) / ops.maximum(
            lengths, 1.0
        )
        highest = ops.where(
            lengths > 0, by_segment(ops.segment_max, x, self.sequence_numbers, count), 0.0
        )
        pooled = ops.cast(ops.concatenate([mean, highest], axis=1), tokens.dtype)
        return ops.reshape(pooled, (-1, len(self.masks) * 2 * tokens.shape[-1]))


def _taken_positions(is_real: Tensor) -> Tensor:
    is_padding = ops.logical_not(is_real)
    if keras.backend.backend() == "jax":
        return ops.argsort(ops.cast(is_padding, "int32"))
    real, padding = ops.nonzero(is_real)[0], ops.nonzero(is_padding)[0]
    # oneDNN compiles a kernel for each new shape, which takes longer than a small batch does.
    count = ops.shape(real)[0]
    step = ops.where(count > 512, 64, 8)
    return ops.concatenate([real, padding[: step - count % step]])
