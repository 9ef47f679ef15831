"""A question and the turns of its answer, as one sequence of tokens with their speakers."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import tensorflow as tf

from nli_layers.tasks.summaries import first_rules
from nli_layers.tasks.summaries.roles import ANSWERER, ANY_MARK, ASKER, role_ids
from nli_layers.tasks.summaries.speakers import with_speakers
from nli_layers.text.characters import bounded_utf8, cut
from nli_layers.text.prose import collapse_spaces, split_prose
from nli_layers.text.vocabulary import BEGIN, END

# What is read of each text, before placeholders are dropped and the model's own cuts apply.
MAX_CHARACTERS = 20_000
PLACEHOLDERS = r"\[(?:语音|图片|视频|表情)\]|<file_[a-z]+>"


@dataclasses.dataclass(frozen=True)
class ChatFormat:
    """How a chat is read. The apps' settings of these names explain."""

    question_characters: int
    answer_characters: int
    drop_placeholders: bool
    speaker_roles: bool
    asker_tags: Sequence[str]
    answerer_tags: Sequence[str]
    chat_rules: int

    def for_quoting(self) -> Self:
        """Whatever the generator reads, a quotation holds no tag and no placeholder."""
        return dataclasses.replace(self, drop_placeholders=True, speaker_roles=True)

    def uncut(self) -> Self:
        most = MAX_CHARACTERS
        return dataclasses.replace(self, question_characters=most, answer_characters=most)


class Source(NamedTuple):
    tokens: tf.RaggedTensor
    roles: tf.RaggedTensor
    truncated: tf.Tensor


def marked_turns(text: tf.Tensor, form: ChatFormat) -> tf.Tensor:
    """Each turn that says something, behind its role's mark. A `|` or a line break ends a turn."""
    text = collapse_spaces(tf.strings.regex_replace("|" + text, r"[\r\n]", "|"))
    if form.drop_placeholders:
        text = tf.strings.regex_replace(text, f" ?(?:(?:{PLACEHOLDERS}) ?)+", " ")
    if form.speaker_roles and form.chat_rules == 1:
        text = first_rules.with_speakers(text)
    elif form.speaker_roles:
        text = with_speakers(text, form.asker_tags, form.answerer_tags)
    rewrites = [
        (r"\|", ANSWERER),
        (rf"(?: ?{ANY_MARK})* ?({ANY_MARK}) ?", r"\1"),
        (f"{ANY_MARK}? ?$", ""),
    ]
    for pattern, rewrite in rewrites:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return text


def read_chat(question: tf.Tensor, answer: tf.Tensor, form: ChatFormat) -> Source:
    """The begin marker, then each turn of the question and of the answer with an end marker."""

    def read(text: tf.Tensor, characters: int) -> tuple[tf.Tensor, tf.Tensor]:
        text, too_long = bounded_utf8(text, MAX_CHARACTERS)
        turns = marked_turns(text, form)
        kept, was_cut = cut(turns, characters + 1)  # The first mark is free.
        return tf.strings.regex_replace(kept, f"{ANY_MARK}$", ""), too_long | was_cut

    question, question_cut = read(question, form.question_characters)
    answer, answer_cut = read(answer, form.answer_characters)
    question = tf.strings.regex_replace(question, ANY_MARK, ASKER)
    question = tf.where(question == "", ASKER, question)
    tokens = split_prose(question + answer + ANSWERER)

    # Every row opens with a mark, so counting marks through the batch finds each token's own.
    flat = tokens.flat_values
    role = role_ids(flat)
    is_mark = role > 0
    roles = tf.gather(tf.boolean_mask(role, is_mark), tf.cumsum(tf.cast(is_mark, tf.int32)) - 1)
    is_first = tf.ragged.range(tokens.row_lengths()).flat_values == 0
    flat = tf.where(is_first, BEGIN, tf.where(is_mark, END, flat))
    return Source(
        tokens.with_flat_values(flat), tokens.with_flat_values(roles), question_cut | answer_cut
    )
