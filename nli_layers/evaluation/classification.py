"""How well labels were predicted."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.stats
import sklearn.metrics

from nli_layers.data.labels import ENTAILMENT, NOT_ENTAILMENT, match_label
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.evaluation.table import Table, Tally

# Equal ranges of confidence, within which the calibration error compares it with accuracy.
BINS = 15


class Verdicts(NamedTuple):
    """A classifier's results, as they are scored.

    For a two-way row, the probabilities are entailment's, the sum of the others, and zero.
    """

    probabilities: np.ndarray  # [rows, labels]
    gold: np.ndarray  # Each row's column.
    predicted: list[str]  # `""` for a row that was not answered.
    correct: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row], results: Sequence[Result], labels: Sequence[str]) -> Self:
        probabilities = np.array([result["probabilities"] for result in results])
        two_way = [match_label(ENTAILMENT, labels) or "", NOT_ENTAILMENT]
        gold, predicted = [], []
        for row, result, own in zip(rows, results, probabilities, strict=True):
            if row.two_way:
                entailment = own[labels.index(two_way[0])]
                own[:] = entailment, 1 - entailment, 0
            names = two_way if row.two_way else labels
            gold.append(names.index(row.target))
            predicted.append(result["label"] and names[own.argmax()])
        correct = [row.target == label for row, label in zip(rows, predicted, strict=True)]
        return cls(probabilities, np.array(gold), predicted, np.array(correct))

    @property
    def gold_probability(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.gold)), self.gold]


def classification_tally(
    gold: Sequence[str], predicted: Sequence[str], confidence: Sequence[float]
) -> Tally:
    """`confidence` is the probability that was given to each predicted label."""
    tally: Any = collections.Counter(zip(gold, predicted, strict=True))
    for truth, guess, probability in zip(gold, predicted, confidence, strict=True):
        if guess:
            tally[min(int(probability * BINS), BINS - 1)] += probability - (truth == guess)
    return tally


def classification_metrics(tally: Tally, labels: Sequence[str]) -> dict[str, Any]:
    """Accuracy with its 95% Wilson interval, figures by class, and `confusion[gold][predicted]`.

    A row that was not answered counts as wrong.
    """
    cells = [cell for cell in tally if isinstance(cell, tuple)]
    seen = {label for cell in cells for label in cell}
    if NOT_ENTAILMENT in seen - set(labels):
        entailment = match_label(ENTAILMENT, labels)
        labels = [*(x for x in labels if x in seen or x == entailment), NOT_ENTAILMENT]
    gold, predicted = zip(*cells, strict=True)
    counts = [tally[cell] for cell in cells]
    rows, correct = sum(counts), sum(tally[label, label] for label in labels)
    interval = scipy.stats.binomtest(correct, rows).proportion_ci(method="wilson")
    by_class = sklearn.metrics.precision_recall_fscore_support(
        gold, predicted, labels=labels, sample_weight=counts, zero_division=0
    )
    unanswered = sum(tally[label, ""] for label in labels)
    return {
        "rows": rows,
        "unanswered": unanswered,
        "accuracy": correct / rows,
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "calibration_error": sum(abs(tally[number]) for number in range(BINS))
        / max(rows - unanswered, 1),
        "commonest_label_accuracy": float(max(by_class[3])) / rows,
        "labels": list(labels),
        "classes": {
            label: {"precision": float(p), "recall": float(r), "f1": float(f1), "rows": int(n)}
            for label, p, r, f1, n in zip(labels, *by_class, strict=True)
        },
        "confusion": [[tally[truth, guess] for guess in labels] for truth in labels],
    }


def classification_table(metrics: dict[str, Any]) -> Table:
    low, high = metrics["accuracy_interval"]
    rows = [
        [
            label,
            *(f"{figures[key]:.3f}" for key in ("precision", "recall", "f1")),
            *map(str, counts),
        ]
        for (label, figures), counts in zip(
            metrics["classes"].items(), metrics["confusion"], strict=True
        )
    ]
    notes = []
    if metrics["unanswered"]:
        notes.append(
            f"{metrics['unanswered']:,} rows got no answer, and count as wrong. "
            "`predict` gives the cause for each."
        )
    if metrics["accuracy"] <= (baseline := metrics["commonest_label_accuracy"]) < 1:
        notes.append(f"That is no better than always giving the commonest label: {baseline:.2%}.")
    return Table(
        f"Accuracy {metrics['accuracy']:.2%} on {metrics['rows']:,} rows "
        f"(95% interval {low:.2%} to {high:.2%}); "
        f"calibration error {metrics['calibration_error']:.1%}",
        ["gold", "precision", "recall", "F1", *(f"as\n{label}" for label in metrics["labels"])],
        rows,
        "\n".join(notes),
    )
