"""Random summaries of one source."""

from typing import Any, NamedTuple

import tensorflow as tf

from nli_layers.layers.decoder import Decoder, Encoded
from nli_layers.layers.masking import IMPOSSIBLE
from nli_layers.text.vocabulary import Vocabulary

# Each token is drawn from so many of the likeliest. The tail is mostly noise.
CHOICES = 16


class _Draws(NamedTuple):
    position: tf.Tensor
    ids: tf.Tensor  # [samples, max_length]
    # The samples that have not ended: their numbers, last tokens and states.
    live: tf.Tensor
    tokens: tf.Tensor
    state: Any


def sample(
    decoder: Decoder, source: Encoded, vocabulary: Vocabulary, count: int, max_length: int
) -> tf.Tensor:
    """`[count, max_length]` ids, padded with zeros, for a `source` of one row.

    The random numbers are always the same, so the samples depend on the source alone.
    """
    state, constants = decoder.start(source, max_length)
    uniform = tf.random.stateless_uniform([max_length, count, 2], seed=[0, 0])
    markers = tf.constant([0, vocabulary.unknown_id, vocabulary.begin_id, vocabulary.end_id])

    def advance(draws: _Draws) -> tuple[_Draws]:
        # The memory stays one row, and broadcasts.
        source_ids = tf.tile(source.source_ids, [tf.size(draws.live), 1])
        log_probs, state, _ = decoder.step(
            draws.tokens, draws.state, constants._replace(source_ids=source_ids)
        )
        best, ids = tf.math.top_k(log_probs, min(CHOICES, len(vocabulary)))
        best = tf.where(tf.reduce_any(ids[:, :, None] == markers, axis=2), IMPOSSIBLE, best)
        below = tf.cumsum(tf.nn.softmax(best), axis=1)
        for_end, for_token = tf.unstack(tf.gather(uniform[draws.position], draws.live), axis=1)
        drawn = (1 - for_token)[:, None] * below[:, -1:]
        tokens = tf.gather(ids, tf.argmax(below >= drawn, axis=1), batch_dims=1)

        # The end has a draw of its own: cutting the tail off would make it likelier.
        going = tf.where(for_end >= tf.exp(log_probs[:, vocabulary.end_id]))[:, 0]
        live, tokens, state = tf.nest.map_structure(
            lambda x: tf.gather(x, going), (draws.live, tokens, state)
        )
        positions = tf.stack([live, tf.fill(tf.shape(live), draws.position)], axis=1)
        written = tf.tensor_scatter_nd_update(draws.ids, positions, tokens)
        return (_Draws(draws.position + 1, written, live, tokens, state),)

    first = _Draws(
        position=tf.constant(0),
        ids=tf.zeros([count, max_length], tf.int32),
        live=tf.range(count),
        tokens=tf.fill([count], vocabulary.begin_id),
        state=tf.nest.map_structure(lambda x: tf.gather(x, tf.zeros([count], tf.int32)), state),
    )
    any_rows = tf.nest.map_structure(
        lambda x: tf.TensorShape([None]).concatenate(x.shape[1:]) if x.shape.rank else x.shape,
        first,
    )
    (last,) = tf.while_loop(
        lambda draws: (draws.position < max_length) & (tf.size(draws.live) > 0),
        advance,
        (first,),
        shape_invariants=(any_rows,),
    )
    return last.ids
