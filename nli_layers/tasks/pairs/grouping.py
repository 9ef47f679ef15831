"""Runs a batch in groups of similar lengths, so that one long pair does not pad all the others."""

from collections.abc import Callable

import tensorflow as tf

# Pairs share a group only if the same of these limits on their tokens hold for both.
LENGTH_LIMITS = (80, 160, 320, 640)
# Two such groups side by side use two cores better than one of twice the size does.
MAX_ROWS = 32
# Lengths are multiples of this, since oneDNN compiles a kernel for each new shape.
LENGTH_STEP = 8


def in_groups(
    logits_of: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    a: tf.RaggedTensor,
    b: tf.RaggedTensor,
    label_count: int,
    max_length: int,
) -> tf.Tensor:
    """`logits_of` the padded ids, in the rows' own order. No side is padded past `max_length`."""
    lengths = tf.cast(a.row_lengths() + b.row_lengths(), tf.int32)
    order, count = tf.argsort(lengths), tf.size(lengths)
    at_limits = tf.searchsorted(tf.gather(lengths, order), LENGTH_LIMITS, side="right")
    bounds = tf.concat([tf.range(0, count, MAX_ROWS), at_limits, [count]], axis=0)
    bounds, _ = tf.unique(tf.sort(bounds))

    def run_group(number: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = order[bounds[number] : bounds[number + 1]]
        found = logits_of(*(_padded(tf.gather(side, rows), max_length) for side in (a, b)))
        return number + 1, tf.tensor_scatter_nd_update(logits, rows[:, None], found)

    _, logits = tf.while_loop(
        lambda number, _: number + 1 < tf.size(bounds),
        run_group,
        (0, tf.zeros([count, label_count])),
        parallel_iterations=2,
    )
    return logits


def _padded(ids: tf.RaggedTensor, max_length: int) -> tf.Tensor:
    steps = (tf.reduce_max(ids.row_lengths()) + LENGTH_STEP - 1) // LENGTH_STEP
    return ids.to_tensor(shape=tf.stack([ids.nrows(), tf.minimum(steps * LENGTH_STEP, max_length)]))
