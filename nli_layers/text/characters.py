"""Character classes, and the bound on what any tokeniser reads."""

import tensorflow as tf

# Scripts written without spaces, in which a character is a token. For use inside RE2's brackets.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
# A letter, digit or accent of any other script.
WORD_CHARACTER = rf"[^{UNSPACED}\p{{P}}\p{{S}}\p{{Z}}\p{{C}}]"


def cut(text: tf.Tensor, characters: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The first `characters` characters of each string, and whether there were more."""
    kept = tf.strings.substr(text, 0, characters, unit="UTF8_CHAR")
    return kept, tf.strings.length(kept) < tf.strings.length(text)


def bounded_utf8(text: tf.Tensor, characters: int) -> tuple[tf.Tensor, tf.Tensor]:
    """As `cut`, for any bytes of any length: invalid UTF-8 becomes U+FFFD, at a bounded cost."""
    # A character has at most four bytes, so what this splits lies beyond the cut.
    head = tf.strings.substr(text, 0, 4 * (characters + 1))
    return cut(tf.strings.unicode_transcode(head, "UTF-8", "UTF-8", errors="replace"), characters)


def split_matches(text: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    """Makes a token of each match of `pattern`, which must cover all but the spaces."""
    return tf.strings.split(tf.strings.regex_replace(text, pattern, r" \0 "))


def count_matches(text: tf.Tensor, pattern: str) -> tf.Tensor:
    with_marks, without = (tf.strings.regex_replace(text, pattern, mark) for mark in ("x", ""))
    return tf.strings.length(with_marks) - tf.strings.length(without)
