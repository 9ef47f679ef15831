"""A mixture of generating a token and copying one."""

from typing import Any

import keras
from keras import ops

from nli_layers.layers.indexing import by_segment, flat_positions, side_by_side
from nli_layers.layers.masking import IMPOSSIBLE, Shape, Tensor, real_positions

# Added to every real position's attention, so that one which underflowed can still be learned.
LEAST_ATTENTION = 1e-20


def sum_by_id(values: Tensor, ids: Tensor, size: Any) -> Tensor:
    """Adds `values` `[batch, source, ...]` up by `ids` `[batch, source]`: `[batch, size, ...]`."""
    batch, _, *rest = ops.shape(values)
    slots = side_by_side(flat_positions(ids, size))
    sums = by_segment(ops.segment_sum, side_by_side(values), slots, batch * size)
    return ops.reshape(sums, (batch, size, *rest))


def log_probability(logits: Tensor, ids: Tensor) -> Tensor:
    """Of each of `ids` `[batch, target]`. One that is past the vocabulary is impossible."""
    known = ids < logits.shape[-1]
    losses = ops.sparse_categorical_crossentropy(
        ops.where(known, ids, 0), ops.cast(logits, "float32"), from_logits=True
    )
    return ops.where(known, -losses, IMPOSSIBLE)


def mix(gate: Tensor, generated: Tensor, copied: Tensor) -> Tensor:
    """`log(σ(gate) exp(generated) + σ(-gate) copied)`, finite even for a saturated gate."""
    present = copied > 0
    log_copied = ops.where(present, ops.log(ops.where(present, copied, 1.0)), IMPOSSIBLE)
    a, b = ops.log_sigmoid(gate) + generated, ops.log_sigmoid(-gate) + log_copied
    # Written out, since the back ends' `logaddexp` disagree on the gradient where a equals b.
    highest = ops.stop_gradient(ops.maximum(a, b))
    return ops.maximum(highest + ops.log(ops.exp(a - highest) + ops.exp(b - highest)), IMPOSSIBLE)


@keras.saving.register_keras_serializable(package="nli_layers")
class PointerGenerator(keras.layers.Layer):
    """Log-probabilities over a vocabulary and a row's own source tokens (See and others 2017).

        P(w) = g softmax(logits)[w] + (1 - g) Σ_{j: source_ids[j] = w} attention[j]

    The gate `g` is a sigmoid of a learned function of `features`. Unlike the paper's, this
    mixture is taken in log space.

    A source token outside the vocabulary has an id from `vocab` up to `vocab + source - 1`; for
    instance `vocab` plus the position where it first stands. An id that the row does not use gets
    about -1e9. A row with an empty source generates only.

    Call arguments:
        features: `[batch, target, width]`, what the gate sees.
        logits: `[batch, target, vocab]`.
        attention: `[batch, target, source]`, summing to one over the real positions.
        source_ids: `[batch, source]`.
        source_mask: `[batch, source]`, true at real positions.

    Returns:
        `[batch, target, vocab + source]` in float32. For a single step, leave the `target` axis
        out of every argument, and it is left out here.

    Example:
        >>> features, logits = keras.ops.ones((1, 4)), keras.ops.zeros((1, 7))
        >>> attention, source_ids = keras.ops.array([[0.5, 0.5]]), keras.ops.array([[3, 8]])
        >>> tuple(PointerGenerator()(features, logits, attention, source_ids).shape)
        (1, 9)
    """

    def __init__(self, **kwargs: Any) -> None:
        # Half precision would lose the small attention weights.
        super().__init__(**kwargs | {"autocast": False})
        self.gate = keras.layers.Dense(1, dtype=self.dtype_policy)
        self.supports_masking = True

    def build(self, features_shape: Shape) -> None:
        self.gate.build((None, features_shape[-1]))

    def call(
        self,
        features: Tensor,
        logits: Tensor,
        attention: Tensor,
        source_ids: Tensor,
        source_mask: Tensor | None = None,
    ) -> Tensor:
        one_step = len(logits.shape) == 2
        if one_step:
            features, logits, attention = (x[:, None] for x in (features, logits, attention))
        gate, attention, source_ids = self._parts(features, attention, source_ids, source_mask)
        source = ops.shape(source_ids)[1]
        copied = sum_by_id(ops.swapaxes(attention, 1, 2), source_ids, logits.shape[-1] + source)
        generated = ops.log_softmax(ops.cast(logits, "float32"))
        generated = ops.concatenate([generated, ops.full_like(attention, IMPOSSIBLE)], axis=-1)
        log_probs = mix(gate, generated, ops.swapaxes(copied, 1, 2))
        return log_probs[:, 0] if one_step else log_probs

    def log_likelihood(
        self,
        target_ids: Tensor,
        features: Tensor,
        logits: Tensor,
        attention: Tensor,
        source_ids: Tensor,
        source_mask: Tensor | None = None,
    ) -> Tensor:
        """What `call` gives at `target_ids` `[batch, target]`, without the cost of the rest."""
        gate, attention, source_ids = self._parts(features, attention, source_ids, source_mask)
        generated = log_probability(logits, target_ids)
        holds_target = ops.equal(source_ids[:, None, :], target_ids[:, :, None])
        return mix(gate[:, :, 0], generated, ops.sum(ops.where(holds_target, attention, 0.0), -1))

    def _parts(
        self, features: Tensor, attention: Tensor, source_ids: Tensor, source_mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gate, and attention and ids clear of padding."""
        mask = real_positions(source_ids, source_mask)
        attention = ops.where(mask[:, None], ops.cast(attention, "float32") + LEAST_ATTENTION, 0.0)
        gate = ops.cast(self.gate(features), "float32")
        gate = ops.where(ops.any(mask, axis=1)[:, None, None], gate, -IMPOSSIBLE)
        return gate, attention, ops.where(mask, ops.cast(source_ids, "int32"), 0)

    def compute_output_spec(
        self, features: Tensor, logits: Tensor, attention: Tensor, *args: Any, **kwargs: Any
    ) -> Tensor:
        source = attention.shape[-1]
        size = source and logits.shape[-1] + source
        return keras.KerasTensor((*logits.shape[:-1], size), "float32")
