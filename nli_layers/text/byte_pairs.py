"""RoBERTa's tokeniser: byte-pair encoding of a text's UTF-8 (Radford and others 2019)."""

from collections.abc import Iterable

import tensorflow as tf

from nli_layers.text.ragged import masked, repeated_range
from nli_layers.text.vocabulary import MARKERS, Vocabulary

# Each byte is written as a visible character: itself if it is one, or else the next from U+0100.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
BYTES = [chr(byte if byte in _VISIBLE else 0x100 + _HIDDEN.index(byte)) for byte in range(256)]
_BYTE_OF = {character: byte for byte, character in enumerate(BYTES)}

# Bounds the cost of an endless word, which then stays in smaller pieces.
MAX_MERGES = 256

_SPACE = r"\t-\r\x{85}\p{Z}"
# No UTF-8 has this byte, and no pattern matches it.
_BREAK = b"\xff"
_WORD = rf"'(?:s|t|re|ve|m|ll|d)| ?\pL+| ?\pN+| ?[^{_SPACE}\pL\pN]+|[{_SPACE}]+"


def in_merge_order(merges: Iterable[Iterable[str]]) -> list[str]:
    """The vocabulary that `split_byte_pairs` needs, in which a lower id is an earlier merge."""
    return list(dict.fromkeys([*MARKERS, *BYTES, *map("".join, merges)]))


def as_text(token: str) -> str:
    """What a token spells, without its space and without any part of a character."""
    return bytes(map(_BYTE_OF.__getitem__, token)).decode(errors="ignore").strip()


def split_byte_pairs(vocabulary: Vocabulary, text: tf.Tensor) -> tf.RaggedTensor:
    """In every word at once, joins the two neighbours that make the token of the lowest id."""
    words = _split_words(text)
    different, which = tf.unique(words.values)
    codes = tf.io.decode_raw(tf.strings.reduce_join(different), tf.uint8)
    word_of = repeated_range(tf.strings.length(different))
    never = tf.constant(len(vocabulary), tf.int64)

    def merge(_: tf.Tensor, pieces: tf.Tensor, word_of: tf.Tensor) -> tuple[tf.Tensor, ...]:
        joined = pieces + tf.roll(pieces, -1, axis=0)
        ranks = vocabulary.table.lookup(joined)
        can_join = (ranks >= len(MARKERS)) & (word_of == tf.concat([word_of, [-1]], axis=0)[1:])
        # The leftmost of equal ranks comes first.
        places = tf.range(tf.size(pieces, tf.int64))
        order = tf.where(can_join, ranks, never) * tf.size(pieces, tf.int64) + places
        chosen = can_join & (order == tf.gather(tf.math.segment_min(order, word_of), word_of))
        kept = tf.where(~tf.roll(chosen, 1, axis=0))[:, 0]
        pieces = tf.where(chosen, joined, pieces)
        return tf.reduce_any(chosen), tf.gather(pieces, kept), tf.gather(word_of, kept)

    _, pieces, word_of = tf.while_loop(
        lambda has_merged, *_: has_merged,
        merge,
        (tf.size(codes) > 0, tf.gather(BYTES, tf.cast(codes, tf.int32)), word_of),
        shape_invariants=tuple(map(tf.TensorShape, ([], [None], [None]))),
        maximum_iterations=MAX_MERGES,
    )
    by_word = tf.RaggedTensor.from_value_rowids(pieces, tf.cast(word_of, tf.int64), validate=False)
    return words.with_values(tf.gather(by_word, which)).merge_dims(1, 2)


def _split_words(text: tf.Tensor) -> tf.RaggedTensor:
    """Words, numbers and runs of marks, each with the one space before it; and other spaces."""
    text = tf.strings.regex_replace(text, rf"[{_SPACE}][^{_SPACE}]", _BREAK + rb"\0")
    parts = tf.strings.split(tf.strings.regex_replace(text, _WORD, rb"\0" + _BREAK), _BREAK)
    return masked(parts, parts.values != "")
