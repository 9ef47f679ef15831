"""Tokenised rows, and batches of similar lengths."""

import concurrent.futures
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from nli_layers.data.rows import Row

Batch = dict[str, np.ndarray]
Tensors = dict[str, tf.Tensor]

CHUNK_ROWS = 4096


def chunks(texts: Sequence[str], size: int = CHUNK_ROWS) -> Iterator[tf.Tensor]:
    for start in range(0, len(texts), size):
        yield tf.constant(texts[start : start + size], tf.string)


def columns(rows: Sequence[Row], size: int = CHUNK_ROWS) -> Iterator[tuple[tf.Tensor, ...]]:
    """String tensors of the two texts and the target, `size` rows at a time."""
    texts = zip(*((*row.texts, row.target) for row in rows), strict=True)
    return zip(*(chunks(column, size) for column in texts), strict=True)


class Examples:
    """Named columns of id sequences, stored without padding.

    Args:
        encode: Maps string tensors of the two texts and the target to named, ragged ids.
        rows: What to encode.
        bucket_by: The two columns whose lengths decide what shares a batch.
        dense: Further columns, with a row for each of `rows`.
        looped: The columns that the model reads whole at each turn of a loop.
        chunk_rows: How many rows are encoded at once, which bounds the memory that takes.
    """

    def __init__(
        self,
        encode: Callable[..., dict[str, tf.RaggedTensor]],
        rows: Sequence[Row],
        bucket_by: tuple[str, str],
        dense: Mapping[str, np.ndarray] | None = None,
        looped: Sequence[str] = (),
        chunk_rows: int = CHUNK_ROWS,
    ) -> None:
        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = list(pool.map(lambda chunk: encode(*chunk), columns(rows, chunk_rows)))
        self.bucket_by, self.dense, self.looped = bucket_by, dense or {}, looped
        weights = np.array([row.weight for row in rows])
        # For each weight, its rows and how many of them an epoch takes.
        self._shares = [
            (np.flatnonzero(weights == weight), math.ceil(weight * count))
            for weight, count in zip(*np.unique(weights, return_counts=True), strict=True)
        ]
        self.values, self.lengths, self.starts = {}, {}, {}
        for name in parts[0]:
            self.values[name] = np.concatenate([part[name].values for part in parts])
            self.lengths[name] = np.concatenate([part[name].row_lengths() for part in parts])
            self.starts[name] = np.cumsum(self.lengths[name]) - self.lengths[name]

    def __len__(self) -> int:
        """The rows in an epoch."""
        return sum(taken for _, taken in self._shares)

    def batch(self, rows: np.ndarray) -> Batch:
        """These rows, each column padded with zeros to its longest."""
        batch = {name: values[rows] for name, values in self.dense.items()}
        for name, values in self.values.items():
            lengths = self.lengths[name][rows, None]
            offsets = np.arange(lengths.max())
            taken = values.take(self.starts[name][rows, None] + offsets, mode="clip")
            batch[name] = np.where(offsets < lengths, taken, 0)
        return batch

    def bucketed(
        self, batch_size: int, random: np.random.Generator, epoch: int = 0, pool_batches: int = 100
    ) -> list[np.ndarray]:
        """One epoch, in `ceil(len(self) / batch_size)` batches of row numbers.

        Rows are sorted only within a pool of `pool_batches`, so each epoch has other batches.
        """
        first, second = (self.lengths[name] for name in self.bucket_by)
        batches = []
        for pool in _slices(random.permutation(self._rows_of(epoch)), batch_size * pool_batches):
            # Strips of similar first lengths, each sorted by the second, keep both paddings small.
            strip_size = batch_size * math.ceil(math.sqrt(len(pool) / batch_size))
            for strip in _slices(pool[np.argsort(first[pool], kind="stable")], strip_size):
                batches += _slices(strip[np.argsort(second[strip], kind="stable")], batch_size)
        return [batches[index] for index in random.permutation(len(batches))]

    def _rows_of(self, epoch: int) -> np.ndarray:
        """Rows of one weight take turns, so that none is shown twice before all are shown once."""
        parts = []
        for rows, taken in self._shares:
            turns = np.random.default_rng(0).permutation(rows)
            parts.append(turns[np.arange(epoch * taken, (epoch + 1) * taken) % len(turns)])
        return np.sort(np.concatenate(parts))


def _slices(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
