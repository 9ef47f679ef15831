"""Unicode's compatibility forms and case folding, from ops that need no ICU data.

TF Serving 2.20 is built without the data that `NormalizeUTF8` needs for NFKC, and `CaseFoldUTF8`
for anything. Both map each character on its own and then compose. So the graph holds the map as a
table, which is read off those very ops, and composes with NFC, which is compiled into ICU.
"""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tensorflow_text

# The ranges of code points above ASCII in which any character is mapped.
_MAPPED_RANGES = ((0x80, 0xD800), (0xF900, 0x20000), (0x2F800, 0x2FA20), (0xE0000, 0xE1000))


def nfkc(text: tf.Tensor) -> tf.Tensor:
    """`tensorflow_text.normalize_utf8(text, "NFKC")`, for a vector of valid UTF-8."""
    return _mapped(text, tensorflow_text.normalize_utf8)


def case_fold(text: tf.Tensor) -> tf.Tensor:
    """`tensorflow_text.case_fold_utf8(text)`, for a vector of valid UTF-8."""
    return _mapped(tf.strings.lower(text), tensorflow_text.case_fold_utf8)


def _mapped(text: tf.Tensor, stock_op: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    codes, replacements, starts = _table(stock_op)
    # Most rows of English are ASCII, and need nothing.
    rows = tf.where(tf.strings.length(text) != tf.strings.length(text, unit="UTF8_CHAR"))
    characters = tf.strings.unicode_decode(tf.gather_nd(text, rows), "UTF-8")
    flat = characters.flat_values
    entry = tf.searchsorted(codes[:-1], flat)
    is_mapped = tf.gather(codes, entry) == flat
    # Each character becomes a stretch of the replacements, or else itself, from behind those.
    own = len(replacements) + tf.range(tf.size(flat))
    stretches = tf.ragged.range(
        tf.where(is_mapped, tf.gather(starts, entry), own),
        tf.where(is_mapped, tf.gather(starts, entry + 1), own + 1),
    )
    mapped = tf.raw_ops.UnicodeEncode(
        input_values=tf.gather(tf.concat([replacements, flat], axis=0), stretches.flat_values),
        input_splits=tf.gather(stretches.row_splits, characters.row_splits),
        output_encoding="UTF-8",
    )
    return tf.tensor_scatter_nd_update(text, rows, tensorflow_text.normalize_utf8(mapped, "NFC"))


@functools.cache
def _table(stock_op: Callable[[tf.Tensor], tf.Tensor]) -> tuple[np.ndarray, ...]:
    """The code points that the op maps, what to, and where each one's replacement starts."""
    characters = [chr(code) for limits in _MAPPED_RANGES for code in range(*limits)]
    with tf.init_scope():
        lines = tf.constant("\n".join(characters))
        results, composed = (
            each.numpy().decode().split("\n")
            for each in (stock_op(lines), tensorflow_text.normalize_utf8(lines, "NFC"))
        )
    table = {
        c: new for c, new, old in zip(characters, results, composed, strict=True) if new != old
    }
    return (
        np.array([*map(ord, table), -1], "int32"),
        np.array([*map(ord, "".join(table.values()))], "int32"),
        np.cumsum([0, *map(len, table.values()), 0], dtype="int32"),
    )
