"""Training a `PairClassifier`."""

import math
import statistics
from collections.abc import Sequence

import keras
import tensorflow as tf

from nli_layers.data.batches import Examples
from nli_layers.data.rows import Row
from nli_layers.layers.masking import attention_entropy
from nli_layers.tasks.objective import TaskObjective, predict_rows
from nli_layers.tasks.pair_classifier import PairClassifier, with_attention
from nli_layers.tasks.task import Tensors


def pair_examples(task: PairClassifier, rows: Sequence[Row], max_tokens: int) -> Examples:
    def encode(*columns: tf.Tensor) -> dict[str, tf.RaggedTensor]:
        a, b = (task.vocabulary.ids(task.tokenize(text, max_tokens)[0]) for text in columns[:2])
        label = tf.argmax(columns[2][:, None] == task.labels, axis=1, output_type=tf.int32)
        return {"premise": a, "hypothesis": b, "label": tf.RaggedTensor.from_tensor(label[:, None])}

    return Examples(encode, rows, bucket_by=("premise", "hypothesis"))


class PairObjective(TaskObjective[PairClassifier]):
    """Cross-entropy; the best dev accuracy is kept."""

    def __init__(self, task: PairClassifier, model: keras.Model, dev_rows: Sequence[Row]) -> None:
        super().__init__(task, model, dev_rows)
        self._network = with_attention(model)

    def figures(self, batch: Tensors, step: tf.Tensor, done: tf.Tensor) -> Tensors:
        outputs = self._network({name: batch[name] for name in self.task.example}, training=True)
        labels, logits = batch["label"][:, 0], outputs["logits"]
        correct = tf.argmax(logits, axis=1, output_type=tf.int32) == labels
        figures = {
            "loss": tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)),
            "accuracy": tf.reduce_mean(tf.cast(correct, tf.float32)),
        }
        if "a_to_b" in outputs:
            both = attention_entropy(outputs["a_to_b"]) + attention_entropy(outputs["b_to_a"])
            figures["attention_entropy"] = both / 2
        return figures

    def dev_scores(self) -> dict[str, float]:
        results = list(
            zip(self.dev_rows, predict_rows(self.current_task(), self.dev_rows), strict=True)
        )
        chances = [r["probabilities"][self.task.labels.index(row.target)] for row, r in results]
        return {
            "accuracy": statistics.fmean(row.target == result["label"] for row, result in results),
            "loss": statistics.fmean(-math.log(max(chance, 1e-30)) for chance in chances),
        }
