"""Which labels a model that never saw them disbelieves."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from nli_layers.data.results import Result
from nli_layers.data.rows import Row, sides
from nli_layers.data.splits import fold_numbers
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.labels import match_label

log = logging.getLogger(__name__)


def cross_validated(
    rows: Sequence[Row],
    train: Callable[[list[Row], Path], PairClassifier],
    folder: Path,
    folds: int,
    seed: int,
    suspect_below: float,
) -> list[Result]:
    """Each row, judged by a model that was trained, chosen and calibrated on the other folds."""
    fold_of, judged = fold_numbers(rows, folds, seed), {}
    for fold in range(folds):
        log.info("Fold %d of %d.", fold + 1, folds)
        others = [row for row, own in zip(rows, fold_of, strict=True) if own != fold]
        task = train(others, folder / f"fold_{fold + 1}")
        numbers = [number for number, own in enumerate(fold_of) if own == fold]
        results = task.predict(*sides([rows[number] for number in numbers]))
        for number, result in zip(numbers, results, strict=True):
            row = rows[number]
            gold = match_label(row.target, task.labels) or row.target
            probability = result["probabilities"][task.labels.index(gold)]
            judged[number] = as_record(row) | {
                "predicted": result["label"],
                "label_probability": probability,
                "place": row.location,
                "suspect": probability < suspect_below and result["label"] not in ("", gold),
            }
    return [judged[number] for number in range(len(rows))]


def as_record(row: Row) -> Result:
    """In the form that `train` reads."""
    texts = {"premise": row.texts[0], "hypothesis": row.texts[1], "label": row.target}
    return texts if row.id is None else {"id": row.id} | texts
