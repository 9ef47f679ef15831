"""A Hugging Face model's weights, read one tensor at a time, so that few are in memory twice."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
import tensorflow as tf

from nli_layers.errors import InputError, reading_stored
from nli_layers.hub.files import ModelFiles

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
ROWS_AT_ONCE, STRIP = 1024, 32
# A tensor can use an array's own memory only if that starts at a multiple of this.
ALIGNMENT = 64
# The initialiser of weights that are about to be filled. While they are built, this spelling means
# `UnwrittenZeros`. Keras's own defaults are spelled "zeros", and stay as they are.
ZEROS = "Zeros"


class Weights:
    """Those of one file, or of its shards. Making this downloads them.

    Args:
        prefix: What a model with a head puts before the names of its encoder's weights. Names are
            given without it, so that they also find those of a bare encoder.
    """

    def __init__(self, files: ModelFiles, prefix: str) -> None:
        self._source = files.source
        self._stored: dict[str, tuple[Path, str]] = {}
        for path in _paths(files):
            with reading_stored(path), safetensors.safe_open(path, "numpy") as file:
                for key in file.keys():  # noqa: SIM118 (it is no dictionary)
                    # Early checkpoints have other names for a normalisation's weights.
                    name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", key))
                    self._stored[name.removeprefix(f"{prefix}.")] = path, key

    def read(self, name: str) -> np.ndarray:
        """In the precision in which it is stored."""
        with self._opened([name]) as stored:
            return stored[:]

    def read_rows(self, names: Sequence[str], rows: Sequence[int]) -> np.ndarray:
        """These rows of a table, in float32. It may be half of a model, so it goes in parts."""
        wanted, order = np.array(rows), np.argsort(rows)
        with self._opened(names) as stored:
            table = aligned_zeros((len(rows), stored.get_shape()[1]))
            for part in np.array_split(order, len(rows) // ROWS_AT_ONCE + 1):
                first, last = wanted[part[[0, -1]]].tolist()
                table[part] = stored[first : last + 1][wanted[part] - first]
        return table

    @contextlib.contextmanager
    def _opened(self, names: Sequence[str]) -> Iterator[Any]:
        """The first of these tensors that is stored. Closing its file frees what was mapped."""
        if not (found := [name for name in names if name in self._stored]):
            raise InputError(f"{self._source} is damaged: its weights lack {names[0]}.")
        path, key = self._stored[found[0]]
        with reading_stored(path), safetensors.safe_open(path, "numpy") as file:
            yield file.get_slice(key)

    def fill(self, layer: keras.Layer, name: str, units: Any = slice(None)) -> None:
        """Sets a dense layer or a normalisation, with these of the stored `units`."""
        kernel, bias = (self.read(f"{name}.{part}")[units] for part in ("weight", "bias"))
        assign(layer.weights[0], kernel.T)
        assign(layer.weights[1], bias)

    def fill_each(self, layers: list[keras.Layer], name: str, parts: Mapping[str, str]) -> None:
        """Sets a stack's blocks. `parts` gives the stored name for each of their attributes."""
        for number, layer in enumerate(layers):
            for attribute, part in parts.items():
                self.fill(getattr(layer, attribute), f"{name}.{number}.{part}")


def assign(variable: keras.Variable, values: np.ndarray) -> None:
    widened = aligned_zeros(values.shape)
    # A transposed kernel is copied several times as fast in strips, which stay in the cache.
    for start in range(0, values.shape[-1], STRIP):
        widened[..., start : start + STRIP] = values[..., start : start + STRIP]
    variable.assign(without_copy(widened))


class UnwrittenZeros(keras.initializers.Initializer):
    """They take no memory until they are written, so that no weight is in memory twice."""

    def __call__(self, shape: tuple[int, ...], dtype: Any = None) -> tf.Tensor:
        return tf.cast(without_copy(aligned_zeros(shape)), dtype or tf.float32)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape)
    numbers = np.zeros(size + ALIGNMENT, "float32")
    start = -numbers.ctypes.data % ALIGNMENT // numbers.itemsize
    return numbers[start : start + size].reshape(shape)


def without_copy(aligned: np.ndarray) -> tf.Tensor:
    """A tensor in the array's memory. The usual conversion would copy it twice."""
    return tf.experimental.dlpack.from_dlpack(aligned.__dlpack__())


def _paths(files: ModelFiles) -> list[Path]:
    if files.has(SINGLE) or not files.has(INDEX):
        return [files.path(SINGLE)]
    with reading_stored(f"{files.source}/{INDEX}"):
        shards = sorted(set(files.json(INDEX)["weight_map"].values()))
        if outside := [name for name in shards if Path(name).name != name]:
            raise ValueError(f"the shard {outside[0]} is not in the model's folder")
    return [files.path(name) for name in shards]
