"""Faster loops for the apps' LSTM and GRU encoders, on a CPU.

Keras multiplies the input by its kernel step by step, and TensorFlow's gradient of that loop
transposes both kernels and adds to both their gradients at every step. Here a step holds one
product, each way; all the rest is done once for the whole sequence. Tensors are time-major.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

# Holds a gate fully open or fully shut.
SATURATED = 1e4

# The states at every step, and a function from their gradient to the arguments'. That
# function needs `keep_gates`, which costs time.
Unrolled = tuple[tf.Tensor, Callable[[tf.Tensor], tuple[tf.Tensor, ...]]]


@contextlib.contextmanager
def cpu_recurrence() -> Iterator[None]:
    """Graphs that are traced in this block use these loops, for float32 and where no GPU is.

    They expect what the apps build: default cells that start from zeros, inside `Bidirectional`,
    with padding on the right only. An LSTM's last cell state is not kept.
    """
    with contextlib.ExitStack() as stack:
        if not tf.config.list_physical_devices("GPU"):
            for kind in (keras.layers.LSTM, keras.layers.GRU):
                stack.enter_context(
                    mock.patch.object(kind, "inner_loop", _instead(kind.inner_loop))
                )
        yield


def _instead(stock: Callable[..., Any]) -> Callable[..., Any]:
    def inner_loop(
        layer: Any, sequences: Any, initial_state: Any, mask: Any, training: bool = False
    ) -> Any:
        if layer.compute_dtype != "float32" or mask is None:
            return stock(layer, sequences, initial_state, mask, training)
        x = tf.transpose(sequences, [1, 0, 2])
        real = tf.cast(tf.transpose(mask), tf.float32)[..., None]
        if layer.go_backwards:
            x, real = tf.reverse(x, [0]), tf.reverse(real, [0])
        cell = layer.cell
        loop: Any
        if isinstance(layer, keras.layers.LSTM):
            loop, bias, weights = _lstm, cell.bias, [cell.recurrent_kernel]
            at_padding = [-SATURATED, 0, 0, -SATURATED]  # Nothing enters, nothing comes out.
        else:
            loop, bias, weights = _gru, cell.bias[0], [cell.recurrent_kernel, cell.bias[1]]
            at_padding = [SATURATED, 0, 0]  # The state stays.
        rows = [tf.convert_to_tensor(bias), tf.repeat(at_padding, cell.units)]
        kernel = tf.concat([tf.convert_to_tensor(cell.kernel), tf.stack(rows)], axis=0)
        projected = _matmul(tf.concat([x, tf.ones_like(real), 1 - real], axis=2), kernel)
        arguments = [projected, *map(tf.convert_to_tensor, weights)]
        if training:
            states = tf.custom_gradient(lambda *each: loop(*each, keep_gates=True))(*arguments)
        else:
            states, _ = loop(*arguments, keep_gates=False)

        last = states[-1]
        if loop is _gru:
            states = states * real
        elif not layer.go_backwards:
            last = tf.reduce_sum(states * (real - _later(real)), axis=0)
        return last, tf.transpose(states, [1, 0, 2]), [last, *initial_state[1:]]

    return inner_loop


def _lstm(projected: tf.Tensor, kernel: tf.Tensor, keep_gates: bool) -> Unrolled:
    def step(before: tuple[tf.Tensor, ...], inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        i, f, g, o = tf.split(inputs + before[0] @ kernel, 4, axis=1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        c = f * before[1] + i * g
        return o * tf.tanh(c), c, *(i, f, g, o) * keep_gates

    zeros = _zero_state(projected, kernel)
    h, c, *gates = tf.scan(step, projected, (zeros,) * (2 + 4 * keep_gates))

    def gradient(dh: tf.Tensor) -> tuple[tf.Tensor, ...]:
        i, f, g, o = gates
        squashed, transposed = tf.tanh(c), tf.transpose(kernel)
        slopes = [
            g * i * (1 - i),
            _earlier(c) * f * (1 - f),
            i * (1 - g * g),
            squashed * o * (1 - o),
        ]

        def step_back(
            after: tuple[tf.Tensor, ...], own: tuple[tf.Tensor, ...]
        ) -> tuple[tf.Tensor, ...]:
            dh, c_to_h, kept, *slope = own
            dh += after[0] @ transposed
            dc = after[1] * kept + dh * c_to_h
            return tf.concat([d * s for d, s in zip((dc, dc, dc, dh), slope, strict=True)], 1), dc

        steps = (dh, o * (1 - squashed * squashed), _later(f), *slopes)
        d_gates, _ = tf.scan(step_back, steps, (tf.zeros_like(projected[0]), zeros), reverse=True)
        return d_gates, _summed_outer(_earlier(h), d_gates)

    return h, gradient


def _gru(projected: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, keep_gates: bool) -> Unrolled:
    def step(before: tuple[tf.Tensor, ...], inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        x_z, x_r, x_n = tf.split(inputs, 3, axis=1)
        h_z, h_r, h_n = tf.split(tf.nn.bias_add(before[0] @ kernel, bias), 3, axis=1)
        z, r = tf.sigmoid(x_z + h_z), tf.sigmoid(x_r + h_r)
        n = tf.tanh(x_n + r * h_n)
        return n + z * (before[0] - n), *(z, r, n, h_n) * keep_gates

    zeros = _zero_state(projected, kernel)
    h, *gates = tf.scan(step, projected, (zeros,) * (1 + 4 * keep_gates))

    def gradient(dh: tf.Tensor) -> tuple[tf.Tensor, ...]:
        z, r, n, h_n = gates
        before, transposed = _earlier(h), tf.transpose(kernel)
        n_slope = (1 - z) * (1 - n * n)
        slopes = [(before - n) * z * (1 - z), n_slope * h_n * r * (1 - r), n_slope * r]

        def step_back(
            after: tuple[tf.Tensor, ...], own: tuple[tf.Tensor, ...]
        ) -> tuple[tf.Tensor, ...]:
            dh, kept, *slope = own
            dh += after[0] @ transposed + after[1] * kept
            return tf.concat([dh * s for s in slope], 1), dh

        steps = (dh, _later(z), *slopes)
        d_gates, dh = tf.scan(step_back, steps, (tf.zeros_like(projected[0]), zeros), reverse=True)
        d_projected = tf.concat([d_gates[..., : 2 * kernel.shape[0]], dh * n_slope], axis=2)
        return d_projected, _summed_outer(before, d_gates), tf.reduce_sum(d_gates, axis=[0, 1])

    return h, gradient


def _zero_state(projected: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.zeros([tf.shape(projected)[1], kernel.shape[0]])


def _earlier(x: tf.Tensor) -> tf.Tensor:
    """At each step, the step before's value."""
    return tf.concat([tf.zeros_like(x[:1]), x[:-1]], axis=0)


def _later(x: tf.Tensor) -> tf.Tensor:
    return tf.concat([x[1:], tf.zeros_like(x[:1])], axis=0)


def _flat(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])


def _matmul(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.reshape(_flat(x) @ kernel, [tf.shape(x)[0], tf.shape(x)[1], kernel.shape[1]])


def _summed_outer(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.matmul(_flat(a), _flat(b), transpose_a=True)
