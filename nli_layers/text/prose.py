"""Tokens that can be written out again: Chinese and English, in their own case and characters."""

import tensorflow as tf

from nli_layers.text.characters import UNSPACED, WORD_CHARACTER, split_matches

_CLITIC = r"['’](?:s|t|d|m|ll|re|ve)\b"
# `10:30` and `1,000` are whole, and so are `1.6L`, `5W-30` and `O'Brien`.
_PART = rf"(?:\d(?:[:,/]\d+)+|{WORD_CHARACTER})+"
_TOKEN = rf"[OoDdLl]['’]\pL{{3,}}|{_PART}(?:[.\-]{_PART})*|{_CLITIC}|[^ ]"
_WIDE = rf"{UNSPACED}\x{{3000}}-\x{{303F}}\x{{FF00}}-\x{{FFEF}}"
# From tokens with a space between each two, to what a person would write.
_SPACING = (
    (rf" ({_CLITIC})", r"\1"),
    (r'" ([^"]*) "', r'"\1"'),
    (r" ' ([^']*) '( |$)", r" '\1'\2"),
    (r" ([,.!?;:%)\]}”’'…°℃])", r"\1"),
    (r"([(\[{“‘#@]) ", r"\1"),
    (r"([$£€¥]) (\d)", r"\1\2"),
    (r" ?([/~_*×+=]) ?", r"\1"),
    (rf" ?([{_WIDE}]) ?", r"\1"),
    (rf"([{_WIDE}][^ \pL\pN]+) ", r"\1"),
    (rf" ([^ \pL\pN]+[{_WIDE}])", r"\1"),
    (rf"([,;:]) ([^ ]*[{_WIDE}])", r"\1\2"),
)


def collapse_spaces(text: tf.Tensor, kept: str = "") -> tf.Tensor:
    """One space for each run of white space or control characters; no invisible characters.

    Control characters that are in `kept` stay.
    """
    text = tf.strings.regex_replace(text, r"[\p{Cf}\x{FE0F}]", "")
    return tf.strings.strip(tf.strings.regex_replace(text, rf"(?:\pZ|[^\PC{kept}])+", " "))


def split_prose(text: tf.Tensor) -> tf.RaggedTensor:
    """Words, numbers, Chinese characters and marks, from text whose spaces are collapsed."""
    return split_matches(text, _TOKEN)


def join_prose(tokens: tf.RaggedTensor) -> tf.Tensor:
    """The inverse of `split_prose`, for text that is spaced in the usual way."""
    text = tf.strings.reduce_join(tokens, axis=-1, separator=" ")
    for pattern, rewrite in _SPACING:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return text
