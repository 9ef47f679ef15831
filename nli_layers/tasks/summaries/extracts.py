"""The sentences of a chat that a summary may quote."""

import tensorflow as tf

from nli_layers.tasks.summaries.chats import MAX_CHARACTERS, ChatFormat, marked_turns
from nli_layers.tasks.summaries.pleasantries import without_pleasantries
from nli_layers.tasks.summaries.roles import ANSWERER, OWNER
from nli_layers.text.characters import UNSPACED, bounded_utf8, cut

_MARKS = ANSWERER + OWNER
_SENTENCE_END = r"[。！？；!?;]+[”）)]?|\. "
# A longer sentence that ends in a question mostly gives advice first.
_ASKS = r".{0,19}(?:[？?][？?。！!]*|[吗么呢][，。！,!]*) ?"


def quotable_sentences(question: tf.Tensor, answer: tf.Tensor, form: ChatFormat) -> tf.RaggedTensor:
    """The technician's statements, as far as the model reads; failing those, the question.

    Each ends with a mark or a space, so that they can be joined as they are.
    """
    said = _sentences(answer, form.answer_characters)
    stated = tf.ragged.boolean_mask(said, ~tf.strings.regex_full_match(said, _ASKS))
    asked = _sentences(tf.where(stated.row_lengths() > 0, "", question), form.question_characters)
    return tf.concat([stated, asked], axis=1)


def join_sentences(sentences: tf.Tensor) -> tf.Tensor:
    """Along the last axis, with a full stop in place of a last Chinese comma."""
    text = tf.strings.strip(tf.strings.reduce_join(sentences, axis=-1))
    return tf.strings.regex_replace(text, "[，；、：]+$", "。")


def _sentences(text: tf.Tensor, characters: int) -> tf.RaggedTensor:
    turns = marked_turns(bounded_utf8(text, MAX_CHARACTERS)[0], True, True)
    text, was_cut = cut(turns, characters + 1)
    # A clause that the cut has broken off is left out, unless it is the only one.
    whole = tf.strings.regex_replace(
        text, f"(.[，。！？；,!?;{_MARKS}])[^，。！？；,!?;{_MARKS}]*$", r"\1"
    )
    text = tf.strings.regex_replace(tf.where(was_cut, whole, text), f"{OWNER}[^{_MARKS}]*", "")
    ended = tf.strings.regex_replace(without_pleasantries(text), _SENTENCE_END, rf"\0{ANSWERER}")
    pieces = tf.strings.strip(tf.strings.split(ended, ANSWERER))
    pieces = tf.strings.regex_replace(pieces, "^[，。、：,: ]+", "")
    pieces = tf.ragged.boolean_mask(pieces, tf.strings.regex_full_match(pieces, r".*[\pL\pN].*"))
    is_chinese = tf.strings.regex_full_match(pieces, f".*[{UNSPACED}].*")
    closed = tf.strings.regex_replace(
        pieces, "([^，。！？；、：!?;”）,]|[^。！？!?][”）]),?$|,$", r"\1，"
    )
    return tf.where(is_chinese, closed, pieces + " ")
