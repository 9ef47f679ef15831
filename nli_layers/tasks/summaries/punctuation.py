"""Sentences from anywhere in a chat, put together as one text."""

import tensorflow as tf

from nli_layers.text.characters import UNSPACED
from nli_layers.text.prose import split_prose

_LAST_CLAUSE_END = rf"^(.*)(?:([，。！？；]|[,.!?;] )|([{UNSPACED}]) (?:[{UNSPACED}]|$)).*$"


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
    is_long = tokens.row_lengths() > max_tokens
    # The text's own spaces are kept, since in Chinese they stand for commas.
    size = tf.strings.length(
        tf.strings.reduce_join(tokens[:, :max_tokens], axis=1), unit="UTF8_CHAR"
    )
    characters = tf.strings.unicode_split(tf.where(is_long, text, ""), "UTF-8").to_tensor()
    within = tf.cumsum(tf.cast(characters != " ", tf.int32), axis=1) <= size[:, None]
    head = tf.strings.reduce_join(tf.where(within, characters, ""), axis=1)
    clauses = tf.strings.regex_replace(head, _LAST_CLAUSE_END, r"\1\2\3")
    return tf.where(is_long, join_sentences(clauses[:, None]), text)
