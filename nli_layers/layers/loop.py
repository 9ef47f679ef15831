"""A loop over a sequence's positions that every back end can differentiate."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops, tree

from nli_layers.layers.masking import Tensor

# For integers inside a loop. TensorFlow computes with int32 on the host, which stalls a GPU.
INDEX = "int64" if keras.backend.backend() == "tensorflow" else "int32"
# From a position and a state to an output and the next state.
_Step = Callable[[Tensor, Any], tuple[Tensor, Any]]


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
