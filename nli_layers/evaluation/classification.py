"""How well labels were predicted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.stats
import sklearn.metrics

from nli_layers.evaluation.calibration import calibration_error
from nli_layers.evaluation.table import Table


def classification_metrics(
    gold: Sequence[str],
    predicted: Sequence[str],
    labels: Sequence[str],
    confidence: Sequence[float],
) -> dict[str, Any]:
    """Accuracy with its 95% Wilson interval, figures by class, and `confusion[gold][predicted]`.

    `confidence` is the probability that was given to each predicted label.
    """
    right = [truth == guess for truth, guess in zip(gold, predicted, strict=True)]
    correct = sum(right)
    interval = scipy.stats.binomtest(correct, len(gold)).proportion_ci(method="wilson")
    by_class = sklearn.metrics.precision_recall_fscore_support(
        gold, predicted, labels=labels, zero_division=0
    )
    return {
        "rows": len(gold),
        "accuracy": correct / len(gold),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "calibration_error": calibration_error(np.array(confidence), np.array(right)),
        "labels": list(labels),
        "classes": {
            label: {"precision": float(p), "recall": float(r), "f1": float(f1), "rows": int(rows)}
            for label, p, r, f1, rows in zip(labels, *by_class, strict=True)
        },
        "confusion": sklearn.metrics.confusion_matrix(gold, predicted, labels=labels).tolist(),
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
