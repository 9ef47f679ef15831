"""One Keras RNN cell, or a stack of them, behind a flat tuple of states."""

import contextlib
from collections.abc import Iterator

import keras
from keras import ops, tree

from nli_layers.layers.masking import Tensor

# They draw one dropout mask for a whole sequence, and keep it until they are told to forget it.
_STOCK_CELLS = (keras.layers.GRUCell, keras.layers.LSTMCell, keras.layers.SimpleRNNCell)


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
