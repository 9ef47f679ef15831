"""Training a `PairClassifier`."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Examples
from nli_layers.data.rows import Row
from nli_layers.evaluation.calibration import fit_temperature
from nli_layers.evaluation.classification import Verdicts
from nli_layers.layers.masking import attention_entropy
from nli_layers.tasks.objective import TaskObjective, predict_rows
from nli_layers.tasks.pair_classifier import PairClassifier, with_attention
from nli_layers.tasks.task import Tensors
from nli_layers.training.cluster import Share


def pair_examples(
    task: PairClassifier, rows: Sequence[Row], max_tokens: int, teacher_weight: float
) -> Examples:
    """`chances` are what to learn: the gold label, the teacher's probabilities, or their mix."""

    def ids(texts: tf.Tensor) -> tf.RaggedTensor:
        different, which = tf.unique(texts)  # A premise often has several hypotheses.
        return tf.gather(task.vocabulary.ids(task.tokenize(different, max_tokens)[0]), which)

    def encode(premise: tf.Tensor, hypothesis: tf.Tensor, _: tf.Tensor) -> Tensors:
        return {"premise": ids(premise), "hypothesis": ids(hypothesis)}

    chances = np.eye(len(task.labels), dtype="float32")[_label_numbers(task, rows)]
    if taught := [number for number, row in enumerate(rows) if row.teacher]:
        share = np.array([[1.0 if rows[n].unlabelled else teacher_weight] for n in taught])
        chances[taught] += share * (np.array([rows[n].teacher for n in taught]) - chances[taught])
    return Examples(encode, rows, ("premise", "hypothesis"), dense={"chances": chances})


def _label_numbers(task: PairClassifier, rows: Sequence[Row]) -> np.ndarray:
    return np.array([task.labels.index(row.target) for row in rows])


class PairObjective(TaskObjective[PairClassifier]):
    """Cross-entropy. The best dev accuracy is kept, with a temperature fitted on those rows."""

    def __init__(self, task: PairClassifier, model: keras.Model, dev_rows: Sequence[Row]) -> None:
        super().__init__(task, model, dev_rows)
        self._network = with_attention(model)
        self._temperature = 1.0

    def figures(self, batch: Tensors, share: Share, step: tf.Tensor, done: tf.Tensor) -> Tensors:
        outputs = self._network({name: batch[name] for name in self.task.example}, training=True)
        chances, logits = batch["chances"], outputs["logits"]
        correct = tf.argmax(logits, axis=1) == tf.argmax(chances, axis=1)
        figures = {
            "loss": share.mean(tf.nn.softmax_cross_entropy_with_logits(chances, logits)),
            "accuracy": share.mean(tf.cast(correct, tf.float32)),
        }
        if "a_to_b" in outputs:
            both = attention_entropy(outputs["a_to_b"]) + attention_entropy(outputs["b_to_a"])
            figures["attention_entropy"] = share.mean(both / 2)
        return figures

    def scores_of(self, task: PairClassifier) -> dict[str, float]:
        results = predict_rows(task, self.dev_rows)
        verdicts = Verdicts.of(self.dev_rows, results, task.labels)
        self._temperature = fit_temperature(verdicts.probabilities, verdicts.gold)
        return {
            "accuracy": float(verdicts.correct.mean()),
            "loss": float(-np.log(np.maximum(verdicts.gold_probability, 1e-30)).mean()),
        }

    def save(self, folder: Path) -> None:
        task = self.current_task()
        settings = task.settings | {"temperature": self._temperature}
        PairClassifier(task.model, task.vocabularies, settings).save(folder)
