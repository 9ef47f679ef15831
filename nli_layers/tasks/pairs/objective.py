"""Training a `PairClassifier`, and making it right as often as it says."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import numpy as np
import scipy.optimize
import scipy.special
import tensorflow as tf

from nli_layers.data.batches import Examples, Tensors
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, sides
from nli_layers.data.splits import Splits
from nli_layers.errors import InputError
from nli_layers.layers.masking import attention_entropy
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.metrics import PairScorer, Verdicts
from nli_layers.tasks.pairs.network import network_of
from nli_layers.training.cluster import Share
from nli_layers.training.weights import copy_weights

if TYPE_CHECKING:
    from nli_apps.settings.snli import PairTraining

# Past this share of unknown word pieces, the vocabulary is for another language.
MAX_UNKNOWN_SHARE = 0.2

# The deviation of a normal prior on the temperature's logarithm. On a few dev rows that are all
# right, the plain fit would run to zero.
PRIOR_DEVIATION = 0.5


class PairObjective:
    """Cross-entropy. The best dev accuracy is kept, with a temperature fitted on those rows.

    Args:
        model: The one to train: `task`'s own, or a copy.
        start: What to keep if no epoch beats it.
    """

    def __init__(
        self,
        task: PairClassifier,
        model: keras.Model,
        start: PairClassifier | None,
        splits: Splits,
        settings: "PairTraining",
    ) -> None:
        self.task, self.model, self.start = task, model, start
        self.dev_rows: Sequence[Row] = splits.dev
        self.examples = pair_examples(task, splits.train, settings)
        self._network = network_of(model)
        self._scorer = PairScorer(task.labels, splits.dev)
        self._temperature = 1.0

    def metrics(self, batch: Tensors, share: Share, step: tf.Tensor, done: tf.Tensor) -> Tensors:
        outputs = self._network({name: batch[name] for name in self.task.example}, training=True)
        targets, logits = batch["targets"], tf.cast(outputs["logits"], tf.float32)
        correct = tf.argmax(logits, axis=1) == tf.argmax(targets, axis=1)
        metrics = {
            "loss": share.mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits)),
            "accuracy": share.mean(tf.cast(correct, tf.float32)),
        }
        if "a_to_b" in outputs:
            both = attention_entropy(outputs["a_to_b"]) + attention_entropy(outputs["b_to_a"])
            metrics["attention_entropy"] = share.mean(both / 2)
        return metrics

    def dev_scores(self) -> dict[str, float]:
        copy_weights(self.model, self.task.model)
        verdicts = self._dev_verdicts(self.task)
        self._temperature = fit_temperature(verdicts.probabilities, verdicts.gold)
        return _scores(verdicts)

    def scores_of(self, task: PairClassifier) -> dict[str, float]:
        return _scores(self._dev_verdicts(task))

    def row_scores(self, rows: Sequence[Row], results: Sequence[Result]) -> list[float]:
        return (100.0 * self._scorer.verdicts(rows, results).correct).tolist()

    def after_step(self, step: int) -> None:
        """There is nothing to show."""

    def save(self, folder: Path) -> None:
        task = self.task
        settings = task.settings | {"temperature": self._temperature}
        PairClassifier(task.model, task.vocabularies, settings).save(folder)

    def _dev_verdicts(self, task: PairClassifier) -> Verdicts:
        return self._scorer.verdicts(self.dev_rows, task.predict(*sides(self.dev_rows)))


def _scores(verdicts: Verdicts) -> dict[str, float]:
    return {
        "accuracy": float(verdicts.correct.mean()),
        "loss": float(-np.log(np.maximum(verdicts.gold_probability, 1e-30)).mean()),
    }


def pair_examples(task: PairClassifier, rows: Sequence[Row], settings: "PairTraining") -> Examples:
    """`targets` are what to learn: the gold label, the teacher's probabilities, or their mix."""

    strings = tf.TensorSpec([None], tf.string)

    @tf.function(input_signature=[strings] * 3, autograph=False)
    def encode(premise: tf.Tensor, hypothesis: tf.Tensor, target: tf.Tensor) -> Tensors:
        ids = task.read(premise, hypothesis, settings.max_train_tokens).ids
        return dict(zip(task.example, ids, strict=True))

    gold = [task.labels.index(row.target) for row in rows]
    targets = np.eye(len(task.labels), dtype="float32")[gold]
    if taught := [number for number, row in enumerate(rows) if row.teacher]:
        share = np.array([[1.0 if rows[n].unlabelled else settings.teacher_weight] for n in taught])
        targets[taught] += share * (np.array([rows[n].teacher for n in taught]) - targets[taught])
    examples = Examples(encode, rows, ("premise", "hypothesis"), dense={"targets": targets})

    premises = examples.values["premise"]
    unknown = np.sum(premises == task.vocabulary.unknown_id) / max(premises.size - 2 * len(rows), 1)
    if task.settings["tokenizer"] != "words" and unknown > MAX_UNKNOWN_SHARE:
        raise InputError(
            f"{unknown:.0%} of the training text is unknown to the pretrained word pieces.\n"
            "Give `embeddings` an encoder for this language, or train with no flagfile and "
            "no `init_from`, to learn a vocabulary."
        )
    return examples


def fit_temperature(probabilities: np.ndarray, gold: np.ndarray) -> float:
    """The divisor of the logits that makes the labels `gold` likeliest (Guo and others 2017)."""
    logits = np.log(np.maximum(probabilities, 1e-30))

    def cost(log_temperature: float) -> float:
        scaled = scipy.special.log_softmax(logits / np.exp(log_temperature), axis=1)
        prior = (log_temperature / PRIOR_DEVIATION) ** 2 / 2
        return prior - scaled[np.arange(len(gold)), gold].sum()

    return round(float(np.exp(scipy.optimize.minimize_scalar(cost, bounds=(-3, 3)).x)), 4)
