"""What a search asks of a model: one token's log-probabilities at a time."""

import abc
from collections.abc import Callable
from typing import Any

from keras import ops

from nli_layers.layers.masking import IMPOSSIBLE, Tensor, is_possible, max_along
from nli_layers.layers.rows import repeat_rows, sizes_differ, take_rows


class Step(abc.ABC):
    """A model that knows how it is searched, so that a row's hypotheses can share tensors.

    A search has `width` hypotheses for each row, side by side: `rows` is `batch * width`.
    """

    @abc.abstractmethod
    def branch(self, state: Any, constants: Any, width: int, length: Any) -> tuple[Any, Any]:
        """From one state for each row to `width` of them, which can read `length` more tokens."""

    @abc.abstractmethod
    def step(self, ids: Tensor, state: Any, constants: Any) -> tuple[Any, ...]:
        """Float32 log-probabilities `[rows, vocab]`, the next state and, perhaps, the attention."""

    @abc.abstractmethod
    def follow(self, state: Any, parents: Tensor) -> Any:
        """The state in which each hypothesis goes on from its parent, of the same row."""


class PlainStep(Step):
    """A user's `function(ids, state, constants)`. Every hypothesis has its own copy of both."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def branch(self, state: Any, constants: Any, width: int, length: Any) -> tuple[Any, Any]:
        return repeat_rows((state, constants), width)

    def step(self, ids: Tensor, state: Any, constants: Any) -> tuple[Any, ...]:
        outputs = self.function(ids, state, constants)
        if not isinstance(outputs, tuple | list) or len(outputs) not in (2, 3):
            raise ValueError("`step` must return (logits, state) or (logits, state, attention).")
        logits, *rest = outputs
        if len(logits.shape) != 2 or sizes_differ(logits.shape[0], ids.shape[0]):
            raise ValueError(
                "`step` must return logits of shape [rows, vocab], for `ids` of shape [rows]. "
                f"Received: logits.shape={tuple(logits.shape)}, ids.shape={tuple(ids.shape)}"
            )
        return log_probabilities(logits), *rest

    def follow(self, state: Any, parents: Tensor) -> Any:
        return take_rows(state, parents)


def log_probabilities(logits: Tensor) -> Tensor:
    """`log_softmax` in float32, but a row of impossible tokens stays one. NaN fills its row."""
    logits = ops.cast(logits, "float32")
    highest = max_along(logits, axis=-1, keepdims=True)
    shifted = logits - ops.where(is_possible(highest), highest, 0.0)
    total = ops.sum(ops.exp(shifted), axis=-1, keepdims=True)
    return shifted - ops.where(ops.equal(total, 0.0), -IMPOSSIBLE, ops.log(total))
