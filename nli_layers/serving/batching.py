"""From lists of texts to results, through a function of string tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.results import Result


def run_in_batches(
    function: Callable[..., Tensors],
    pairs: Sequence[tuple[str, str]],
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
