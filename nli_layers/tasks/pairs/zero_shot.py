"""Labelling texts without training: each label becomes a hypothesis (Yin and others 2019).

The probabilities are normalised as in transformers' zero-shot pipeline. Whether a label fits goes
by the model's own probability of entailment, since the pipeline's leaves neutral out.
"""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Self

import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.columns import cell_text
from nli_layers.data.objects import column_values
from nli_layers.data.results import Result
from nli_layers.devices.precision import without_tf32
from nli_layers.errors import InputError
from nli_layers.serving.batching import run_in_batches
from nli_layers.serving.export import Signature
from nli_layers.tasks.pairs.labels import (
    CONTRADICTION,
    ENTAILMENT,
    NEUTRAL,
    NOT_ENTAILMENT,
    nli_meaning,
)
from nli_layers.tasks.pairs.reading import TEXT_COLUMNS

DEFAULT_TEMPLATE = "This text is about {}."
# Where each label is judged on its own, it fits if its entailment is at least this.
DEFAULT_THRESHOLD = 0.5
# As many texts are taken at a time as make this many pairs.
BATCH_PAIRS = 256
INPUTS = (
    tf.TensorSpec([None], tf.string, name="text"),
    tf.TensorSpec([None, None], tf.string, name="hypotheses"),
)


class Judged(NamedTuple):
    """What a model finds for each of some pairs. `error` is `""` if it could judge the pair."""

    logits: tf.Tensor
    error: tf.Tensor
    truncated: tf.Tensor
    premise: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Question:
    """What `classify` asks of each text. Its arguments are explained there."""

    labels: list[Any]
    hypotheses: list[str]
    multi_label: bool
    threshold: float

    @classmethod
    def of(
        cls, labels: Collection[Any], template: str, multi_label: bool, threshold: float | None
    ) -> Self:
        given = [] if isinstance(labels, str) else column_values(labels)
        names = [cell_text("label", label, TEXT_COLUMNS) for label in given]
        if not names or len(set(names) - {""}) < len(names):
            raise InputError(f"`labels` takes a list of different names. Received: {labels!r}")
        if "{}" not in template:
            raise InputError(f"`template` needs {{}} where a label goes. Received: {template!r}")
        if threshold is None:
            threshold = DEFAULT_THRESHOLD if multi_label or len(names) == 1 else 0.0
        if not 0 <= threshold <= 1:
            raise InputError(f"`threshold` is from 0 to 1. Received: {threshold!r}")
        template = cell_text("template", template, TEXT_COLUMNS)
        return cls(given, [template.replace("{}", x) for x in names], multi_label, threshold)

    def answer(self, scores: Result) -> Result:
        """From one text's scores to its labels."""
        result, entailment = dict(scores), scores["entailment"]
        separate = result.pop("multi_label_probabilities")
        if self.multi_label or len(self.labels) == 1:
            result["probabilities"] = separate
        error = (
            result.pop("error")
            .replace("the premise", "the text")
            .replace("the hypothesis", "a label")
        )
        ranked = sorted(range(len(self.labels)), key=lambda n: -result["probabilities"][n])
        fitting = [self.labels[n] for n in ranked if entailment[n] >= self.threshold and not error]
        chosen = {"label": fitting[0] if fitting else ""}
        if self.multi_label:
            chosen["labels"] = fitting
        return chosen | result | ({"error": error} if error else {})


class ZeroShot:
    """Labels texts with a pair model.

    Args:
        judge: It takes some texts, and the numbers of those that are the pairs' premises, followed
            by those of their hypotheses. So each text is tokenised once.
        model_labels: Those of the logits.
    """

    def __init__(
        self, judge: Callable[[tf.Tensor, tf.Tensor], Judged], model_labels: Sequence[str]
    ) -> None:
        self._judge, self._model_labels = judge, model_labels
        meanings = list(map(nli_meaning, model_labels))
        opposites = [x for x in (CONTRADICTION, NOT_ENTAILMENT, NEUTRAL) if x in meanings]
        # Where the logits have entailment and its opposite, if they have both.
        self._columns = []
        if ENTAILMENT in meanings and opposites:
            self._columns = [meanings.index(ENTAILMENT), meanings.index(opposites[0])]
        self._traced_scores = tf.function(self.scores, input_signature=INPUTS, autograph=False)

    def signatures(self) -> dict[str, Signature]:
        return {"classify": Signature(self.scores, INPUTS)} if self._columns else {}

    def classify(
        self, texts: Collection[Any], question: Question, on_batch: Callable[[int], None] | None
    ) -> list[Result]:
        if not self._columns:
            raise InputError(
                "classify needs a model with the label entailment and its opposite, not "
                f"{', '.join(self._model_labels)}."
            )

        def scores(text: tf.Tensor) -> Tensors:
            return self._traced_scores(text, tf.tile([question.hypotheses], [len(text), 1]))

        rows = [(cell_text("text", text, TEXT_COLUMNS),) for text in column_values(texts)]
        batch_size = max(BATCH_PAIRS // len(question.labels), 1)
        with without_tf32():
            return list(map(question.answer, run_in_batches(scores, rows, batch_size, on_batch)))

    def scores(self, text: tf.Tensor, hypotheses: tf.Tensor) -> Tensors:
        """For `[batch]` texts and `[batch, labels]` hypotheses.

        `probabilities` compares a text's labels. The other two judge each on its own, with neutral
        left out and with it. One pair that cannot be judged leaves its whole row unanswered.
        """
        fits = tf.size(text) == tf.shape(hypotheses)[0]
        with tf.control_dependencies(
            [tf.Assert(fits, ["`hypotheses` needs one row for each text."])]
        ):
            shape = tf.identity(tf.shape(hypotheses))
        pairs = tf.range(tf.size(hypotheses))
        texts = tf.concat([text, tf.reshape(hypotheses, [-1])], axis=0)
        judged = self._judge(texts, tf.concat([pairs // shape[1], shape[0] + pairs], axis=0))

        entails, opposite = (tf.reshape(judged.logits[:, n], shape) for n in self._columns)
        entailment = tf.reshape(tf.nn.softmax(judged.logits)[:, self._columns[0]], shape)
        errors, truncated, premises = (
            tf.reshape(each, shape) for each in (judged.error, judged.truncated, judged.premise)
        )
        error = tf.gather(errors, tf.argmax(tf.cast(errors != "", tf.int32), axis=1), batch_dims=1)
        answered = error == ""
        return {
            "probabilities": tf.nn.softmax(tf.where(answered[:, None], entails, 0.0)),
            "multi_label_probabilities": tf.where(
                answered[:, None], tf.sigmoid(entails - opposite), 0.0
            ),
            "entailment": tf.where(answered[:, None], entailment, 0.0),
            "truncated": tf.reduce_any(truncated, axis=1),
            "evidence": tf.where(answered, premises[:, 0], ""),
            "error": error,
        }
