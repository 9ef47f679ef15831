"""Ragged operations whose memory grows with the number of values alone.

TensorFlow's own `value_rowids`, `repeat` and ragged `boolean_mask` go through a dense matrix of
rows × the longest row. For many short sentences beside a long one, that is gigabytes.
"""

import tensorflow as tf


def repeated_range(counts: tf.Tensor) -> tf.Tensor:
    """Each position of `counts`, as often as it says: `[2, 0, 1]` gives `[0, 0, 2]`."""
    positions = tf.range(tf.reduce_sum(counts))
    return tf.searchsorted(tf.cumsum(counts), positions, side="right", out_type=counts.dtype)


def row_ids(values: tf.RaggedTensor) -> tf.Tensor:
    """The row that each value is in."""
    return repeated_range(values.row_lengths())


def masked(values: tf.RaggedTensor, is_kept: tf.Tensor) -> tf.RaggedTensor:
    """Each row without some of its values. `is_kept` is flat, with an entry for each value."""
    kept_before = tf.pad(tf.cumsum(tf.cast(is_kept, tf.int64)), [[1, 0]])
    return tf.RaggedTensor.from_row_splits(
        tf.boolean_mask(values.values, is_kept),
        tf.gather(kept_before, values.row_splits),
        validate=False,
    )
