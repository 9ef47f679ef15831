"""Minimum Bayes risk decoding: the candidate that is most like a model's own samples."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.layers.decoders.decoder import Decoder, Encoded
from nli_layers.layers.indexing import take_rows
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.layers.search.constraints import among
from nli_layers.layers.search.sampling_decoder import SamplingDecoder
from nli_layers.layers.search.step import Step
from nli_layers.tasks.summaries.chats import (
    ChatFormat,
    ChatTokens,
    read_chat,
)
from nli_layers.tasks.summaries.extraction import extract
from nli_layers.tasks.summaries.generator import Generator, copied_tokens
from nli_layers.tasks.summaries.metrics import competition_f
from nli_layers.tasks.summaries.quoting import join_sentences
from nli_layers.tasks.summaries.sentences import Sentences, read_sentences
from nli_layers.text.prose import join_prose
from nli_layers.text.vocabulary import Vocabulary

MAX_SENTENCES = 8

# Each token is drawn from so many of the likeliest. The tail is mostly noise.
CHOICES = 16


class Consensus:
    """The strategy that draws samples, and gives the candidate that agrees best with them."""

    lowest_score = 0.0

    def __init__(self, generator: Generator, decoding: Mapping[str, Any]) -> None:
        self._generator, self.format = generator, generator.format
        self._count, self._max_length = decoding["samples"], decoding["max_length"]
        self._candidates, self._padding = decoding["candidates"], decoding["sample_padding"]
        self._seed = keras.random.SeedGenerator(0)

    def summarize(
        self, question: tf.Tensor, answer: tf.Tensor, sentences: Sentences, *, explains: bool
    ) -> Tensors:
        """Row by row, since in a batch the rounding would depend on the other rows."""
        chats = read_chat(question, answer, self.format)

        def choose(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            samples, is_cut = self._samples(ChatTokens(*(x[row : row + 1] for x in chats)))
            judges = as_judges(samples, self._padding)
            pools = [(samples, is_cut)] if "samples" in self._candidates else []
            if "extracts" in self._candidates:
                chat = question[row : row + 1], answer[row : row + 1]
                pools.insert(0, agreed_extract(*chat, judges, self.format, self._max_length))
            candidates, was_cut = (tf.concat(part, axis=0) for part in zip(*pools, strict=True))
            best, score = consensus(candidates, judges)
            return candidates[best], score, was_cut[best]

        rows, types = tf.range(tf.size(question)), (tf.string, tf.float32, tf.bool)
        summary, score, was_cut = tf.map_fn(choose, rows, fn_output_signature=types)
        return {"summary": summary, "score": score, "truncated": was_cut | chats.truncated}

    def _samples(self, chat: ChatTokens) -> tuple[tf.Tensor, tf.Tensor]:
        """Their texts, and whether each has filled its row without ending."""
        generator, length = self._generator, self._max_length
        source, vocabulary = generator.encode(chat), generator.vocabulary
        ids = sample(generator.decoder, source, vocabulary, self._count, length, self._seed)
        tokens = copied_tokens(tf.reshape(ids, [1, -1]), chat.tokens, vocabulary)
        texts = join_prose(tf.ragged.boolean_mask(tf.reshape(tokens, [-1, length]), ids != 0))
        return texts, ids[:, -1] != 0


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


class _SampleStep(Step):
    """The decoder's step, cut down to the tokens that may be drawn.

    Each sample is a row of its own, so that it leaves the batch when it ends, but all share the
    source. A row's constants are its random numbers for ending.
    """

    def __init__(self, decoder: Decoder, source: Any, vocabulary: Vocabulary, size: Any) -> None:
        self.decoder, self.source, self.end_id = decoder, source, vocabulary.end_id
        self.choices = min(CHOICES, len(vocabulary))
        tokens, markers = tf.range(size), [0, vocabulary.unknown_id, vocabulary.begin_id]
        self.only_end = tf.where(tokens == self.end_id, 0.0, IMPOSSIBLE)
        self.no_markers = tf.where(among(tokens, [*markers, self.end_id]), IMPOSSIBLE, 0.0)

    def branch(self, state: Any, constants: Any, width: int, length: Any) -> tuple[Any, Any]:
        return state, constants

    def step(self, ids: tf.Tensor, state: Any, constants: tf.Tensor) -> tuple[tf.Tensor, Any]:
        position, own_state = state
        log_probs, own_state, _ = self.decoder.step(ids, own_state, self.source)
        least = tf.math.top_k(log_probs, self.choices).values[:, -1:]
        going_on = tf.where(log_probs < least, IMPOSSIBLE, log_probs + self.no_markers)
        # The end has a draw of its own: cutting the tail off would make it likelier.
        ends = tf.gather(constants, position[0], axis=1) < tf.exp(log_probs[:, self.end_id])
        return tf.where(ends[:, None], self.only_end, going_on), (position + 1, own_state)

    def follow(self, state: Any, parents: tf.Tensor) -> Any:
        return take_rows(state, parents)


def sample(
    decoder: Decoder,
    source: Encoded,
    vocabulary: Vocabulary,
    count: int,
    max_length: int,
    seed: keras.random.SeedGenerator,
) -> tf.Tensor:
    """`[count, max_length]` ids, padded with zeros, for a `source` of one row.

    The random numbers are always the same, so the samples depend on the source alone. Nothing is
    drawn from `seed`: it only spares the layer making a variable while it is traced.
    """
    state, constants = decoder.start(source, max_length)
    uniform = tf.random.stateless_uniform([max_length, count, 2], seed=[0, 0])
    for_end, for_token = tf.unstack(tf.transpose(uniform, [2, 1, 0]))
    size = decoder.embedding.input_dim + (tf.shape(source.memory)[1] if decoder.pointer else 0)
    draw = SamplingDecoder(
        _SampleStep(decoder, constants, vocabulary, size),
        vocabulary.begin_id,
        vocabulary.end_id,
        max_length,
        top_k=CHOICES,
        seed=seed,
        drop_finished=True,
    )
    state = tf.zeros([count], tf.int32), decoder.branch(state, constants, count, max_length)[0]
    ids = draw(state, for_end, uniforms=for_token[:, None]).ids[:, 0]
    return tf.where(ids == vocabulary.end_id, 0, ids)
