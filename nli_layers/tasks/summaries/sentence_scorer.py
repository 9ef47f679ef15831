"""The head that scores each of the answerer's sentences in one pass, and what it is told."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import layers, ops

from nli_layers.data.batches import Tensors
from nli_layers.tasks.summaries.generator import SENTENCE_SCORER, Parts
from nli_layers.tasks.summaries.sentences import Sentences
from nli_layers.tasks.summaries.speakers import ANSWERER, ASKER, QUESTION
from nli_layers.tasks.task import named_layer
from nli_layers.text.ragged import (
    following,
    group_max,
    group_sum,
    numbered,
    previous,
    repeated_range,
    row_ids,
)
from nli_layers.text.vocabulary import Vocabulary

# Stored scorers depend on these, and on the order and the scales of the features.
WINDOW, MATCH_KINDS, FEATURES = 3, 8, 28
_ASKS = ".*(?:[？?]|[吗么呢][，。！]*) ?"

# Twice these widths scored no better in cross-validation on AutoMaster.
TOKEN_UNITS, SENTENCE_UNITS, DROPOUT = 32, 64, 0.3


class SentenceFeatures(NamedTuple):
    """The quotable sentences of a batch of chats, without padding.

    Attributes:
        ids: `[tokens]`
        matches: `[tokens]`. One bit each for whether a bigram with this token is also in the
            question, in the asker's turns, and in another sentence of the answerer's.
        lengths: `[sentences]`, in tokens.
        features: `[sentences, FEATURES]`
        chat: `[sentences]`
    """

    ids: tf.Tensor
    matches: tf.Tensor
    lengths: tf.Tensor
    features: tf.Tensor
    chat: tf.Tensor

    def inputs(self) -> Tensors:
        """The model's. A window is a token between its neighbours in the sentence, or padding."""
        sentence = repeated_range(self.lengths)
        before = tf.where(previous(sentence, -1) == sentence, previous(self.ids, 0), 0)
        after = tf.where(following(sentence, -1) == sentence, following(self.ids, 0), 0)
        return {
            "windows": tf.stack([before, self.ids, after], axis=1),
            "matches": self.matches,
            "sentence_of_token": sentence,
            "features": self.features,
            "chat_of_sentence": tf.cast(self.chat, tf.int32),
        }


class Grams(NamedTuple):
    """For each token, a number that only the same unigram or bigram of the same chat has.

    A bigram belongs to its first token. A sentence's last token starts none.
    """

    unigram: tf.Tensor
    bigram: tf.Tensor
    starts_bigram: tf.Tensor


def grams_of(tokens: tf.RaggedTensor, chat: tf.Tensor) -> Grams:
    sentence = row_ids(tokens)
    word = numbered(tf.strings.lower(tokens.flat_values))
    unigram = numbered(tf.gather(chat, sentence), word)
    starts_bigram = following(sentence, -1) == sentence
    second = tf.where(starts_bigram, following(word, 0) + 1, 0)
    return Grams(unigram, numbered(unigram, second), starts_bigram)


def in_bigram(is_wanted: tf.Tensor) -> tf.Tensor:
    """Whether each token starts or ends a bigram that is wanted."""
    return is_wanted | previous(is_wanted, False)


def sentence_features(sentences: Sentences, vocabulary: Vocabulary) -> SentenceFeatures:
    tokens, quotable = sentences.tokens, sentences.quotable
    sentence, grams = row_ids(tokens), grams_of(tokens, sentences.chat)
    unigrams = _found_elsewhere(sentences, grams.unigram)
    bigrams = [grams.starts_bigram & found for found in _found_elsewhere(sentences, grams.bigram)]
    first_said = -group_max(
        tf.where(tf.gather(quotable, sentence), -sentence, -(2**40)), grams.bigram
    )
    is_repeated = grams.starts_bigram & (first_said < sentence)

    found = _floats([*bigrams, is_repeated, *unigrams]) * [3.0, 3, 3, 3, 2, 2, 2]
    features = [_layout(sentences), tf.math.segment_mean(found, sentence), _context(sentences)]
    matches = tf.add_n([tf.cast(in_bigram(x), tf.int32) * 2**bit for bit, x in enumerate(bigrams)])
    kept, kept_tokens = tf.where(quotable)[:, 0], tf.where(tf.gather(quotable, sentence))[:, 0]
    return SentenceFeatures(
        ids=tf.gather(vocabulary.ids(tokens).flat_values, kept_tokens),
        matches=tf.gather(matches, kept_tokens),
        lengths=tf.gather(tf.cast(tokens.row_lengths(), tf.int32), kept),
        features=tf.gather(tf.concat(features, axis=1), kept),
        chat=tf.gather(sentences.chat, kept),
    )


def _found_elsewhere(sentences: Sentences, gram: tf.Tensor) -> list[tf.Tensor]:
    """Whether each n-gram is in another sentence of the question, the asker and the answerer."""
    sentence = row_ids(sentences.tokens)
    found = []
    for role in (QUESTION, ASKER, ANSWERER):
        is_said = tf.cast(tf.gather(sentences.said_by(role), sentence), tf.int32)
        found.append(group_sum(is_said, gram) > group_sum(is_said, numbered(gram, sentence)))
    return found


def _layout(sentences: Sentences) -> tf.Tensor:
    """A sentence's length and its place among the quotable ones. Counts are centred logarithms."""
    chat, turn = sentences.chat, sentences.turn
    one = tf.cast(sentences.quotable, tf.int64)
    length = sentences.tokens.row_lengths() * one
    in_turn, in_chat = group_sum(length, turn), group_sum(length, chat)

    def before(counts: tf.Tensor) -> tf.Tensor:
        running = tf.cumsum(counts, exclusive=True)
        return running + group_max(-running, chat)

    starts_turn, ends_turn = previous(turn, -1) != turn, following(turn, -1) != turn
    turns_done = tf.cast(ends_turn & (in_turn > 0), tf.int64)
    turns_before, sentences_before = before(turns_done), before(one)
    sentences_after = tf.maximum(group_sum(one, chat) - sentences_before - 1, 0)
    counts = _floats([length, in_turn, in_chat, sentences_before, sentences_after, turns_before])
    wholes = _floats([in_chat, group_max(length, chat), in_chat, in_chat])
    is_last_turn = turns_before + 1 == group_sum(turns_done, chat)
    return tf.concat(
        [
            tf.math.log1p(counts) - [2.5, 3, 4, 1, 1, 0],
            _floats([length, length, in_turn, before(length)]) / tf.maximum(wholes, 1),
            _floats([turns_before == 0, is_last_turn, starts_turn, ends_turn]),
        ],
        axis=1,
    )


def _context(sentences: Sentences) -> tf.Tensor:
    """Who speaks next to a sentence, who asks, and how much the others said."""
    chat, length = sentences.chat, sentences.tokens.row_lengths()
    goes_on, by_asker = previous(chat, -1) == chat, sentences.said_by(ASKER)
    asks = tf.strings.regex_full_match(sentences.text, _ASKS)
    neighbours = [
        goes_on & previous(by_asker, False),
        following(goes_on & by_asker, False),
        asks,
        goes_on & previous(asks & ~sentences.said_by(ANSWERER), False),
    ]
    said = [group_sum(tf.where(sentences.said_by(x), length, 0), chat) for x in (QUESTION, ASKER)]
    counts = _floats([tf.gather(sentences.placeholders, chat), *said])
    return tf.concat([_floats(neighbours), tf.math.log1p(counts) - [0, 3.5, 3]], axis=1)


def _floats(columns: list[tf.Tensor]) -> tf.Tensor:
    return tf.stack([tf.cast(column, tf.float32) for column in columns], axis=1)


def with_sentence_scorer(generator: keras.Model) -> keras.Model:
    """`generator`, with more inputs and outputs for a scorer that shares its source embedding."""
    embedding = Parts(generator).source_embedding
    windows, shared = keras.Input((WINDOW,), dtype="int32", name="windows"), _inputs()
    width = WINDOW * embedding.output_dim
    vectors = ops.reshape(embedding(windows), (-1, width))
    logits = _scorer(width)(shared | {"vectors": vectors})
    inputs = {each.name: each for each in (*generator.inputs, windows, *shared.values())}
    outputs = [*generator.outputs, logits["sentences"], logits["tokens"]]
    return keras.Model(inputs, outputs, name=generator.name)


def sentence_logits(parts: Parts, features: SentenceFeatures, *, training: bool = False) -> Tensors:
    """Those of the `sentences` and of the `tokens`."""
    inputs = features.inputs()
    vectors = parts.source_embedding(inputs.pop("windows"))
    inputs["vectors"] = ops.reshape(vectors, (-1, WINDOW * vectors.shape[-1]))
    return named_layer(parts.model, SENTENCE_SCORER)(inputs, training=training)


def _inputs() -> dict[str, Any]:
    """The first axis runs over a whole batch's tokens or sentences."""
    ids = ("matches", "sentence_of_token", "chat_of_sentence")
    inputs = {name: keras.Input((), dtype="int32", name=name) for name in ids}
    return inputs | {"features": keras.Input((FEATURES,), name="features")}


def _scorer(width: int) -> keras.Model:
    """A convolution over tokens, pooled to sentences, which then see their chat's maximum and mean.

    It also says which tokens the summary will use. That gives it far more targets to learn from.
    """
    dtype = keras.config.dtype_policy().compute_dtype
    inputs = _inputs() | {"vectors": keras.Input((width,), dtype=dtype, name="vectors")}
    sentence, chat = inputs["sentence_of_token"], inputs["chat_of_sentence"]

    convolved = layers.Dense(TOKEN_UNITS)(layers.Dropout(DROPOUT)(inputs["vectors"]))
    matches = layers.Embedding(MATCH_KINDS, TOKEN_UNITS, name="matches_table")(inputs["matches"])
    tokens = ops.cast(ops.relu(convolved + matches), "float32")
    token_logits = layers.Dense(1, dtype="float32")(tokens)

    pooled = layers.Dropout(DROPOUT)(_pooled(tokens, sentence))
    joined = layers.Concatenate()([pooled, _mean(token_logits, sentence), inputs["features"]])
    sentences = ops.cast(layers.Dense(SENTENCE_UNITS, "relu")(joined), "float32")
    context = ops.take(_pooled(sentences, chat), chat, axis=0)
    in_context = layers.Dense(SENTENCE_UNITS, "relu")(layers.Concatenate()([sentences, context]))
    logits = {"sentences": layers.Dense(1, dtype="float32")(in_context), "tokens": token_logits}
    return keras.Model(
        inputs, {k: ops.squeeze(x, 1) for k, x in logits.items()}, name=SENTENCE_SCORER
    )


def _pooled(x: Any, group: Any) -> Any:
    return ops.concatenate([ops.segment_max(x, group, sorted=True), _mean(x, group)], axis=1)


def _mean(x: Any, group: Any) -> Any:
    sums, counts = (ops.segment_sum(each, group, sorted=True) for each in (x, ops.ones_like(x)))
    return sums / ops.maximum(counts, 1.0)
