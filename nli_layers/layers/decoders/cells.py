"""Running Keras RNN cells: a stack for one step, and a loop that every back end differentiates."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops, tree

from nli_layers.layers.masking import Tensor

# They draw one dropout mask for a whole sequence, and keep it until they are told to forget it.
_STOCK_CELLS = (keras.layers.GRUCell, keras.layers.LSTMCell, keras.layers.SimpleRNNCell)

# For integers inside a loop. TensorFlow computes with int32 on the host, which stalls a GPU.
INDEX = "int64" if keras.backend.backend() == "tensorflow" else "int32"
# From a position and a state to an output and the next state.
_Step = Callable[[Tensor, Any], tuple[Tensor, Any]]


def cells_of(cell: keras.layers.Layer) -> list[keras.layers.Layer]:
    return list(cell.cells) if isinstance(cell, keras.layers.StackedRNNCells) else [cell]


def state_sizes(cell: keras.layers.Layer) -> list[list[int]]:
    """For each cell of the stack, the widths of its states."""
    return [tree.flatten(each.state_size) for each in cells_of(cell)]


def output_width(cell: keras.layers.Layer) -> int:
    # Keras lets a cell leave `output_size` out if it is that of its first state.
    return getattr(cells_of(cell)[-1], "output_size", None) or state_sizes(cell)[-1][0]


def run_cells(
    cell: keras.layers.Layer, x: Tensor, states: tuple[Tensor, ...], training: bool
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The last cell's output, and all the new states."""
    if x.shape[0] == 0:
        # On TensorFlow, the stock LSTM cell fails on an empty batch.
        return ops.zeros((0, output_width(cell)), x.dtype), states
    new: list[Tensor] = []
    for each, sizes in zip(cells_of(cell), state_sizes(cell), strict=True):
        x, own = each(x, list(states[len(new) : len(new) + len(sizes)]), training=training)
        new += tree.flatten(own)
    return x, tuple(new)


@contextlib.contextmanager
def fixed_dropout(
    cell: keras.layers.Layer, x: Tensor, states: tuple[Tensor, ...], training: bool
) -> Iterator[None]:
    """Has the cells draw their dropout masks now: JAX cannot do that inside the loop."""
    stock = [each for each in cells_of(cell) if isinstance(each, _STOCK_CELLS)]
    if training and any(each.dropout or each.recurrent_dropout for each in stock):
        run_cells(cell, x, states, training=True)
    try:
        yield
    finally:
        for each in stock:
            each.reset_dropout_mask()
            each.reset_recurrent_dropout_mask()


def over_positions(step: _Step, state: Any, ids: Tensor) -> Tensor:
    """The outputs of `step(position, state)`, `[batch, length, width]`, at each position of `ids`.

    This is the loop of Keras's RNN layers. On TensorFlow, `ops.scan` keeps each part of its state
    in a list, whose gradient stalls a GPU twice at every step.
    """
    start = (ops.zeros((), INDEX), *tree.flatten(state))
    rnn = keras.layers.RNN(_Cell(step, state), return_sequences=True, name="loop")
    # Calling the layer itself would cast every part of the state to one type.
    return rnn.inner_loop(ops.expand_dims(ids, -1), start, mask=None)[1]


class _Cell:
    """`step`, as an RNN cell whose states are the position and the parts of `state`."""

    def __init__(self, step: _Step, state: Any) -> None:
        self.step, self.structure = step, state
        self.state_size = [1] * (1 + len(tree.flatten(state)))

    def call(self, _: Tensor, states: Any) -> tuple[Tensor, tuple[Tensor, ...]]:
        position, *parts = states
        output, state = self.step(position, tree.pack_sequence_as(self.structure, parts))
        return output, (position + 1, *tree.flatten(state))

    __call__ = call
