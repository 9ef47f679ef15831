"""How beam search scores hypotheses, and which tokens it rules out."""

from typing import Any

from keras import ops

from nli_layers.layers.masking import Tensor
from nli_layers.layers.pointer_generator import sum_by_id


def length_divisor(length: Tensor, alpha: float, form: str) -> Tensor:
    """`length ** alpha`, or GNMT's `((5 + length) / 6) ** alpha` (Wu and others 2016)."""
    length = ops.cast(length, "float32")
    return ops.power((5 + length) / 6 if form == "gnmt" else length, alpha)


def coverage_score(coverage: Tensor) -> Tensor:
    """GNMT's `Σ_j log min(coverage[j], 1)`. A position with no attention at all is padding."""
    return ops.sum(ops.log(ops.where(coverage > 0, ops.minimum(coverage, 1.0), 1.0)), axis=-1)


def repeating_tokens(ids: Tensor, position: Tensor, size: int, vocab: Any) -> Tensor:
    """`[rows, vocab]`: which tokens, put at `position` of `ids`, would repeat a `size`-gram."""
    starts = ids.shape[1] - size + 1
    # Whether the n-gram at each start is whole, and opens with the last `size - 1` tokens.
    is_whole = ops.arange(starts, dtype="int32") + size <= position
    followers = ids[:, size - 1 :]
    matches = ops.logical_and(ops.ones_like(followers, dtype="bool"), is_whole)
    for offset in range(size - 1):
        recent = ops.take(ids, ops.maximum(position - size + 1 + offset, 0)[None], axis=1)
        matches = ops.logical_and(matches, ops.equal(ids[:, offset : offset + starts], recent))
    return sum_by_id(ops.cast(matches, "float32"), followers, vocab) > 0
