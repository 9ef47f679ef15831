"""Additive attention for one decoding step."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.attention.memory_attention import MemoryAttention, check_query_and_memory
from nli_layers.layers.indexing import choose, repeat_rows, side_by_side
from nli_layers.layers.masking import (
    Shape,
    Tensor,
    real_before,
    real_first,
    real_positions,
    zero_padding,
)

# Where the three gains of `follow_copies` start: go on copying, and avoid what is covered.
INITIAL_GAINS = (4.0, 1.0, -1.0)


def coverage_loss(weights: Tensor) -> Tensor:
    """`Σ_j min(weights[t, j], Σ_{s<t} weights[s, j])` (See and others 2017).

    Takes `[batch, target, source]` and gives `[batch, target]`: how much of each step's attention
    falls where earlier steps' did.
    """
    weights = ops.cast(weights, "float32")
    return ops.sum(ops.minimum(weights, ops.cumsum(weights, axis=1) - weights), axis=-1)


def preceding_positions(mask: Tensor) -> Tensor:
    """`[batch, source]`: one more than the last real position before each; zero if none is."""
    before = real_before(mask)
    return ops.where(before > 0, choose(real_first(mask), ops.maximum(before - 1, 0)) + 1, 0)


def moved_right(cues: Tensor, preceding: Tensor) -> Tensor:
    """`[batch, source]` or `[batch, beam, source]`, each value at the next real position."""
    if len(cues.shape) == 2:
        return choose(ops.pad(cues, ((0, 0), (1, 0))), preceding)
    moved = moved_right(side_by_side(cues), repeat_rows(preceding, ops.shape(cues)[1]))
    return ops.reshape(moved, ops.shape(cues))


@keras.saving.register_keras_serializable(package="nli_layers")
class BahdanauAttention(MemoryAttention):
    """Reads a memory with a query (Bahdanau and others 2015). It keeps no state between steps.

        e[j] = v · tanh(W query + U memory[j] + w coverage[j])
        weights = softmax(e);  context = Σ_j weights[j] memory[j]

    Args:
        units: The width of the tanh.
        use_coverage: Whether the `coverage` term is there (See and others 2017).
        follow_copies: Adds three terms to `e`, each with a gain predicted from the query: the
            last step's weights on positions that hold the token just written, scaled to sum to
            about one and moved to the next real position; those positions themselves, moved
            likewise; and the coverage.
            With them a pointer learns from few rows to go on copying a passage.
        dropout: The share of the weights dropped, in training, when the context is formed.

    Call arguments:
        query: `[batch, width]`. Or `[batch, beam, width]`, for several that share a memory; the
            cues and the results then have that axis too.
        memory: `[batch, source, memory_width]`.
        memory_mask: `[batch, source]`, true at real positions. Keras fills it in.
        keys: `project_keys(memory, memory_mask)`. Pass it to keep that work out of a loop.
        coverage: `[batch, source]`, the sum of earlier steps' weights. Needed by either option.
        previous_weights, written: `[batch, source]`, for `follow_copies`: the last step's
            weights, and whether each position holds the token just written.
        preceding: `preceding_positions(memory_mask)`, to keep that work out of a loop too.
        keep: One step's `[batch, source]` of `draw_dropout`. Needed inside `ops.scan`, where
            JAX cannot draw random numbers from a layer's seed.

    Returns:
        `(context, weights)`: `[batch, memory_width]`, and `[batch, source]` in float32, before
        dropout. Both are zero for an empty memory.

    Example:
        >>> query, memory = keras.ops.ones((2, 3)), keras.ops.ones((2, 5, 7))
        >>> [tuple(output.shape) for output in BahdanauAttention(11)(query, memory)]
        [(2, 7), (2, 5)]
    """

    def __init__(
        self,
        units: int,
        use_coverage: bool = False,
        follow_copies: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.use_coverage = use_coverage
        self.follow_copies = follow_copies
        self.dropout = dropout
        policy = self.dtype_policy
        self.query_projection = keras.layers.Dense(units, dtype=policy)
        self.key_projection = keras.layers.Dense(units, use_bias=False, dtype=policy)
        self.score = keras.layers.Dense(1, use_bias=False, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)
        if use_coverage:
            self.coverage_projection = keras.layers.Dense(units, use_bias=False, dtype=policy)
        if follow_copies:
            self.gains = keras.layers.Dense(3, kernel_initializer="zeros", dtype=policy)
        self.supports_masking = True

    def build(self, query_shape: Shape, memory_shape: Shape) -> None:
        check_query_and_memory(query_shape, memory_shape)
        self.query_projection.build(query_shape)
        self.key_projection.build(memory_shape)
        self.score.build((None, self.units))
        if self.use_coverage:
            self.coverage_projection.build((None, None, 1))
        if self.follow_copies:
            self.gains.build(query_shape)

    def call(
        self,
        query: Tensor,
        memory: Tensor,
        memory_mask: Tensor | None = None,
        keys: Tensor | None = None,
        coverage: Tensor | None = None,
        previous_weights: Tensor | None = None,
        written: Tensor | None = None,
        keep: Tensor | None = None,
        training: bool = False,
        preceding: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        mask, has_beam = real_positions(memory, memory_mask), len(query.shape) == 3
        real = mask[:, None] if has_beam else mask

        def cue(name: str, values: Tensor | None, dtype: str = "float32") -> Tensor:
            if values is None:
                raise ValueError(
                    f"With use_coverage={self.use_coverage} and follow_copies="
                    f"{self.follow_copies}, `{name}` is needed: zeros at the first step. "
                    f"Received: {name}=None"
                )
            return ops.cast(ops.where(real, ops.cast(values, "float32"), 0.0), dtype)

        if keys is None:
            memory = zero_padding(memory, memory_mask)
            keys = self.key_projection(memory)
        projected = ops.expand_dims(self.query_projection(query), -2)
        hidden = (keys[:, None] if has_beam else keys) + projected  # [..., source, units]
        if self.use_coverage:
            covered = cue("coverage", coverage, self.compute_dtype)
            hidden = hidden + self.coverage_projection(ops.expand_dims(covered, -1))
        scores = ops.cast(ops.squeeze(self.score(ops.tanh(hidden)), axis=-1), "float32")
        if self.follow_copies:
            gains = ops.cast(self.gains(query), "float32") + ops.array(INITIAL_GAINS, "float32")
            for_attended, for_written, for_coverage = ops.split(gains, 3, axis=-1)
            attended = cue("previous_weights", previous_weights)
            written = cue("written", written)
            attended = attended * written
            share = for_attended / (ops.sum(attended, axis=-1, keepdims=True) + 0.01)
            copied = moved_right(
                share * attended + for_written * written,
                preceding_positions(mask) if preceding is None else preceding,
            )
            scores = scores + copied + for_coverage * cue("coverage", coverage)
        return self._read(scores, memory, mask, keep, training)

    def get_config(self) -> dict[str, Any]:
        names = ("units", "use_coverage", "follow_copies", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}
