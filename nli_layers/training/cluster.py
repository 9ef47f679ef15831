"""The devices and machines that share each batch."""

import dataclasses
import json
import os
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from nli_layers.errors import InputError


def sum_over_replicas(values: Any) -> Any:
    if not tf.distribute.has_strategy():
        return values
    return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, values)


class Share(NamedTuple):
    """One replica's rows of a batch.

    Attributes:
        rows: Their positions in the batch.
        counts: One for each; but zero for the stand-in of a replica that has no row.
        batch_size: Of the whole batch.
    """

    rows: tf.Tensor
    counts: tf.Tensor
    batch_size: tf.Tensor

    @classmethod
    def of(cls, batch_size: tf.Tensor) -> Self:
        context = tf.distribute.get_replica_context()
        first, stride = context.replica_id_in_sync_group, context.num_replicas_in_sync
        rows = tf.range(first, tf.maximum(batch_size, stride), stride)
        return cls(rows % batch_size, tf.cast(rows < batch_size, tf.float32), batch_size)

    def mean(self, values: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
        """This replica's term of the whole batch's mean, which is zero if every weight is.

        `values` is one number, or `[rows]`; with `weights`, both are `[rows, positions]`.
        """
        weights = self.counts if weights is None else weights * self.counts[:, None]
        total = sum_over_replicas(tf.reduce_sum(weights))
        return tf.reduce_sum(values * weights) / tf.where(total > 0, total, 1.0)


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Only the chief checks the dev rows and writes."""

    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)
    workers: int = 1
    is_chief: bool = True

    @classmethod
    def find(cls) -> Self:
        """The machines of `TF_CONFIG`, or else this one's devices. Call it before any op runs."""
        try:
            jobs = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
            workers = len(jobs.get("chief", [])) + len(jobs.get("worker", []))
            if workers > 1:
                strategy = tf.distribute.MultiWorkerMirroredStrategy()
                return cls(strategy, workers, strategy.extended.should_checkpoint)
        except (AttributeError, ValueError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster: {error}") from error
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return cls(tf.distribute.MirroredStrategy(devices)) if len(devices) > 1 else cls()

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    def total(self, values: Any) -> np.ndarray:
        """The sum of each worker's `values`, in float64. It waits until all have called it."""
        values = np.asarray(values, "float64")
        if self.workers == 1:
            return values
        each = self.strategy.run(lambda: tf.identity(values))
        return self.strategy.reduce("SUM", each, axis=None).numpy() * self.workers / self.replicas

    def barrier(self) -> None:
        """Waits until every worker has called it."""
        self.total(0)

    def from_chief(self, values: Any) -> np.ndarray:
        return self.total(np.asarray(values, "float64") * self.is_chief)

    def text_from_chief(self, text: str) -> str:
        own = np.frombuffer(text.encode(), "uint8")
        size = int(self.from_chief(own.size))
        if self.workers == 1 or not size:  # A sum of empty tensors crashes the workers.
            return text
        codes = self.from_chief(own if self.is_chief else np.zeros(size))
        return codes.astype("uint8").tobytes().decode()
