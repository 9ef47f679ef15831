"""What may come next in a sequence, for search and sampling alike.

`ids` is `[rows, length]`: each sequence so far in its first `position` columns. `NO_TOKEN`
stands before a short prompt.
"""

from collections.abc import Sequence

from keras import ops

from nli_layers.layers.indexing import choose, put
from nli_layers.layers.masking import IMPOSSIBLE, Tensor, is_possible

NO_TOKEN = -1
# The log-probability of an end that is forced because no token is legal.
FORCED_END = -1e4


def among(tokens: Tensor, ids: Sequence[int]) -> Tensor:
    return ops.any(ops.equal(ops.expand_dims(tokens, -1), ops.array(ids, "int32")), axis=-1)


def without_tokens(log_probs: Tensor, ids: Sequence[int], where: Tensor | bool = True) -> Tensor:
    """`where` may say for each row, `[rows, 1]`, whether to rule them out."""
    vocabulary = ops.arange(ops.shape(log_probs)[1], dtype="int32")
    return ops.where(ops.logical_and(among(vocabulary, ids), where), IMPOSSIBLE, log_probs)


def without_repeats(log_probs: Tensor, ids: Tensor, position: Tensor, size: int) -> Tensor:
    """Rules out each token that would complete a run of `size` for the second time."""
    length = ops.shape(ids)[1]
    padded = ops.pad(ids, ((0, 0), (size - 1, 0)), constant_values=NO_TOKEN)
    # Whether the run that ends at each column is whole, and opens with the last `size - 1` tokens.
    matches = ops.logical_and(_is_written(ids, position, log_probs), padded[:, :length] != NO_TOKEN)
    for offset in range(size - 1):
        recent = ops.take(padded, (position + offset)[None], axis=1)
        matches = ops.logical_and(matches, ops.equal(padded[:, offset : offset + length], recent))
    return put(log_probs, ids, ops.full(ops.shape(ids), IMPOSSIBLE, "float32"), matches)


def penalise_repeats(log_probs: Tensor, ids: Tensor, position: Tensor, penalty: float) -> Tensor:
    """Multiplies the log-probability of each token that the sequence holds by `penalty`."""
    written = _is_written(ids, position, log_probs)
    old = choose(log_probs, ops.where(written, ids, 0))
    return put(log_probs, ids, old * penalty, ops.logical_and(written, is_possible(old)))


def with_forced_end(log_probs: Tensor, tokens: Tensor, end_id: int) -> tuple[Tensor, Tensor]:
    """Candidates `[rows, k]`, best first, with an end in place of a best that is impossible."""
    is_first = ops.equal(ops.arange(ops.shape(tokens)[1], dtype="int32"), 0)
    is_stuck = is_first & ~is_possible(log_probs)
    return ops.where(is_stuck, FORCED_END, log_probs), ops.where(is_stuck, end_id, tokens)


def are_numbers(log_probs: Tensor) -> Tensor:
    """Whether each row is free of NaN and of +inf. One sum tells."""
    return ops.sum(log_probs, axis=1) < float("inf")


def _is_written(ids: Tensor, position: Tensor, log_probs: Tensor) -> Tensor:
    """Leaves out a prompt's token that the model cannot write."""
    is_token = ops.logical_and(ids != NO_TOKEN, ids < ops.shape(log_probs)[1])
    return ops.logical_and(is_token, ops.arange(ops.shape(ids)[1], dtype="int32") < position)
