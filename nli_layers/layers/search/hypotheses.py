"""A search's sequences, and how they are scored and ranked."""

from typing import Any, NamedTuple

from keras import ops

from nli_layers.layers.indexing import choose, choose_each
from nli_layers.layers.masking import Tensor


class Hypotheses(NamedTuple):
    """Sequences for each row; as a result, the best first.

    Attributes:
        ids: `[batch, n, max_length]`, with the end token if one was reached, then zeros.
        lengths: `[batch, n]`. The end token counts. Zero where fewer than `n` sequences exist.
        scores: `[batch, n]` in float32; -1e9 where the length is zero, and NaN throughout a row
            in which the model gave NaN.
        attention: `[batch, n, max_length, source]`. The last axis is empty unless asked for.
    """

    ids: Tensor
    lengths: Tensor
    scores: Tensor
    attention: Tensor


def no_hypotheses(ids: Tensor, scores: list[float], max_length: int, source: Any) -> Hypotheses:
    """For each row of `ids`, empty sequences with these scores."""
    shape = (ops.shape(ids)[0], len(scores))
    return Hypotheses(
        ids=ids,
        lengths=ops.zeros(shape, "int32"),
        scores=ops.zeros(shape, "float32") + ops.array(scores, "float32"),
        attention=ops.zeros((*shape, max_length, source), "float32"),
    )


def highest(scores: Tensor, count: Any) -> tuple[Tensor, Tensor]:
    """The `count` highest on the last axis, or all if there are fewer; and their positions."""
    size = ops.shape(scores)[-1]
    count = ops.minimum(count, size) if ops.is_tensor(size) else min(count, size)
    values, positions = ops.top_k(scores, count)
    return values, ops.cast(positions, "int32")


def best_of(a: Hypotheses, b: Hypotheses, count: int) -> Hypotheses:
    def joined(first: Tensor, second: Tensor) -> Tensor:
        return ops.concatenate([first, second], axis=1)

    scores, kept = highest(joined(a.scores, b.scores), count)
    ids, lengths = choose_each([joined(a.ids, b.ids), joined(a.lengths, b.lengths)], kept)
    if a.attention.shape[-1] == 0:  # It was not asked for.
        return Hypotheses(ids, lengths, scores, a.attention)
    return Hypotheses(ids, lengths, scores, choose(joined(a.attention, b.attention), kept))


def length_divisor(length: Tensor, alpha: float, form: str) -> Tensor:
    """`length ** alpha`, or GNMT's `((5 + length) / 6) ** alpha` (Wu and others 2016)."""
    length = ops.cast(length, "float32")
    return ops.power((5 + length) / 6 if form == "gnmt" else length, alpha)


def coverage_score(coverage: Tensor) -> Tensor:
    """GNMT's `Σ_j log min(coverage[j], 1)`. A position with no attention at all is padding."""
    return ops.sum(ops.log(ops.where(coverage > 0, ops.minimum(coverage, 1.0), 1.0)), axis=-1)
