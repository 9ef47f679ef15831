"""From lists of texts to results, batch by batch, through a function of string tensors."""

import datetime
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.results import Result

log = logging.getLogger(__name__)

SECONDS_PER_LINE = 10


def run_in_batches(
    function: Callable[..., Tensors],
    pairs: Sequence[tuple[str, ...]],
    batch_size: int,
    on_batch: Callable[[int], None] | None = None,
) -> list[Result]:
    """One result for each pair, in order. Pairs of similar lengths share a batch."""
    order = sorted(range(len(pairs)), key=lambda row: sum(map(len, pairs[row])))
    results: list[Result] = [{} for _ in pairs]
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        columns = zip(*(pairs[row] for row in rows), strict=True)
        outputs = function(*(tf.constant(texts, tf.string) for texts in columns))
        for key, values in outputs.items():
            for row, value in zip(rows, values.numpy(), strict=True):
                results[row][key] = _plain(value)
        if on_batch:
            on_batch(len(rows))
    return results


def _plain(value: Any) -> Any:
    """As JSON takes it; a float32 by its shortest decimal form."""
    if isinstance(value, np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return float(str(value)) if isinstance(value, np.floating) else value.item()


class RowProgress:
    """How far a long prediction has come. It logs a line now and then, and none for a short job."""

    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._started = self._last_line = time.monotonic()

    def add(self, rows: int) -> None:
        self._done, now = self._done + rows, time.monotonic()
        if now - self._last_line >= SECONDS_PER_LINE and self._done < self._total:
            self._last_line = now
            left = (now - self._started) * (self._total - self._done) / self._done
            done, total = f"{self._done:,}", f"{self._total:,}"
            log.info(
                "%s of %s rows, about %s left", done, total, datetime.timedelta(0, round(left))
            )
