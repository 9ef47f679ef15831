"""Prompts of different lengths, laid out so that one column is the next for every row."""

from typing import Any, NamedTuple

from keras import ops

from nli_layers.layers.constraints import NO_TOKEN
from nli_layers.layers.masking import Tensor, real_first, real_positions
from nli_layers.layers.rows import choose


class Prompts(NamedTuple):
    ids: Tensor  # [batch, length], with `NO_TOKEN` around each prompt
    # The column after the token that is fed first.
    position: Tensor
    # `[batch]`: the column of each row's first new token.
    ends: Tensor


def lay_out(prefix: Tensor, mask: Tensor | None, read: Any) -> Prompts:
    """If the state has `read` equally many tokens of each prompt, their starts are aligned.

    Otherwise it has read all but the last of each, and their ends are aligned.
    """
    if len(prefix.shape) != 2:
        raise ValueError(
            f"`prefix` must have shape [batch, length]. Received: shape={tuple(prefix.shape)}"
        )
    ids, lengths = left_aligned(prefix, mask, NO_TOKEN)
    if read is not None:
        position = ops.cast(ops.convert_to_tensor(read + 1), "int32")
        ids = ops.pad(ids, ((0, 0), (0, 1)), constant_values=NO_TOKEN)
        return Prompts(ids, position, ops.maximum(lengths, position))
    width = ops.shape(ids)[1]
    columns = ops.arange(width, dtype="int32") + lengths[:, None]
    padded = ops.concatenate([ops.full_like(ids, NO_TOKEN), ids], axis=1)
    position = ops.cast(ops.array(0, "int32") + width, "int32")
    ids = choose(padded, columns)
    return Prompts(ids, position, ops.zeros_like(lengths) + position)


def left_aligned(ids: Tensor, mask: Tensor | None, padding: int) -> tuple[Tensor, Tensor]:
    """Each row's real ids, and then `padding`; and how many are real."""
    mask = real_positions(ids, mask)
    ids = ops.where(mask, ops.cast(ids, "int32"), padding)
    lengths = ops.sum(ops.cast(mask, "int32"), axis=1)
    return choose(ids, real_first(mask)), lengths
