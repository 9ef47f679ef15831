"""Room for weights that are about to be read from a file."""

import math
from typing import Any

import keras
import numpy as np

# The name by which a layer's `initializer` finds it.
UNFILLED = "nli_layers>Unfilled"
# A back end can use an array's own memory only if that starts at a multiple of this.
ALIGNMENT = 64


@keras.saving.register_keras_serializable(package="nli_layers")
class Unfilled(keras.initializers.Initializer):
    """Zeros that take no memory until they are written, so that no weight is in memory twice."""

    def __call__(self, shape: tuple[int, ...], dtype: Any = None) -> Any:
        return keras.ops.cast(without_copy(aligned_zeros(shape)), dtype or "float32")


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    numbers = np.zeros(size + ALIGNMENT, "float32")
    start = -numbers.ctypes.data % ALIGNMENT // numbers.itemsize
    return numbers[start : start + size].reshape(shape)


def without_copy(aligned: np.ndarray) -> Any:
    """A tensor in the array's memory. TensorFlow's usual conversion would copy it twice."""
    if keras.backend.backend() != "tensorflow":
        return keras.ops.convert_to_tensor(aligned)
    import tensorflow as tf

    return tf.experimental.dlpack.from_dlpack(aligned.__dlpack__())
