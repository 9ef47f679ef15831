"""Training a `Summarizer`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import keras
import tensorflow as tf

from nli_layers.data.batches import Examples, Tensors, chunks
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, sides
from nli_layers.data.splits import Splits
from nli_layers.errors import InputError
from nli_layers.layers.attention.bahdanau_attention import coverage_loss
from nli_layers.layers.decoders.recurrent_decoder import RecurrentDecoder
from nli_layers.layers.decoders.transformer_decoder import TransformerDecoder
from nli_layers.layers.masking import attention_entropy
from nli_layers.tasks.summaries.chats import read_chat
from nli_layers.tasks.summaries.extraction_loss import extraction_columns, extraction_loss
from nli_layers.tasks.summaries.generator import Parts
from nli_layers.tasks.summaries.metrics import overlap_scores, row_overlaps
from nli_layers.tasks.summaries.sentences import read_sentences, without_pleasantries
from nli_layers.tasks.summaries.summarizer import Summarizer
from nli_layers.text.prose import collapse_spaces, split_prose
from nli_layers.text.vocabulary import between_markers
from nli_layers.training.cluster import Share
from nli_layers.training.weights import copy_weights

if TYPE_CHECKING:
    from nli_apps.settings.autosum import AutosumSettings

log = logging.getLogger(__name__)

SAMPLE_ROWS, CHUNK_ROWS = 2, 512


def with_plain_summaries(rows: Sequence[Row]) -> list[Row]:
    """Without their pleasantries. A row that has nothing else is left out."""
    parts = chunks([row.target for row in rows])
    plain = (text.decode() for chunk in parts for text in without_pleasantries(chunk).numpy())
    kept = [row._replace(target=text) for row, text in zip(rows, plain, strict=True) if text]
    if not kept:
        raise InputError("The summaries are all pleasantries. Give `drop_pleasantries=False`.")
    log.info("%d summaries hold only pleasantries, and are left out.", len(rows) - len(kept))
    return kept


def summary_examples(task: Summarizer, rows: Sequence[Row], max_tokens: int) -> Examples:
    """A summary of more than `max_tokens` is cut, and then has no end token to learn from."""

    def to_ids(question: tf.Tensor, answer: tf.Tensor, summary: tf.Tensor) -> Tensors:
        source = read_chat(question, answer, task.format)
        tokens = split_prose(collapse_spaces(summary))
        marked = between_markers(tokens)
        limit = tf.where(tokens.row_lengths() > max_tokens, max_tokens + 1, max_tokens + 2)
        within = tf.ragged.range(marked.row_lengths()) < tf.cast(limit, tf.int64)[:, None]
        target = task.generator.target_ids(tf.ragged.boolean_mask(marked, within), source)
        ids = task.generator.source_ids(source) | {"target": target}
        if task.parts.can_extract:
            sentences = read_sentences(question, answer, task.format)
            ids |= extraction_columns(sentences, tokens, task.generator.source_vocabulary)
        return ids

    is_recurrent = isinstance(task.parts.decoder, RecurrentDecoder)
    looped = ["source", "source_ids", "roles"] if is_recurrent else []
    return Examples(to_ids, rows, ("source", "target"), looped=looped, chunk_rows=CHUNK_ROWS)


class SummaryObjective:
    """Cross-entropy over real target tokens, plus the coverage loss and the sentence scorer's.

    The model with the best dev ROUGE is kept.

    Args:
        model: The one to train: `task`'s own, or a copy.
        start: What to keep if no epoch beats it.
    """

    def __init__(
        self,
        task: Summarizer,
        model: keras.Model,
        start: Summarizer | None,
        splits: Splits,
        settings: "AutosumSettings",
    ) -> None:
        self.task, self.model, self.start, self.settings = task, model, start, settings
        self._parts = Parts(model)
        self._reads_own_tokens = min(settings.teacher_forcing, settings.final_teacher_forcing) < 1
        if self._reads_own_tokens and isinstance(self._parts.decoder, TransformerDecoder):
            raise InputError("A Transformer needs `teacher_forcing=1` `final_teacher_forcing=1`.")
        self.dev_rows: Sequence[Row] = splits.dev[: settings.max_dev_rows]
        self.examples = summary_examples(task, splits.train, settings.max_summary_tokens)
        self._greedy = task.changed(decoding="beam", beam_width=1)

    def metrics(self, batch: Tensors, share: Share, step: tf.Tensor, done: tf.Tensor) -> Tensors:
        settings, targets = self.settings, batch["target"][:, 1:]
        metrics, use_truth = {}, None
        if self._reads_own_tokens:
            ratio = settings.teacher_forcing * (1 - done) + settings.final_teacher_forcing * done
            shape = [share.batch_size, tf.shape(targets)[1]]
            coins = tf.gather(tf.random.stateless_uniform(shape, [settings.seed, step]), share.rows)
            use_truth, metrics["teacher_forcing"] = coins < ratio, share.mean(ratio)
        source = self._parts.encode(batch, training=True)
        log_probs, attention = self._parts.decoder.log_likelihood(
            batch["target"], source, use_truth, training=True
        )

        real = tf.cast(targets != 0, tf.float32)
        weights = tf.where(targets == self.task.vocabulary.end_id, settings.end_weight, real)
        loss = -share.mean(log_probs, weights)
        if settings.coverage_weight:
            repeated = share.mean(coverage_loss(attention), real)
            loss, metrics["coverage_loss"] = loss + settings.coverage_weight * repeated, repeated
        if self._parts.can_extract:
            metrics["extraction_loss"] = extraction_loss(self._parts, batch, share)
            loss += metrics["extraction_loss"]
        entropy = attention_entropy(attention * real[:, :, None])
        return metrics | {"loss": loss, "attention_entropy": share.mean(entropy)}

    def dev_scores(self) -> dict[str, float]:
        copy_weights(self.model, self.task.model)
        return self.scores_of(self.task)

    def scores_of(self, task: Summarizer) -> dict[str, float]:
        summaries = [result["summary"] for result in task.predict(*sides(self.dev_rows))]
        scores = overlap_scores(summaries, [row.target for row in self.dev_rows])
        return {self.settings.keep_best_by: scores[self.settings.keep_best_by]} | scores

    def row_scores(self, rows: Sequence[Row], results: Sequence[Result]) -> list[float]:
        summaries, name = [result["summary"] for result in results], self.settings.keep_best_by
        scores = row_overlaps(summaries, [row.target for row in rows])[name]
        return [score * (100 if name == "exact_match" else 1) for score in scores]

    def after_step(self, step: int) -> None:
        if self.settings.sample_every and step % self.settings.sample_every == 0:
            copy_weights(self.model, self.task.model)
            rows = self.dev_rows[:SAMPLE_ROWS]
            for row, result in zip(rows, self._greedy.predict(*sides(rows)), strict=True):
                log.info("Step %d wrote: %s\n  Reference: %s", step, result["summary"], row.target)

    def save(self, folder: Path) -> None:
        self.task.save(folder)
