"""Summaries that quote a chat."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.errors import InputError
from nli_layers.tasks.summaries.corrections import with_corrections
from nli_layers.tasks.summaries.generator import Generator
from nli_layers.tasks.summaries.quoting import join_sentences, shortened
from nli_layers.tasks.summaries.sentence_scorer import grams_of, sentence_features, sentence_logits
from nli_layers.tasks.summaries.sentences import Sentences, is_chinese
from nli_layers.tasks.summaries.speakers import QUESTION, SPEAKERS
from nli_layers.text.ragged import group_max, group_sum, previous, row_ids

CHINESE_ATTRIBUTION, OTHER_ATTRIBUTION = "车主问：", "The user asked: "
# How far a sentence's probability falls if a likelier one has all its bigrams.
REDUNDANCY = 0.7


class Extract(NamedTuple):
    """Each chat's `summary` and whether it was `truncated`; whether each sentence is `chosen`."""

    summary: tf.Tensor
    truncated: tf.Tensor
    chosen: tf.Tensor


class Extraction:
    """The strategy that quotes the sentences which the scorer rates highest."""

    lowest_score = 0.0

    def __init__(self, generator: Generator, decoding: Mapping[str, Any]) -> None:
        if not generator.parts.can_extract:
            raise InputError(
                "This model has no sentence scorer. Train or tune it with `decoding=extract`."
            )
        self._parts, self._vocabulary = generator.parts, generator.source_vocabulary
        self._offset, self._max_length = decoding["length_offset"], decoding["max_length"]
        self.format = generator.format.uncut()

    def summarize(
        self, question: tf.Tensor, answer: tf.Tensor, sentences: Sentences, *, explains: bool
    ) -> Tensors:
        logits = sentence_logits(self._parts, sentence_features(sentences, self._vocabulary))
        probabilities, quotable = (
            tf.sigmoid(logits["sentences"]),
            sentences.only(sentences.quotable),
        )
        priorities = best_sentences(quotable, probabilities, self._offset)
        summary, was_cut, chosen = extract(quotable, priorities, self._max_length)
        score = expected_score(quotable, probabilities, chosen, self._offset)
        outputs = {"summary": summary, "score": score, "truncated": sentences.truncated | was_cut}
        return outputs | (explained(sentences, probabilities, chosen) if explains else {})


def best_sentences(sentences: Sentences, probabilities: tf.Tensor, length_offset: int) -> tf.Tensor:
    """Takes sentences by falling probability p, as far as `expected_score` is highest.

    Gives p for those, less what they repeat of likelier ones, and zero for the others.
    """
    grams, sentence = grams_of(sentences.tokens, sentences.chat), row_ids(sentences.tokens)
    own = tf.gather(probabilities, sentence)
    is_repeated = grams.starts_bigram & (group_max(own, grams.bigram) > own)
    repeated = tf.math.segment_mean(tf.cast(is_repeated, tf.float32), sentence)
    probabilities = tf.maximum(probabilities * (1 - REDUNDANCY * repeated), 1e-9)

    p, length, rank = _ranked(sentences, probabilities)
    scores = tf.cumsum(p * length, axis=1) / tf.maximum(
        tf.cumsum(length, axis=1) + length_offset, 1
    )
    last = tf.argmax(scores, axis=1, output_type=tf.int32)
    return tf.where(rank <= tf.gather(last, sentences.chat), probabilities, 0.0)


def expected_score(
    sentences: Sentences, probabilities: tf.Tensor, chosen: tf.Tensor, length_offset: int
) -> tf.Tensor:
    """Each chat's Σ p·length / (Σ length + `length_offset`), which has the form of an F-measure."""
    length = tf.where(chosen, tf.cast(sentences.tokens.row_lengths(), tf.float32), 0.0)
    matched, total = (
        tf.math.unsorted_segment_sum(x, sentences.chat, sentences.chats)
        for x in (probabilities * length, length)
    )
    return matched / tf.maximum(total + length_offset, 1)


def extract(sentences: Sentences, priorities: tf.Tensor, max_length: int) -> Extract:
    """The sentences with a priority above zero, and their corrections, in the chat's order.

    The lowest priorities give way to `max_length`. The highest is shortened if it must be.
    """
    priorities = with_corrections(priorities, sentences)
    _, length, rank = _ranked(sentences, priorities)
    fitting = tf.math.count_nonzero(tf.cumsum(length, axis=1) <= max_length, 1, dtype=tf.int32)
    chosen = (priorities > 0) & (rank < tf.gather(tf.maximum(fitting, 1), sentences.chat))
    summary = join_sentences(sentences.by_chat(tf.where(chosen, sentences.text, "")))
    summary, was_shortened = shortened(summary, max_length)
    left_out = tf.cast((priorities > 0) & ~chosen, tf.int32)
    gave_way = tf.math.unsorted_segment_sum(left_out, sentences.chat, sentences.chats) > 0
    return Extract(summary, was_shortened | gave_way, chosen)


def attributed_question(sentences: Sentences, max_length: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the answerer said nothing, the asker's words behind a note of whose they are; or `""`.

    Those are the question or, if there is none, the asker's turns. It also says which were cut.
    """

    def any_in_chat(values: tf.Tensor) -> tf.Tensor:
        return group_sum(tf.cast(values, tf.int32), sentences.chat) > 0

    in_question = sentences.said_by(QUESTION)
    is_quoted = ~any_in_chat(sentences.quotable) & (in_question | ~any_in_chat(in_question))
    words = join_sentences(sentences.by_chat(tf.where(is_quoted, sentences.text, "")))
    attribution = tf.where(is_chinese(words), CHINESE_ATTRIBUTION, OTHER_ATTRIBUTION)
    return shortened(tf.where(words != "", attribution + words, ""), max_length)


def explained(sentences: Sentences, probabilities: tf.Tensor, chosen: tf.Tensor) -> Tensors:
    """`[chat, sentence]` for everybody's sentences, from the values of the quotable ones."""
    quotable, shape = tf.where(sentences.quotable), tf.shape(sentences.text, tf.int64)
    columns = {
        "sentences": tf.strings.strip(sentences.text),
        "speakers": tf.gather(SPEAKERS, sentences.role),
        "starts_turn": previous(sentences.turn, -1) != sentences.turn,
        "sentence_scores": tf.scatter_nd(quotable, probabilities, shape),
        "chosen": tf.scatter_nd(quotable, tf.cast(chosen, tf.float32), shape) > 0,
    }
    return {key: sentences.by_chat(values).to_tensor() for key, values in columns.items()}


def _ranked(sentences: Sentences, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The values and the lengths, `[chat, rank]`, from the highest value; and each one's rank."""
    lengths = tf.cast(sentences.tokens.row_lengths(), tf.float32)
    # One more column, since a batch may have no sentence at all.
    values, lengths = (
        tf.pad(sentences.by_chat(x).to_tensor(), [[0, 0], [0, 1]]) for x in (values, lengths)
    )
    order = tf.argsort(values, direction="DESCENDING", stable=True)
    ranks = tf.boolean_mask(tf.argsort(order), lengths > 0)
    return tf.gather(values, order, batch_dims=1), tf.gather(lengths, order, batch_dims=1), ranks
