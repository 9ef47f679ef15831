"""Faster loops for bidirectional LSTM and GRU layers, on a CPU.

Keras multiplies the input by its kernel step by step, and TensorFlow's gradient of that loop
transposes both kernels and adds to both their gradients at every step. Here a step holds one
product, each way, and the other products are done once for the whole sequence.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from nli_layers.layers.masking import real_before, real_first

TensorTuple = tuple[tf.Tensor, ...]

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
# oneDNN compiles a kernel for each new shape, so distinct tokens are counted in such steps.
ROUND_TO = 16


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


class CpuBidirectional(keras.layers.Layer):
    """Computes what a stock `Bidirectional` does, with that layer's weights.

    Given the `embedding` that comes right before `stock`, it takes ids. It then projects each
    distinct token of a batch once, which in English is about a third of the work.
    """

    def __init__(
        self, stock: keras.layers.Bidirectional, embedding: keras.layers.Embedding | None = None
    ) -> None:
        name = f"{embedding.name}_{stock.name}" if embedding else stock.name
        super().__init__(name=name, dtype="float32")
        self.stock, self.embedding = stock, embedding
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
            sequences = self.embedding(sequences) if self.embedding else sequences
            return stock(sequences, initial_state, mask=mask, training=training)
        mask = tf.cast(mask, tf.bool)
        vectors, numbers = self._numbered_vectors(sequences)
        lengths = tf.reduce_sum(tf.cast(mask, tf.int32), axis=1, keepdims=True)
        # Each direction reads a row's real tokens first. What it makes of the rest is never used.
        ahead = tf.gather(numbers, real_first(mask), batch_dims=1)
        behind = tf.reverse_sequence(ahead, lengths[:, 0], seq_axis=1)
        forward = _run(stock.forward_layer, vectors, ahead, training=bool(training))
        backward = _run(stock.backward_layer, vectors, behind, training=bool(training))

        last = [[_after(state, lengths)[:, 0] for state in each] for each in (forward, backward)]
        if stock.return_sequences:
            before = real_before(mask)
            halves = [
                _after(forward[0], tf.where(mask, before + 1, 0)),
                _after(backward[0], tf.where(mask, lengths - before, 0)),
            ]
        else:
            halves = [last[0][0], last[1][0]]
        output = tf.concat(halves, axis=-1)
        return (output, *last[0], *last[1]) if stock.return_state else output

    def _numbered_vectors(self, sequences: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The vectors to project, `[count, width]`; and which each position has."""
        if self.embedding:
            distinct, numbers = tf.unique(tf.reshape(sequences, [-1]))
            vectors = self.embedding(tf.pad(distinct, [[0, -tf.size(distinct) % ROUND_TO]]))
        else:
            vectors = _flat(sequences)
            numbers = tf.range(tf.shape(vectors)[0])
        return vectors, tf.reshape(numbers, tf.shape(sequences)[:2])

    def compute_output_shape(self, sequences_shape: Any, initial_state_shape: Any = None) -> Any:
        if self.embedding:
            sequences_shape = self.embedding.compute_output_shape(sequences_shape)
        return self.stock.compute_output_shape(sequences_shape)

    def compute_mask(self, inputs: Any, mask: Any) -> Any:
        return self.stock.compute_mask(inputs, mask)


def _after(states: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """`[batch, n, units]`: each row's state after each of `counts`, `[batch, n]`, tokens."""
    batch = tf.shape(counts)[0]
    return tf.gather(_flat(states), counts * batch + tf.range(batch)[:, None])


def _run(rnn: Any, vectors: tf.Tensor, numbers: tf.Tensor, *, training: bool) -> TensorTuple:
    """Each of the cell's states, `[1 + length, batch, units]`, from the zeros that it starts at."""
    cell, steps = rnn.cell, tf.transpose(numbers)
    gates = LSTM if isinstance(rnn, keras.layers.LSTM) else GRU
    # A GRU has a second bias, for the output's projection.
    input_bias, *biases = tf.unstack(_flat(tf.convert_to_tensor(cell.bias)))
    projected = tf.nn.bias_add(vectors @ tf.convert_to_tensor(cell.kernel), input_bias)
    arguments = (projected, tf.convert_to_tensor(cell.recurrent_kernel), *biases)
    if not training:
        return _forward(gates, steps, *arguments, keep_values=False)[0]

    @tf.custom_gradient
    def unroll(projected: tf.Tensor, kernel: tf.Tensor, *biases: tf.Tensor) -> Any:
        states, values = _forward(gates, steps, projected, kernel, *biases, keep_values=True)

        def gradient(*d_states: tf.Tensor) -> TensorTuple:
            d_projections = _backward(gates, d_states, values, kernel)
            d_from_x, d_from_h = d_projections[0], _flat(d_projections[-1])
            return (
                tf.math.unsorted_segment_sum(d_from_x, steps, tf.shape(projected)[0]),
                tf.matmul(_flat(states[0][:-1]), d_from_h, transpose_a=True),
                *(tf.reduce_sum(d_from_h, axis=0) for _ in biases),
            )

        return states, gradient

    return unroll(*arguments)


def _forward(
    gates: Gates,
    steps: tf.Tensor,
    projected: tf.Tensor,
    kernel: tf.Tensor,
    bias: tf.Tensor | None = None,
    *,
    keep_values: bool,
) -> tuple[TensorTuple, list[tf.TensorArray]]:
    """`steps`, `[length, batch]`, says which rows of `projected` each step reads."""
    length, batch = tf.unstack(tf.shape(steps))

    def step(t: tf.Tensor, before: TensorTuple, states: Any, values: Any) -> Any:
        from_h = before[0] @ kernel if bias is None else tf.nn.bias_add(before[0] @ kernel, bias)
        after, own = gates.forward(tf.gather(projected, steps[t]), from_h, before)
        values = _written(values, t, own) if keep_values else values
        return t + 1, after, _written(states, t + 1, after), values

    first = (tf.zeros([batch, kernel.shape[0]]),) * gates.states
    states = _written(_arrays(gates.states, length + 1), 0, first)
    values = _arrays(gates.values if keep_values else 0, length)
    *_, states, values = tf.while_loop(lambda t, *_: t < length, step, (0, first, states, values))
    return tuple(each.stack() for each in states), values


def _backward(
    gates: Gates, d_states: TensorTuple, values: list[tf.TensorArray], kernel: tf.Tensor
) -> TensorTuple:
    """The gradients of the projections, `[length, batch, width]`."""
    length, transposed = tf.shape(d_states[0])[0] - 1, tf.transpose(kernel)

    def step(t: tf.Tensor, carried: TensorTuple, d_projections: Any) -> Any:
        d_after = tuple(own[t + 1] + later for own, later in zip(d_states, carried, strict=True))
        own, (dh, *others) = gates.backward(d_after, tuple(each.read(t) for each in values))
        return t - 1, (dh + own[-1] @ transposed, *others), _written(d_projections, t, own)

    nothing = tuple(tf.zeros_like(each[0]) for each in d_states)
    start = (length - 1, nothing, _arrays(gates.projections, length))
    *_, d_projections = tf.while_loop(lambda t, *_: t >= 0, step, start)
    return tuple(each.stack() for each in d_projections)


def _arrays(count: int, length: tf.Tensor) -> list[tf.TensorArray]:
    return [tf.TensorArray(tf.float32, length) for _ in range(count)]


def _written(
    arrays: Sequence[tf.TensorArray], index: tf.Tensor | int, tensors: TensorTuple
) -> list[tf.TensorArray]:
    return [array.write(index, tensor) for array, tensor in zip(arrays, tensors, strict=True)]


def _flat(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])
