"""Who is speaking."""

import tensorflow as tf

# Control characters that open a turn. None survives in a user's text. A role's id is its code.
ASKER, ANSWERER, OWNER = "\x01", "\x02", "\x03"
ANY_MARK = f"[{ASKER}{ANSWERER}{OWNER}]"
ROLE_COUNT = 4
# What `explain` calls each, by id.
SPEAKERS = ("", "question", "answerer", "asker")


def role_ids(tokens: tf.Tensor) -> tf.Tensor:
    """Each mark's id, and zero for any other token."""
    return tf.add_n([ord(x) * tf.cast(tokens == x, tf.int32) for x in (ASKER, ANSWERER, OWNER)])
