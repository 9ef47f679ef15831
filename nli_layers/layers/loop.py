"""A loop over a sequence's positions that every back end can differentiate."""

from collections.abc import Callable
from typing import Any, TypeVar

from keras import ops, tree
from keras.src import backend

from nli_layers.layers.masking import Tensor

StateT = TypeVar("StateT")

# For integers inside a loop. TensorFlow computes with int32 on the host, which stalls a GPU.
INDEX = "int64" if backend.backend() == "tensorflow" else "int32"


def over_positions(
    step: Callable[[Tensor, StateT], tuple[Tensor, StateT]], state: StateT, ids: Tensor
) -> Tensor:
    """The outputs of `step(position, state)`, `[batch, length, width]`, for `ids` of that shape.

    This is the loop of Keras's RNN layers. On TensorFlow, `ops.scan` keeps each part of its state
    in a list, whose gradient stalls a GPU twice at every step.
    """

    def flat_step(_: Tensor, states: Any) -> tuple[Tensor, tuple[Tensor, ...]]:
        position, *parts = states
        output, new = step(position, tree.pack_sequence_as(state, parts))
        return output, (position + 1, *tree.flatten(new))

    start = (ops.zeros((), INDEX), *tree.flatten(state))
    return backend.rnn(flat_step, ops.expand_dims(ids, -1), start)[1]
