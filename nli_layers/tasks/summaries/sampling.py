"""Random summaries of one source."""

from typing import Any

import keras
import tensorflow as tf

from nli_layers.layers.decoder import Decoder, Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.layers.sampling_decoder import SamplingDecoder
from nli_layers.text.vocabulary import Vocabulary

# Each token is drawn from so many of the likeliest. The tail is mostly noise.
CHOICES = 16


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
    end_id = vocabulary.end_id
    markers = tf.constant([0, vocabulary.unknown_id, vocabulary.begin_id, end_id])

    def step(ids: tf.Tensor, state: Any, _: None) -> tuple[tf.Tensor, Any]:
        own_state, for_end = state
        log_probs, own_state, _ = decoder.step(ids, own_state, constants)
        tokens = tf.range(tf.shape(log_probs)[1])
        least = tf.math.top_k(log_probs, min(CHOICES, len(vocabulary))).values[:, -1:]
        is_choice = (log_probs >= least) & tf.reduce_all(tokens[:, None] != markers, axis=1)
        # The end has a draw of its own: cutting the tail off would make it likelier.
        ends = for_end[:, :1] < tf.exp(log_probs[:, end_id, None])
        allowed = tf.where(ends, tokens == end_id, is_choice)
        return tf.where(allowed, log_probs, IMPOSSIBLE), (own_state, tf.roll(for_end, -1, axis=1))

    draw = SamplingDecoder(
        step, vocabulary.begin_id, end_id, max_length, top_k=CHOICES, seed=seed, drop_finished=True
    )
    # Each sample is a row of its own, so that it leaves the batch when it ends.
    state, _ = decoder.branch(state, constants, count, max_length)
    ids = draw((state, for_end), uniforms=for_token[:, None]).ids[:, 0]
    return tf.where(ids == end_id, 0, ids)
