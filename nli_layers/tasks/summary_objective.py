"""Training a `Summarizer`."""

import dataclasses
import logging
from collections.abc import Sequence

import keras
import tensorflow as tf

from nli_layers.data.batches import Examples
from nli_layers.data.rows import Row
from nli_layers.evaluation.summaries import overlap_scores
from nli_layers.layers.bahdanau_attention import coverage_loss
from nli_layers.layers.masking import attention_entropy
from nli_layers.tasks.objective import TaskObjective, predict_rows
from nli_layers.tasks.summarizer import Summarizer, encode, encoder_of
from nli_layers.tasks.task import Tensors
from nli_layers.text.chats import read_chat
from nli_layers.text.prose import collapse_spaces, split_prose
from nli_layers.text.vocabulary import between_markers
from nli_layers.training.cluster import Share

log = logging.getLogger(__name__)

SAMPLE_ROWS = 2


@dataclasses.dataclass(frozen=True)
class SummaryTraining:
    """The flags of these names explain each setting."""

    teacher_forcing: float
    final_teacher_forcing: float
    end_weight: float
    coverage_weight: float
    sample_every: int
    keep_best_by: str
    seed: int


def summary_examples(task: Summarizer, rows: Sequence[Row], max_tokens: int) -> Examples:
    """A summary of more than `max_tokens` is cut, and then has no end token to learn from."""

    def to_ids(question: tf.Tensor, answer: tf.Tensor, summary: tf.Tensor) -> Tensors:
        source = read_chat(question, answer, task.format)
        tokens = split_prose(collapse_spaces(summary))
        marked = between_markers(tokens)
        limit = tf.where(tokens.row_lengths() > max_tokens, max_tokens + 1, max_tokens + 2)
        within = tf.ragged.range(marked.row_lengths()) < tf.cast(limit, tf.int64)[:, None]
        target = task.target_ids(tf.ragged.boolean_mask(marked, within), source)
        return task.source_ids(source) | {"target": target}

    return Examples(to_ids, rows, bucket_by=("source", "target"))


class SummaryObjective(TaskObjective[Summarizer]):
    """Cross-entropy over real target tokens, plus the coverage loss; the best dev ROUGE is kept."""

    def __init__(
        self,
        task: Summarizer,
        model: keras.Model,
        dev_rows: Sequence[Row],
        settings: SummaryTraining,
    ) -> None:
        super().__init__(task, model, dev_rows)
        self.settings = settings
        self._encoder, self._decoder = encoder_of(model), model.get_layer("decoder")
        self._greedy = task.changed(decoding="beam", beam_width=1)

    def figures(self, batch: Tensors, share: Share, step: tf.Tensor, done: tf.Tensor) -> Tensors:
        settings, targets = self.settings, batch["target"][:, 1:]
        figures, use_truth = {}, None
        if min(settings.teacher_forcing, settings.final_teacher_forcing) < 1:
            chance = settings.teacher_forcing * (1 - done) + settings.final_teacher_forcing * done
            shape = [share.batch_size, tf.shape(targets)[1]]
            coins = tf.gather(tf.random.stateless_uniform(shape, [settings.seed, step]), share.rows)
            use_truth, figures["teacher_forcing"] = coins < chance, share.mean(chance)
        source = encode(self._encoder, batch, training=True)
        log_probs, attention = self._decoder.log_likelihood(
            batch["target"], source, use_truth, training=True
        )

        real = tf.cast(targets != 0, tf.float32)
        weights = tf.where(targets == self.task.vocabulary.end_id, settings.end_weight, real)
        loss = -share.mean(log_probs, weights)
        if settings.coverage_weight:
            repeated = share.mean(coverage_loss(attention), real)
            loss, figures["coverage_loss"] = loss + settings.coverage_weight * repeated, repeated
        entropy = attention_entropy(attention * real[:, :, None])
        return figures | {"loss": loss, "attention_entropy": share.mean(entropy)}

    def scores_of(self, task: Summarizer) -> dict[str, float]:
        summaries = [result["summary"] for result in predict_rows(task, self.dev_rows)]
        scores = overlap_scores(summaries, [row.target for row in self.dev_rows])
        return {self.settings.keep_best_by: scores[self.settings.keep_best_by]} | scores

    def after_step(self, step: int) -> None:
        if self.settings.sample_every and step % self.settings.sample_every == 0:
            self.current_task()
            rows = self.dev_rows[:SAMPLE_ROWS]
            for row, result in zip(rows, predict_rows(self._greedy, rows), strict=True):
                log.info("Step %d wrote: %s\n  Reference: %s", step, result["summary"], row.target)
