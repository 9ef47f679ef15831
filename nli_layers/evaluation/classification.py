"""How well labels were predicted."""

import collections
from collections.abc import Sequence
from typing import Any

import scipy.stats
import sklearn.metrics

from nli_layers.evaluation.table import Table, Tally

# Equal ranges of confidence, within which the calibration error compares it with accuracy.
BINS = 15


def classification_tally(
    gold: Sequence[str], predicted: Sequence[str], confidence: Sequence[float]
) -> Tally:
    """`confidence` is the probability that was given to each predicted label."""
    tally: Any = collections.Counter(zip(gold, predicted, strict=True))
    for truth, guess, chance in zip(gold, predicted, confidence, strict=True):
        tally[min(int(chance * BINS), BINS - 1)] += chance - (truth == guess)
    return tally


def classification_metrics(tally: Tally, labels: Sequence[str]) -> dict[str, Any]:
    """Accuracy with its 95% Wilson interval, figures by class, and `confusion[gold][predicted]`."""
    cells = [cell for cell in tally if isinstance(cell, tuple)]
    gold, predicted = zip(*cells, strict=True)
    counts = [tally[cell] for cell in cells]
    rows, correct = sum(counts), sum(tally[label, label] for label in labels)
    interval = scipy.stats.binomtest(correct, rows).proportion_ci(method="wilson")
    by_class = sklearn.metrics.precision_recall_fscore_support(
        gold, predicted, labels=labels, sample_weight=counts, zero_division=0
    )
    return {
        "rows": rows,
        "accuracy": correct / rows,
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "calibration_error": sum(abs(tally[number]) for number in range(BINS)) / rows,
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
    return Table(
        f"Accuracy {metrics['accuracy']:.2%} on {metrics['rows']:,} rows "
        f"(95% interval {low:.2%} to {high:.2%}); "
        f"calibration error {metrics['calibration_error']:.1%}",
        ["gold", "precision", "recall", "F1", *(f"as\n{label}" for label in metrics["labels"])],
        rows,
    )
