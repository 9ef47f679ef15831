"""One step of an LSTM and of a GRU, forwards and backwards, without their matrix products."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

TensorTuple = tuple[tf.Tensor, ...]


class Gates(NamedTuple):
    """A cell's arithmetic, as Keras defines it.

    Attributes:
        forward: From the input's projection, the output's projection and the states before, to
            the next states and the values that `backward` needs. The first state is the output.
        backward: From the gradients of the next states and those values, to the gradients of the
            two projections and of the states before. An LSTM's projections share one gradient.
        states, values, projections: How many tensors each of those tuples has.
    """

    forward: Callable[[tf.Tensor, tf.Tensor, TensorTuple], tuple[TensorTuple, TensorTuple]]
    backward: Callable[[TensorTuple, TensorTuple], tuple[TensorTuple, TensorTuple]]
    states: int
    values: int
    projections: int


def _lstm_forward(
    from_x: tf.Tensor, from_h: tf.Tensor, states: TensorTuple
) -> tuple[TensorTuple, TensorTuple]:
    _, c_before = states
    i, f, g, o = tf.split(from_x + from_h, 4, axis=1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    c = f * c_before + i * g
    squashed = tf.tanh(c)
    return (o * squashed, c), (i, f, g, o, c_before, squashed)


def _lstm_backward(d_states: TensorTuple, values: TensorTuple) -> tuple[TensorTuple, TensorTuple]:
    (dh, dc), (i, f, g, o, c_before, squashed) = d_states, values
    dc += _through_tanh(squashed, dh * o)
    d_gates = [
        _through_sigmoid(i, dc * g),
        _through_sigmoid(f, dc * c_before),
        _through_tanh(g, dc * i),
        _through_sigmoid(o, dh * squashed),
    ]
    return (tf.concat(d_gates, axis=1),), (tf.zeros_like(dh), dc * f)


def _gru_forward(
    from_x: tf.Tensor, from_h: tf.Tensor, states: TensorTuple
) -> tuple[TensorTuple, TensorTuple]:
    (h_before,) = states
    x_z, x_r, x_n = tf.split(from_x, 3, axis=1)
    h_z, h_r, h_n = tf.split(from_h, 3, axis=1)
    z, r = tf.sigmoid(x_z + h_z), tf.sigmoid(x_r + h_r)
    n = tf.tanh(x_n + r * h_n)
    gap = h_before - n
    return (n + z * gap,), (z, r, n, h_n, gap)


def _gru_backward(d_states: TensorTuple, values: TensorTuple) -> tuple[TensorTuple, TensorTuple]:
    (dh,), (z, r, n, h_n, gap) = d_states, values
    dh_before = dh * z
    dn = _through_tanh(n, dh - dh_before)
    dz, dr = _through_sigmoid(z, dh * gap), _through_sigmoid(r, dn * h_n)
    return (tf.concat([dz, dr, dn], axis=1), tf.concat([dz, dr, dn * r], axis=1)), (dh_before,)


def _through_sigmoid(output: tf.Tensor, d_output: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.SigmoidGrad(y=output, dy=d_output)


def _through_tanh(output: tf.Tensor, d_output: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TanhGrad(y=output, dy=d_output)


LSTM = Gates(_lstm_forward, _lstm_backward, states=2, values=6, projections=1)
GRU = Gates(_gru_forward, _gru_backward, states=1, values=5, projections=2)
