"""A question and the turns of its answer, as one sequence of tokens with their speakers."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import tensorflow as tf

from nli_layers.tasks.summaries.speakers import (
    ANSWERER,
    ANY_MARK,
    ASKER,
    QUESTION,
    SPEAKER_END,
    continued,
    role_ids,
    speaker_errors,
    speaker_names,
    unknown_role,
    unknown_tag,
    with_roles,
    with_tags,
)
from nli_layers.text.characters import bounded_utf8, cut
from nli_layers.text.prose import collapse_spaces, split_prose
from nli_layers.text.vocabulary import BEGIN, END

# What is read of each text, before placeholders are dropped and the model's own cuts apply.
MAX_CHARACTERS = 20_000
PLACEHOLDERS = r"\[(?:语音|图片|视频|表情)\]|<file_[a-z]+>"


@dataclasses.dataclass(frozen=True)
class ChatFormat:
    """How a model reads a chat, as its folder stores it."""

    question_characters: int
    answer_characters: int
    drop_placeholders: bool
    speaker_roles: bool
    asker_tags: Sequence[str]
    answerer_tags: Sequence[str]

    def for_quoting(self) -> Self:
        """Whatever the generator reads, a quotation holds no tag and no placeholder."""
        return dataclasses.replace(self, drop_placeholders=True, speaker_roles=True)

    def uncut(self) -> Self:
        most = MAX_CHARACTERS
        return dataclasses.replace(self, question_characters=most, answer_characters=most)


class ChatTokens(NamedTuple):
    tokens: tf.RaggedTensor
    roles: tf.RaggedTensor
    truncated: tf.Tensor


class Turns(NamedTuple):
    """Each field has an entry for each chat.

    Attributes:
        marked: Each turn that says something, behind its role's mark. An unknown speaker's name
            stays in the text, and that turn has the mark of the one before.
        unknown_speaker: The first such name, or `""`.
        has_known_speaker: Whether any turn says that it is the asker's or the answerer's.
    """

    marked: tf.Tensor
    unknown_speaker: tf.Tensor
    has_known_speaker: tf.Tensor

    def errors(self, form: ChatFormat, *, quotes: bool) -> tf.Tensor:
        """Why a model cannot tell who spoke in each chat, or `""`.

        One that `quotes` must know every speaker. A generator alone reads a chat in which nobody
        has a role, such as one among friends, with the names as text.
        """
        matters = quotes | (form.speaker_roles & self.has_known_speaker)
        return speaker_errors(tf.where(matters, self.unknown_speaker, ""))


def read_turns(text: tf.Tensor, form: ChatFormat) -> Turns:
    """`text` is a list of messages, or a chat with tags in which a `|` too ends a line."""
    is_messages = tf.strings.regex_full_match(text, rf"[^\n]*:{SPEAKER_END}(?s:.*)")
    messages = _lines(tf.where(is_messages, text, ""), r"\|", form)
    lines = _lines(tf.where(is_messages, "", text), SPEAKER_END, form)
    names = speaker_names(form.asker_tags, form.answerer_tags)
    messages = with_roles(messages, names)
    unknown = unknown_role(messages)
    if form.speaker_roles:
        tagged, runs_on = with_tags(lines, names)
        lines, unknown = tagged, unknown + unknown_tag(lines, tagged, runs_on)

    text = tf.where(is_messages, tf.strings.regex_replace(messages, SPEAKER_END, " "), lines)
    has_known_speaker = tf.strings.regex_full_match(text, f".*{ANY_MARK}.*")
    if form.speaker_roles:
        text = continued(text)
    else:
        # Such a model reads who spoke from AutoMaster's tags.
        for role, tag in ((ASKER, "车主说："), (ANSWERER, "技师说：")):
            text = tf.strings.regex_replace(text, role, tag)
    rewrites = [
        (r"\|", ANSWERER),
        (rf"(?: ?{ANY_MARK})* ?({ANY_MARK}) ?", r"\1"),
        (f"{ANY_MARK}? ?$", ""),
    ]
    for pattern, rewrite in rewrites:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return Turns(text, unknown, has_known_speaker)


def _lines(text: tf.Tensor, blank: str, form: ChatFormat) -> tf.Tensor:
    """With a `|` before each line, and with single spaces, which `blank` counts as."""
    text = tf.strings.regex_replace(
        "\n" + tf.strings.regex_replace(text, blank, " "), r"[\r\n]", "|"
    )
    text = collapse_spaces(text, kept=SPEAKER_END)
    if form.drop_placeholders:
        return tf.strings.regex_replace(text, f" ?(?:(?:{PLACEHOLDERS}) ?)+", " ")
    return text


def read_chat(question: tf.Tensor, answer: tf.Tensor, form: ChatFormat) -> ChatTokens:
    """The begin marker, then each turn of the question and of the answer with an end marker."""

    def read(text: tf.Tensor, characters: int) -> tuple[tf.Tensor, tf.Tensor]:
        text, too_long = bounded_utf8(text, MAX_CHARACTERS)
        turns = read_turns(text, form).marked
        kept, was_cut = cut(turns, characters + 1)  # The first mark is free.
        return tf.strings.regex_replace(kept, f"{ANY_MARK}$", ""), too_long | was_cut

    question, question_cut = read(question, form.question_characters)
    answer, answer_cut = read(answer, form.answer_characters)
    question = tf.strings.regex_replace(question, ANY_MARK, QUESTION)
    question = tf.where(question == "", QUESTION, question)
    tokens = split_prose(question + answer + ANSWERER)

    # Every row opens with a mark, so counting marks through the batch finds each token's own.
    flat = tokens.flat_values
    role = role_ids(flat)
    is_mark = role > 0
    roles = tf.gather(tf.boolean_mask(role, is_mark), tf.cumsum(tf.cast(is_mark, tf.int32)) - 1)
    is_first = tf.ragged.range(tokens.row_lengths()).flat_values == 0
    flat = tf.where(is_first, BEGIN, tf.where(is_mark, END, flat))
    return ChatTokens(
        tokens.with_flat_values(flat), tokens.with_flat_values(roles), question_cut | answer_cut
    )
