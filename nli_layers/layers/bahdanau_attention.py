"""Additive attention for one decoding step."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.masking import Shape, Tensor, masked_softmax, real_positions, zero_padding

# Where the three gains of `follow_copies` start: go on copying, and avoid what is covered.
INITIAL_GAINS = (4.0, 1.0, -1.0)


def coverage_loss(weights: Tensor) -> Tensor:
    """`Σ_j min(weights[t, j], Σ_{s<t} weights[s, j])` (See and others 2017).

    Takes `[batch, target, source]` and gives `[batch, target]`: how much of each step's attention
    falls where earlier steps' did.
    """
    weights = ops.cast(weights, "float32")
    return ops.sum(ops.minimum(weights, ops.cumsum(weights, axis=1) - weights), axis=-1)


def copy_cues(previous_weights: Tensor, written: Tensor, coverage: Tensor) -> list[Tensor]:
    """The terms that `follow_copies` weighs, each `[batch, source]`."""
    attended = previous_weights * written
    attended = attended / (ops.sum(attended, axis=-1, keepdims=True) + 0.01)
    moved_right = [ops.pad(cue, ((0, 0), (1, 0)))[:, :-1] for cue in (attended, written)]
    return [*moved_right, coverage]


@keras.saving.register_keras_serializable(package="nli_layers")
class BahdanauAttention(keras.layers.Layer):
    """Reads a memory with a query (Bahdanau and others 2015). It keeps no state between steps.

        e[j] = v · tanh(W query + U memory[j] + w coverage[j])
        weights = softmax(e);  context = Σ_j weights[j] memory[j]

    Args:
        units: The width of the tanh.
        use_coverage: Whether the `coverage` term is there (See and others 2017).
        follow_copies: Adds three terms to `e`, each with a gain predicted from the query: the
            last step's weights on positions that hold the token just written, scaled to sum to
            about one and moved one to the right; those positions themselves, moved likewise; and
            the coverage. With them a pointer learns from few rows to go on copying a passage.
        dropout: The share of the weights dropped, in training, when the context is formed.

    Call arguments:
        query: `[batch, width]`.
        memory: `[batch, source, memory_width]`.
        memory_mask: `[batch, source]`, true at real positions. Keras fills it in.
        keys: `project_keys(memory, memory_mask)`. Pass it to keep that work out of a loop.
        coverage: `[batch, source]`, the sum of earlier steps' weights. Needed by either option.
        previous_weights, written: `[batch, source]`, for `follow_copies`: the last step's
            weights, and whether each position holds the token just written.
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
        if len(query_shape) != 2 or len(memory_shape) != 3:
            raise ValueError(
                "`query` must have shape [batch, width] and `memory` [batch, source, width]. "
                f"Received: query.shape={query_shape}, memory.shape={memory_shape}"
            )
        self.query_projection.build(query_shape)
        self.key_projection.build(memory_shape)
        self.score.build((None, self.units))
        if self.use_coverage:
            self.coverage_projection.build((None, None, 1))
        if self.follow_copies:
            self.gains.build(query_shape)

    def project_keys(self, memory: Tensor, memory_mask: Tensor | None = None) -> Tensor:
        """`[batch, source, units]`: the part of the scores that no step changes.

        Given `keys`, `call` does not clear the memory's padding again, so that must be finite.
        """
        return self.key_projection(zero_padding(memory, memory_mask))

    def draw_dropout(self, shape: tuple[Any, ...], training: bool) -> Tensor:
        """Dropout's factors, for instance `[target, batch, source]` for a whole loop."""
        return self.drop(ops.ones(shape, self.compute_dtype), training=training)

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
    ) -> tuple[Tensor, Tensor]:
        mask = real_positions(memory, memory_mask)

        def cue(name: str, values: Tensor | None, dtype: str = "float32") -> Tensor:
            if values is None:
                raise ValueError(
                    f"With use_coverage={self.use_coverage} and follow_copies="
                    f"{self.follow_copies}, `{name}` is needed: zeros at the first step. "
                    f"Received: {name}=None"
                )
            return ops.cast(ops.where(mask, ops.cast(values, "float32"), 0.0), dtype)

        if keys is None:
            memory = zero_padding(memory, memory_mask)
            keys = self.key_projection(memory)
        hidden = keys + self.query_projection(query)[:, None, :]  # [batch, source, units]
        if self.use_coverage:
            covered = cue("coverage", coverage, self.compute_dtype)
            hidden = hidden + self.coverage_projection(covered[:, :, None])
        scores = ops.cast(ops.squeeze(self.score(ops.tanh(hidden)), axis=-1), "float32")
        if self.follow_copies:
            gains = ops.cast(self.gains(query), "float32") + ops.array(INITIAL_GAINS, "float32")
            cues = copy_cues(
                cue("previous_weights", previous_weights),
                cue("written", written),
                cue("coverage", coverage),
            )
            scores = scores + ops.matmul(gains[:, None, :], ops.stack(cues, axis=1))[:, 0]

        weights = masked_softmax(scores, mask)
        used = ops.cast(weights, self.compute_dtype)
        used = self.drop(used, training=training) if keep is None else used * keep
        return ops.matmul(used[:, None, :], memory)[:, 0], weights

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """The memory's mask ends here."""

    def compute_output_spec(
        self, query: Tensor, memory: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        batch, source, width = memory.shape
        context = keras.KerasTensor((batch, width), self.compute_dtype)
        return context, keras.KerasTensor((batch, source), "float32")

    def get_config(self) -> dict[str, Any]:
        names = ("units", "use_coverage", "follow_copies", "dropout")
        return super().get_config() | {name: getattr(self, name) for name in names}
