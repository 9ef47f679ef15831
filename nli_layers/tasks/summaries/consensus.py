"""Minimum Bayes risk decoding: the candidate that is most like a model's own samples."""

from collections.abc import Collection

import tensorflow as tf

from nli_layers.tasks.summaries.competition import competition_f
from nli_layers.tasks.summaries.extracts import join_sentences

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
    """Takes one sentence after another, in their own order, while that raises the agreement."""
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
    return join_sentences(tf.where(chosen, sentences, ""))


def consensus(
    sentences: tf.Tensor, samples: tf.Tensor, kinds: Collection[str], padding: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """One row's best candidate of the `kinds`, `extracts` and `samples`; and its agreement.

    As judges, the samples get `padding` more characters, which match nothing. A small model's
    samples stop too early, and would otherwise favour a candidate that does too.
    """
    judges = samples + "\x01" * padding
    pools = [best_extract(sentences, judges)[None]] if "extracts" in kinds else []
    candidates = tf.concat([*pools, samples] if "samples" in kinds else pools, axis=0)
    scores = agreement(candidates, judges)
    best = tf.argmax(scores)
    return candidates[best], scores[best]
