"""How well labels were predicted."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.evaluation.table import Table
from nli_layers.tasks.pairs.labels import NOT_ENTAILMENT, two_way_labels
from nli_layers.tasks.task import Metrics

# Equal ranges of confidence, within which the calibration error compares it with accuracy.
BINS = 15
UNANSWERED = -1


class Verdicts(NamedTuple):
    """A classifier's results, with each label as its number."""

    probabilities: np.ndarray  # [rows, labels]
    gold: np.ndarray
    predicted: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        return self.gold == self.predicted

    @property
    def gold_probability(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.gold)), self.gold]


class PairScorer:
    """Scores a model with `labels`: as it is or, if `rows` are two-way, in their two classes.

    A row that was not answered counts as wrong.
    """

    def __init__(self, labels: Sequence[str], rows: Iterable[Row]) -> None:
        self.labels, self._entailment_column = list(labels), None
        if NOT_ENTAILMENT not in labels and any(row.target == NOT_ENTAILMENT for row in rows):
            self.labels = two_way_labels(labels)
            self._entailment_column = labels.index(self.labels[0])
        # [gold, predicted], with a last column for no answer.
        self._confusion = np.zeros((len(self.labels), len(self.labels) + 1), int)
        self._overconfidence = np.zeros(BINS)

    def verdicts(self, rows: Sequence[Row], results: Sequence[Result]) -> Verdicts:
        probabilities = np.array([result["probabilities"] for result in results])
        if self._entailment_column is not None:
            entailment = probabilities[:, self._entailment_column]
            probabilities = np.stack([entailment, 1 - entailment], axis=1)
        answered = [bool(result["label"]) for result in results]
        gold = np.array([self.labels.index(row.target) for row in rows])
        return Verdicts(
            probabilities, gold, np.where(answered, probabilities.argmax(1), UNANSWERED)
        )

    def add(self, rows: Sequence[Row], results: Sequence[Result]) -> list[float]:
        verdicts = self.verdicts(rows, results)
        np.add.at(self._confusion, (verdicts.gold, verdicts.predicted), 1)
        confidence = verdicts.probabilities.max(axis=1)
        excess = np.where(verdicts.predicted == UNANSWERED, 0, confidence - verdicts.correct)
        np.add.at(self._overconfidence, np.minimum(confidence * BINS, BINS - 1).astype(int), excess)
        return (confidence - verdicts.gold_probability).tolist()

    def metrics(self) -> Metrics:
        """Accuracy with its 95% Wilson interval, metrics by class, and the confusion matrix."""
        confusion, answered = self._confusion, self._confusion[:, :-1]
        rows, correct = int(confusion.sum()), int(np.trace(confusion))
        interval = scipy.stats.binomtest(correct, rows).proportion_ci(method="wilson")
        hits, gold, predicted = np.diag(confusion), confusion.sum(axis=1), answered.sum(axis=0)
        precision, recall = hits / np.maximum(predicted, 1), hits / np.maximum(gold, 1)
        by_class = precision, recall, 2 * hits / np.maximum(gold + predicted, 1), gold
        return {
            "rows": rows,
            "unanswered": rows - int(answered.sum()),
            "accuracy": correct / rows,
            "accuracy_interval": [float(interval.low), float(interval.high)],
            "calibration_error": float(np.abs(self._overconfidence).sum() / max(answered.sum(), 1)),
            "commonest_label_accuracy": int(gold.max()) / rows,
            "labels": self.labels,
            "classes": {
                label: {"precision": float(p), "recall": float(r), "f1": float(f1), "rows": int(n)}
                for label, p, r, f1, n in zip(self.labels, *by_class, strict=True)
            },
            "confusion": answered.tolist(),
        }

    def table(self, metrics: Metrics) -> Table:
        low, high = metrics["accuracy_interval"]
        classes = zip(metrics["classes"].items(), metrics["confusion"], strict=True)
        rows = [
            [
                label,
                *(f"{own[key]:.3f}" for key in ("precision", "recall", "f1")),
                *map(str, counts),
            ]
            for (label, own), counts in classes
        ]
        notes = []
        if metrics["unanswered"]:
            notes.append(
                f"{metrics['unanswered']:,} rows got no answer, and count as wrong. "
                "`predict` gives the cause for each."
            )
        if metrics["accuracy"] <= (baseline := metrics["commonest_label_accuracy"]) < 1:
            notes.append(
                f"That is no better than always giving the commonest label: {baseline:.2%}."
            )
        return Table(
            f"Accuracy {metrics['accuracy']:.2%} on {metrics['rows']:,} rows "
            f"(95% interval {low:.2%} to {high:.2%}); "
            f"calibration error {metrics['calibration_error']:.1%}",
            ["gold", "precision", "recall", "F1", *(f"as\n{label}" for label in self.labels)],
            rows,
            "\n".join(notes),
        )
