"""How well labels were predicted."""

from collections.abc import Sequence
from typing import Any

import rich.box
import rich.table
import rich.text
import scipy.stats
import sklearn.metrics

from nli_layers.terminal import printable


def classification_metrics(
    gold: Sequence[str], predicted: Sequence[str], labels: Sequence[str]
) -> dict[str, Any]:
    """Accuracy with its 95% Wilson interval, figures by class, and `confusion[gold][predicted]`."""
    correct = sum(truth == guess for truth, guess in zip(gold, predicted, strict=True))
    interval = scipy.stats.binomtest(correct, len(gold)).proportion_ci(method="wilson")
    by_class = sklearn.metrics.precision_recall_fscore_support(
        gold, predicted, labels=labels, zero_division=0
    )
    return {
        "rows": len(gold),
        "accuracy": correct / len(gold),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "labels": list(labels),
        "classes": {
            label: {"precision": float(p), "recall": float(r), "f1": float(f1), "rows": int(rows)}
            for label, p, r, f1, rows in zip(labels, *by_class, strict=True)
        },
        "confusion": sklearn.metrics.confusion_matrix(gold, predicted, labels=labels).tolist(),
    }


def classification_table(metrics: dict[str, Any]) -> rich.table.Table:
    low, high = metrics["accuracy_interval"]
    table = rich.table.Table(
        title=f"Accuracy {metrics['accuracy']:.2%} on {metrics['rows']:,} rows "
        f"(95% interval {low:.2%} to {high:.2%})",
        box=rich.box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
        min_width=70,
    )
    names = [printable(label) for label in metrics["labels"]]
    table.add_column("gold", overflow="fold")
    for heading in ("precision", "recall", "F1", *(f"as\n{name}" for name in names)):
        table.add_column(rich.text.Text(heading), justify="right", overflow="fold")
    for name, figures, counts in zip(
        names, metrics["classes"].values(), metrics["confusion"], strict=True
    ):
        shares = (f"{figures[key]:.3f}" for key in ("precision", "recall", "f1"))
        table.add_row(rich.text.Text(name), *shares, *map(str, counts))
    return table
