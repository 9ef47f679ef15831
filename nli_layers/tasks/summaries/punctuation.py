"""Sentences from anywhere in a chat, put together as one text."""

import tensorflow as tf

from nli_layers.text.characters import UNSPACED
from nli_layers.text.prose import join_prose, split_prose


def closed(pieces: tf.RaggedTensor) -> tf.RaggedTensor:
    """Those with a letter or a digit, each ending in a mark or a space, ready to be joined."""
    pieces = tf.strings.regex_replace(tf.strings.strip(pieces), "^[，。、：,: ]+", "")
    pieces = tf.ragged.boolean_mask(pieces, tf.strings.regex_full_match(pieces, r".*[\pL\pN].*"))
    with_comma = tf.strings.regex_replace(
        pieces, "([^，。！？；、：!?;”）,]|[^。！？!?][”）]),?$|,$", r"\1，"
    )
    return tf.where(is_chinese(pieces), with_comma, pieces + " ")


def is_chinese(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_full_match(text, f".*[{UNSPACED}].*")


def join_sentences(sentences: tf.Tensor) -> tf.Tensor:
    """Along the last axis, with a full stop in place of a last Chinese comma."""
    text = tf.strings.strip(tf.strings.reduce_join(sentences, axis=-1))
    return tf.strings.regex_replace(text, "[，；、：]+$", "。")


def shortened(text: tf.Tensor, max_tokens: int) -> tf.Tensor:
    """Each text of more than `max_tokens`, up to its last whole clause within them, if any."""
    tokens = split_prose(text)
    head = join_prose(tokens[:, :max_tokens])
    clauses = tf.strings.regex_replace(
        head, "^(.*)([，。！？；]|[,.!?;] )[^，。！？；]*?$", r"\1\2"
    )
    return tf.where(tokens.row_lengths() > max_tokens, join_sentences(clauses[:, None]), text)
