"""Random summaries of one source."""

from typing import Any

import keras
import tensorflow as tf

from nli_layers.layers.constraints import among
from nli_layers.layers.decoder import Decoder, Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.layers.rows import take_rows
from nli_layers.layers.sampling_decoder import SamplingDecoder
from nli_layers.layers.step import Step
from nli_layers.text.vocabulary import Vocabulary

# Each token is drawn from so many of the likeliest. The tail is mostly noise.
CHOICES = 16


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
