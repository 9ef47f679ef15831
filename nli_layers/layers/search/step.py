"""What a search is given: a model that takes one step at a time, its state, and any prompts."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from keras import ops, tree

from nli_layers.layers.indexing import choose, left_aligned, repeat_rows, sizes_differ, take_rows
from nli_layers.layers.masking import (
    IMPOSSIBLE,
    Tensor,
    is_possible,
    max_along,
)
from nli_layers.layers.search.constraints import NO_TOKEN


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


class Prompts(NamedTuple):
    ids: Tensor  # [batch, length], with `NO_TOKEN` around each prompt
    # The column after the token that is fed first.
    position: Tensor
    # `[batch]`: the column of each row's first new token.
    ends: Tensor


def lay_out(prefix: Tensor, mask: Tensor | None, read: Any) -> Prompts:
    """If the state has `read` equally many tokens of each prompt, their starts are aligned.

    Otherwise it has read all but the last of each, and their ends are aligned.
    """
    if len(prefix.shape) != 2:
        raise ValueError(
            f"`prefix` must have shape [batch, length]. Received: shape={tuple(prefix.shape)}"
        )
    ids, lengths = left_aligned(prefix, mask, NO_TOKEN)
    if read is not None:
        position = ops.cast(ops.convert_to_tensor(read + 1), "int32")
        ids = ops.pad(ids, ((0, 0), (0, 1)), constant_values=NO_TOKEN)
        return Prompts(ids, position, ops.maximum(lengths, position))
    width = ops.shape(ids)[1]
    columns = ops.arange(width, dtype="int32") + lengths[:, None]
    padded = ops.concatenate([ops.full_like(ids, NO_TOKEN), ids], axis=1)
    position = ops.cast(ops.array(0, "int32") + width, "int32")
    ids = choose(padded, columns)
    return Prompts(ids, position, ops.zeros_like(lengths) + position)


def check_batch(state: Any, constants: Any, prefix: Tensor | None) -> Any:
    """The size of the first axis, which all the tensors must share."""
    tensors = [x for x in tree.flatten((state, constants, prefix)) if x is not None]
    if not tensors:
        raise ValueError("`state` or `constants` must hold a tensor, to tell the batch size.")
    shapes = [tuple(x.shape) if ops.is_tensor(x) else () for x in tensors]
    if not all(shapes) or any(sizes_differ(shape[0], shapes[0][0]) for shape in shapes):
        raise ValueError(
            "Each part of `state`, `constants` and `prefix` must be a tensor with the batch as its "
            f"first axis: repeat a scalar for each row. Received: shapes {shapes}"
        )
    return ops.shape(tensors[0])[0]
