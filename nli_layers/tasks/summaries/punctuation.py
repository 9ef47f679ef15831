"""Sentences from anywhere in a chat, put together as one text."""

import tensorflow as tf

from nli_layers.text.characters import UNSPACED
from nli_layers.text.ragged import masked


def closed(pieces: tf.RaggedTensor) -> tf.RaggedTensor:
    """Those with a letter or a digit, each ending in a mark or a space, ready to be joined."""
    pieces = tf.strings.regex_replace(tf.strings.strip(pieces), "^[，。、：,: ]+", "")
    pieces = masked(pieces, tf.strings.regex_full_match(pieces.values, r".*[\pL\pN].*"))
    text = pieces.values
    with_comma = tf.strings.regex_replace(
        text, "([^，。！？；、：!?;”）,]|[^。！？!?][”）]),?$|,$", r"\1，"
    )
    # An item's number within a line, as in 别做：1. 甲, is followed by its own space.
    takes_comma = is_chinese(text) & ~tf.strings.regex_full_match(text, r".*[：: ]\d\d?\.")
    return pieces.with_values(tf.where(takes_comma, with_comma, text + " "))


def is_chinese(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_full_match(text, f".*[{UNSPACED}].*")


def join_sentences(sentences: tf.Tensor) -> tf.Tensor:
    """Along the last axis, with a full stop in place of a last Chinese comma."""
    text = tf.strings.strip(tf.strings.reduce_join(sentences, axis=-1))
    return tf.strings.regex_replace(text, "[，；、：]+$", "。")
