"""Minimum Bayes risk decoding: the candidate that is most like a model's own samples."""

import tensorflow as tf

from nli_layers.tasks.summaries import first_rules
from nli_layers.tasks.summaries.chats import MAX_CHARACTERS, ChatFormat, read_turns
from nli_layers.tasks.summaries.competition import competition_f
from nli_layers.tasks.summaries.extracts import extract
from nli_layers.tasks.summaries.punctuation import join_sentences
from nli_layers.tasks.summaries.sentences import read_sentences
from nli_layers.text.characters import bounded_utf8

MAX_SENTENCES = 8


def agreement(candidates: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
    """Each candidate's mean competition score against the samples, from 0 to 1."""
    own, others = (
        tf.strings.unicode_decode(tf.strings.regex_replace(texts, " ", ""), "UTF-8")
        for texts in (candidates, samples)
    )
    count = tf.size(samples)
    pair = tf.range(tf.size(candidates) * count)
    scores = competition_f(tf.gather(own, pair // count), tf.gather(others, pair % count))
    return tf.reduce_mean(tf.reshape(scores, [-1, count]), axis=1)


def best_extract(sentences: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
    """Which `sentences` to quote: one after another, for as long as the agreement rises."""
    count = tf.size(sentences)

    def grow(chosen: tf.Tensor, score: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
        options = chosen | tf.eye(count, dtype=tf.bool)  # [option, sentence]
        scores = agreement(join_sentences(tf.where(options, sentences, "")), samples)
        best = tf.argmax(scores)
        return tf.ensure_shape(options[best], chosen.shape), scores[best], scores[best] > score

    # An option that names a chosen sentence again is the extract as it stands, so none is worse.
    chosen, *_ = tf.while_loop(
        lambda chosen, score, improved: improved,
        grow,
        (tf.zeros([count], tf.bool), tf.constant(-1.0), count > 0),
        maximum_iterations=MAX_SENTENCES,
    )
    return chosen


def agreed_extract(
    question: tf.Tensor, answer: tf.Tensor, judges: tf.Tensor, form: ChatFormat, max_length: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best extract of one chat, and whether it was cut. The texts and the results are `[1]`."""
    if form.chat_rules == 1:
        texts = (bounded_utf8(text, MAX_CHARACTERS)[0] for text in (question, answer))
        question, answer = (read_turns(text, form.for_quoting()).marked for text in texts)
        cuts = form.question_characters, form.answer_characters
        quotable = first_rules.quotable_sentences(question, answer, cuts)
        quoted = tf.where(best_extract(quotable, judges), quotable, "")
        return join_sentences(quoted[None]), tf.constant([False])
    sentences = read_sentences(question, answer, form)
    sentences = sentences.only(sentences.quotable)
    # Judging is slow, so only the first sentences compete. A later one may still correct them.
    starts = tf.cumsum(tf.strings.length(sentences.text, unit="UTF8_CHAR"), exclusive=True)
    chosen = best_extract(tf.boolean_mask(sentences.text, starts < form.answer_characters), judges)
    priorities = tf.pad(tf.cast(chosen, tf.float32), [[0, tf.size(starts) - tf.size(chosen)]])
    found = extract(sentences, priorities, max_length)
    return found.summary, found.truncated


def as_judges(samples: tf.Tensor, padding: int) -> tf.Tensor:
    """The samples, with `padding` more characters that match nothing.

    A small model's samples stop too early, and would otherwise favour a candidate that does too.
    """
    return samples + "\x01" * padding


def consensus(candidates: tf.Tensor, judges: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The position of one row's best candidate, and its agreement."""
    scores = agreement(candidates, judges)
    best = tf.argmax(scores)
    return best, scores[best]
