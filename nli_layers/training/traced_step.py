"""The training step as a graph: one for all batches or, on a GPU, one for each of a few shapes."""

from collections.abc import Callable, Collection

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Batch, Tensors

NARROWEST = 64


class TracedStep:
    """Calls `update(batch, step, done, rate)`.

    The gradient of a loop fetches every size that was unknown at tracing from the GPU, at every
    turn. So on a GPU, the columns that a loop reads whole are padded to a power of two.

    Args:
        looped: The names of those columns, which are equally wide.
        batch_size: An epoch's one shorter batch is not worth a graph of its own.
    """

    def __init__(
        self, update: Callable[..., Tensors], looped: Collection[str], batch_size: int
    ) -> None:
        self._update, self._batch_size = update, batch_size
        self._looped = looped if tf.config.list_physical_devices("GPU") else ()
        self._functions: dict[int | None, Callable[..., Tensors]] = {}

    def __call__(self, batch: Batch, step: int, done: float, rate: float) -> Tensors:
        if width := self._fixed_width(batch):
            batch = batch | {
                name: np.pad(batch[name], ((0, 0), (0, width - batch[name].shape[1])))
                for name in self._looped
            }
        return self.function_for(batch)(batch, step, done, rate)

    def function_for(self, batch: Batch) -> Callable[..., Tensors]:
        width = self._fixed_width(batch)
        if width not in self._functions:
            rows = self._batch_size if width else None
            specs = {
                name: tf.TensorSpec([rows, width if name in self._looped else None], column.dtype)
                for name, column in batch.items()
            }
            scalars = [tf.TensorSpec([], kind) for kind in (tf.int32, tf.float32, tf.float32)]
            self._functions[width] = tf.function(
                self._update, input_signature=[specs, *scalars], autograph=False
            )
        return self._functions[width]

    def _fixed_width(self, batch: Batch) -> int | None:
        if not self._looped:
            return None
        rows, width = batch[next(iter(self._looped))].shape
        return max(NARROWEST, 1 << (width - 1).bit_length()) if rows == self._batch_size else None
