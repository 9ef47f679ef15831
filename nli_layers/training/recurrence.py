"""Faster loops for bidirectional LSTM and GRU layers, on a CPU.

Keras multiplies the input by its kernel step by step, and TensorFlow's gradient of that loop
transposes both kernels and adds to both their gradients at every step. Here a step holds one
product, each way; all the rest is done once for the whole sequence. Tensors are time-major.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# Holds a gate fully open or fully shut.
SATURATED = 1e4
# The settings that these loops compute with.
HANDLED = {
    "activation": "tanh",
    "recurrent_activation": "sigmoid",
    "use_bias": True,
    "reset_after": True,
    "dropout": 0,
    "recurrent_dropout": 0,
    "stateful": False,
    "activity_regularizer": None,
}

# The state at every step, and for an LSTM its last cell state; and a function from their gradients
# to the arguments'. That function needs `keep_gates`, which costs time.
Unrolled = tuple[tuple[tf.Tensor, ...], Callable[..., tuple[tf.Tensor, ...]]]


class CpuBidirectional(keras.layers.Layer):
    """Computes what a stock `Bidirectional` does, with that layer's weights."""

    def __init__(self, stock: keras.layers.Bidirectional) -> None:
        super().__init__(name=stock.name, dtype="float32")
        self.stock = stock
        self.built = True

    @staticmethod
    def handles(layer: keras.Layer) -> bool:
        if type(layer) is not keras.layers.Bidirectional or layer.merge_mode != "concat":
            return False
        return not layer.forward_layer.go_backwards and all(
            type(rnn) in (keras.layers.LSTM, keras.layers.GRU)
            and layer.compute_dtype == rnn.compute_dtype == "float32"
            and all(rnn.get_config().get(key, value) == value for key, value in HANDLED.items())
            for rnn in (layer.forward_layer, layer.backward_layer)
        )

    def call(
        self,
        sequences: tf.Tensor,
        initial_state: Any = None,
        mask: Any = None,
        training: Any = None,
    ) -> Any:
        stock = self.stock
        if mask is None or initial_state is not None:
            return stock(sequences, initial_state, mask=mask, training=training)
        mask = tf.cast(mask, tf.bool)
        # The loops need the real tokens first. They nearly always are, and then nothing moves.
        is_sorted = tf.reduce_all(mask[:, :-1] | ~mask[:, 1:])

        def moved(x: tf.Tensor, *, back: bool = False) -> tf.Tensor:
            def move() -> tf.Tensor:
                order = tf.argsort(tf.cast(~mask, tf.int32), stable=True)
                return tf.gather(x, tf.argsort(order) if back else order, batch_dims=1)

            return tf.ensure_shape(tf.cond(is_sorted, lambda: x, move), x.shape)

        x = tf.transpose(moved(sequences), [1, 0, 2])
        lengths = tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)
        real = tf.cast(tf.range(tf.shape(x)[0])[:, None] < lengths, tf.float32)[..., None]
        ahead, *forward_last = _run(stock.forward_layer, x, real, training=bool(training))
        behind, *backward_last = _run(
            stock.backward_layer,
            *(tf.reverse(each, [0]) for each in (x, real)),
            training=bool(training),
        )
        if stock.return_sequences:
            both = tf.concat([ahead, tf.reverse(behind, [0])], axis=2)
            output = moved(tf.transpose(both, [1, 0, 2]), back=True)
        else:
            output = tf.concat([forward_last[0], backward_last[0]], axis=1)
        return (output, *forward_last, *backward_last) if stock.return_state else output

    def compute_output_shape(self, sequences_shape: Any, initial_state_shape: Any = None) -> Any:
        return self.stock.compute_output_shape(sequences_shape)

    def compute_mask(self, inputs: Any, mask: Any) -> Any:
        return self.stock.compute_mask(inputs, mask)


def _run(rnn: Any, x: tf.Tensor, real: tf.Tensor, *, training: bool) -> tuple[tf.Tensor, ...]:
    """One direction's outputs, which are zero at padding, and its last states."""
    cell = rnn.cell
    loop: Any
    if isinstance(rnn, keras.layers.LSTM):
        loop, bias, weights = _lstm, cell.bias, [cell.recurrent_kernel]
        # Nothing enters the cell, nothing is forgotten, and nothing comes out.
        at_padding = [-SATURATED, SATURATED, 0, -SATURATED]
    else:
        loop, bias, weights = _gru, cell.bias[0], [cell.recurrent_kernel, cell.bias[1]]
        at_padding = [SATURATED, 0, 0]  # The state stays.
    rows = [tf.convert_to_tensor(bias), tf.repeat(at_padding, cell.units)]
    kernel = tf.concat([tf.convert_to_tensor(cell.kernel), tf.stack(rows)], axis=0)
    projected = _matmul(tf.concat([x, tf.ones_like(real), 1 - real], axis=2), kernel)
    arguments = [projected, *map(tf.convert_to_tensor, weights)]
    if training:
        states, *last_cell = tf.custom_gradient(lambda *each: loop(*each, keep_gates=True))(
            *arguments
        )
    else:
        (states, *last_cell), _ = loop(*arguments, keep_gates=False)

    if loop is _gru:
        return states * real, states[-1]
    last = states[-1] if rnn.go_backwards else tf.reduce_sum(states * (real - _later(real)), axis=0)
    return states, last, *last_cell


def _lstm(projected: tf.Tensor, kernel: tf.Tensor, keep_gates: bool) -> Unrolled:
    def step(before: tuple[tf.Tensor, ...], inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        i, f, g, o = tf.split(inputs + before[0] @ kernel, 4, axis=1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        c = f * before[1] + i * g
        return o * tf.tanh(c), c, *((i, f, g, o) if keep_gates else ())

    zeros = _zero_state(projected, kernel)
    h, c, *gates = tf.scan(step, projected, (zeros,) * (6 if keep_gates else 2))

    def gradient(dh: tf.Tensor, dc: tf.Tensor) -> tuple[tf.Tensor, ...]:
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

        kept = tf.concat([f[1:], tf.ones_like(f[:1])], axis=0)
        steps = (dh, o * (1 - squashed * squashed), kept, *slopes)
        d_gates, _ = tf.scan(step_back, steps, (tf.zeros_like(projected[0]), dc), reverse=True)
        return d_gates, _summed_outer(_earlier(h), d_gates)

    return (h, c[-1]), gradient


def _gru(projected: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, keep_gates: bool) -> Unrolled:
    def step(before: tuple[tf.Tensor, ...], inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        x_z, x_r, x_n = tf.split(inputs, 3, axis=1)
        h_z, h_r, h_n = tf.split(tf.nn.bias_add(before[0] @ kernel, bias), 3, axis=1)
        z, r = tf.sigmoid(x_z + h_z), tf.sigmoid(x_r + h_r)
        n = tf.tanh(x_n + r * h_n)
        return n + z * (before[0] - n), *((z, r, n, h_n) if keep_gates else ())

    zeros = _zero_state(projected, kernel)
    h, *gates = tf.scan(step, projected, (zeros,) * (5 if keep_gates else 1))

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

    return (h,), gradient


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
