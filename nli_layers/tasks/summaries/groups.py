"""Sums and comparisons within groups, in time that grows no faster than their members."""

import tensorflow as tf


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
