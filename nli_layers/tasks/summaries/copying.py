"""Ids for source tokens that the vocabulary lacks, so that a pointer can copy them."""

import tensorflow as tf

from nli_layers.text.ragged import row_ids
from nli_layers.text.vocabulary import Vocabulary


def copy_ids(
    tokens: tf.RaggedTensor, source: tf.RaggedTensor, vocabulary: Vocabulary
) -> tf.RaggedTensor:
    """Each token's id or else `len(vocabulary)` plus its first position in the row's source.

    A token that is in neither is unknown.
    """
    both = tf.concat([source.flat_values, tokens.flat_values], axis=0)
    rows = tf.concat([row_ids(source), row_ids(tokens)], axis=0)
    # One number for each different token of each row.
    spelling = tf.unique(both, tf.int64).idx
    kinds, kind = tf.unique(rows * tf.size(both, tf.int64) + spelling)
    source_size = tf.size(source.flat_values)
    positions = tf.cast(tf.ragged.range(source.row_lengths()).flat_values, tf.int32)
    first_positions = tf.math.unsorted_segment_min(positions, kind[:source_size], tf.size(kinds))
    first = tf.gather(first_positions, kind[source_size:])

    ids = vocabulary.ids(tokens).flat_values
    is_copy = (ids == vocabulary.unknown_id) & (first < source_size)
    return tokens.with_flat_values(tf.where(is_copy, len(vocabulary) + first, ids))


def copied_tokens(ids: tf.Tensor, source: tf.RaggedTensor, vocabulary: Vocabulary) -> tf.Tensor:
    """The inverse of `copy_ids`, for `ids` `[batch, target]`."""
    size = len(vocabulary)
    copied = tf.gather(source.to_tensor(), tf.maximum(ids - size, 0), batch_dims=1)
    return tf.where(ids < size, tf.gather(vocabulary.tokens, tf.minimum(ids, size - 1)), copied)
