"""What the sentence scorer learns: which sentences make the best extract, with hindsight."""

import itertools

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.tasks.summaries.generator import Parts
from nli_layers.tasks.summaries.metrics import competition_f
from nli_layers.tasks.summaries.sentence_scorer import (
    FEATURES,
    SentenceFeatures,
    grams_of,
    in_bigram,
    sentence_features,
    sentence_logits,
)
from nli_layers.tasks.summaries.sentences import Sentences
from nli_layers.text.ragged import group_sum, numbered
from nli_layers.text.vocabulary import Vocabulary
from nli_layers.training.cluster import Share

MAX_SENTENCES = 12


def extraction_columns(
    sentences: Sentences, summaries: tf.RaggedTensor, vocabulary: Vocabulary
) -> dict[str, tf.RaggedTensor]:
    """Each chat's features and targets as flat sequences, for `Examples`."""
    told, quotable = sentence_features(sentences, vocabulary), sentences.only(sentences.quotable)
    chosen, scores = best_extracts(quotable, summaries)

    def by_token(values: tf.Tensor) -> tf.RaggedTensor:
        return quotable.by_chat(quotable.tokens.with_flat_values(values)).merge_dims(1, 2)

    return {
        "words": by_token(told.ids),
        "matches": by_token(tf.cast(told.matches, tf.int8)),
        "is_used": by_token(tf.cast(_used_tokens(quotable, summaries), tf.int8)),
        "lengths": quotable.by_chat(told.lengths),
        "features": quotable.by_chat(told.features).merge_dims(1, 2),
        "is_chosen": quotable.by_chat(tf.cast(chosen, tf.float32)),
        "extract_score": quotable.by_chat(tf.gather(scores, quotable.chat)),
    }


def extraction_loss(parts: Parts, batch: Tensors, share: Share) -> tf.Tensor:
    """Cross-entropy for the sentences, and for the tokens.

    A chat's sentences weigh as much as its best extract scores, so a summary that quotes nothing
    teaches nothing.
    """
    tokens, sentences = tf.where(batch["words"] != 0), tf.where(batch["lengths"] != 0)
    features = tf.reshape(batch["features"], [*tf.unstack(tf.shape(batch["lengths"])), FEATURES])
    told = SentenceFeatures(
        ids=tf.gather_nd(batch["words"], tokens),
        matches=tf.gather_nd(tf.cast(batch["matches"], tf.int32), tokens),
        lengths=tf.gather_nd(batch["lengths"], sentences),
        features=tf.gather_nd(features, sentences),
        chat=sentences[:, 0],
    )
    logits = sentence_logits(parts, told, training=True)

    def loss(logits: tf.Tensor, at: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        padded = tf.scatter_nd(at, logits, tf.shape(targets, tf.int64))
        losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(targets, tf.float32), padded)
        return share.mean(losses, tf.cast(weights, tf.float32))

    for_sentences = loss(logits["sentences"], sentences, batch["is_chosen"], batch["extract_score"])
    return for_sentences + loss(logits["tokens"], tokens, batch["is_used"], batch["words"] != 0)


def best_extracts(
    sentences: Sentences, summaries: tf.RaggedTensor
) -> tuple[np.ndarray, np.ndarray]:
    """Which sentences are in their chat's best extract, and each chat's ROUGE-L F over tokens.

    The search is greedy: it adds the best sentence for as long as that raises the score.
    """
    tokens = tf.concat([sentences.tokens, summaries], axis=0)
    ids = tokens.with_flat_values(numbered(tf.strings.lower(tokens.flat_values)))
    chat = sentences.chat.numpy()
    own, wanted = ids[: len(chat)], ids[len(chat) :]
    chosen, best = np.zeros(len(chat), bool), np.zeros(int(sentences.chats), "float32")
    growing = np.split(np.arange(len(chat)), np.flatnonzero(np.diff(chat)) + 1) if len(chat) else []
    for _ in range(MAX_SENTENCES):
        if not growing:
            break
        # Each option is a chat's extract so far, with one of its sentences.
        options = [
            sorted({*taken, new})
            for group in growing
            for taken in [group[chosen[group]].tolist()]
            for new in group.tolist()
        ]
        index = tf.RaggedTensor.from_row_lengths(
            np.fromiter(itertools.chain(*options), "int64"), list(map(len, options))
        )
        added = np.concatenate(growing)
        scores = np.zeros(len(chat), "float32")
        scores[added] = competition_f(
            tf.gather(own, index).merge_dims(1, 2), tf.gather(wanted, chat[added])
        )
        growing = [group for group in growing if scores[group].max() > best[chat[group[0]]]]
        for group in growing:
            winner = group[scores[group].argmax()]
            chosen[winner], best[chat[winner]] = True, scores[winner]
    return chosen, best


def _used_tokens(sentences: Sentences, summaries: tf.RaggedTensor) -> tf.Tensor:
    """Whether each token is in a bigram of its chat's summary."""
    tokens = tf.concat([sentences.tokens, summaries], axis=0)
    grams = grams_of(tokens, tf.concat([sentences.chat, tf.range(sentences.chats)], axis=0))
    own = tf.size(sentences.tokens.flat_values)
    in_summary = tf.cast(tf.range(tf.size(grams.bigram)) >= own, tf.int32)
    return in_bigram(grams.starts_bigram & (group_sum(in_summary, grams.bigram) > 0))[:own]
