"""Operations on ragged rows and on groups, whose cost grows with the number of values alone.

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


def first_of_each(values: tf.RaggedTensor, counts: tf.Tensor) -> tf.RaggedTensor:
    """Each row, cut to its own count."""
    ends = tf.gather(values.row_starts() + counts, row_ids(values))
    return masked(values, tf.range(tf.size(ends, tf.int64)) < ends)


def numbered(*keys: tf.Tensor) -> tf.Tensor:
    """A number from zero for each different key, or combination of integer keys."""
    combined = keys[0]
    for key in keys[1:]:
        combined = combined * (tf.reduce_max(key) + 1) + key
    return tf.unique(combined, tf.int64).idx


def group_sum(values: tf.Tensor, group: tf.Tensor) -> tf.Tensor:
    """For each member, the sum of the `values` in its group."""
    return tf.gather(tf.math.unsorted_segment_sum(values, group, _count(group)), group)


def group_max(values: tf.Tensor, group: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.math.unsorted_segment_max(values, group, _count(group)), group)


def last_where(is_candidate: tf.Tensor, group: tf.Tensor) -> tf.Tensor:
    """For each member, the position of its group's last candidate, or -1."""
    return group_max(tf.where(is_candidate, tf.range(tf.size(group)), -1), group)


def any_so_far(is_true: tf.Tensor, group: tf.Tensor) -> tf.Tensor:
    """For each member, whether it or an earlier one of its group `is_true`."""
    position = tf.range(tf.size(group))
    return -group_max(-tf.where(is_true, position, tf.size(group)), group) <= position


def is_last(group: tf.Tensor) -> tf.Tensor:
    position = tf.range(tf.size(group))
    return group_max(position, group) == position


def previous(values: tf.Tensor, filler: object) -> tf.Tensor:
    return tf.concat([tf.constant([filler], values.dtype), values], axis=0)[:-1]


def following(values: tf.Tensor, filler: object) -> tf.Tensor:
    return tf.concat([values, tf.constant([filler], values.dtype)], axis=0)[1:]


def _count(group: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(group), -1) + 1
