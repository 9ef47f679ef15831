"""What is particular to autosum.py's commands."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nli_apps.autosum_model import Architecture, build_model
from nli_apps.workflow import Workflow
from nli_layers.data.batches import Examples, columns
from nli_layers.data.chats import CHAT_COLUMNS, chat_row
from nli_layers.data.pretrained import Pretrained
from nli_layers.data.records import Record
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.errors import InputError
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.evaluation.inspection import Facts, token_facts
from nli_layers.evaluation.summaries import (
    competition_scores,
    reference_bigrams,
    row_overlaps,
    summary_metrics,
    summary_table,
    summary_tally,
)
from nli_layers.evaluation.table import Table, Tally
from nli_layers.tasks.summarizer import Decoding, Reranking, Summarizer
from nli_layers.tasks.summary_objective import SummaryObjective, SummaryTraining, summary_examples
from nli_layers.text.chats import ChatFormat, Source, read_chat
from nli_layers.text.pleasantries import without_pleasantries
from nli_layers.text.prose import collapse_spaces, split_prose
from nli_layers.text.vocabulary import MARKERS, Vocabulary, count_tokens
from nli_layers.training.settings import settings_from
from nli_layers.training.transfer import transfer_weights

log = logging.getLogger(__name__)

BEAM_FLAGS = {field.name for field in dataclasses.fields(Decoding)} - {"max_length"}
CONSENSUS_FLAGS = {field.name for field in dataclasses.fields(Reranking)} - {"decoding"}
# What a trained model stores and a flag may still change.
ADJUSTABLE = {
    *BEAM_FLAGS,
    *CONSENSUS_FLAGS,
    *("decoding", "max_length", "question_characters", "answer_characters", "drop_placeholders"),
}


class AutosumWorkflow(Workflow[Summarizer]):
    task_class = Summarizer
    columns = CHAT_COLUMNS
    target = "summary"

    def to_row(self, record: Record) -> Row:
        return chat_row(record)

    def to_learn(self, rows: list[Row]) -> list[Row]:
        if not any(row.texts[0] for row in rows):
            log.info(
                "No row has a question. If a column holds one, name it with --question_column."
            )
        if not self.options.drop_pleasantries:
            return rows
        plain = (
            text for *_, chunk in columns(rows) for text in without_pleasantries(chunk).numpy()
        )
        kept = [
            row._replace(target=text.decode())
            for row, text in zip(rows, plain, strict=True)
            if text
        ]
        if not kept:
            raise InputError("The summaries are all pleasantries. Give --nodrop_pleasantries.")
        log.info("%d summaries hold only pleasantries, and are left out.", len(rows) - len(kept))
        return kept

    def load(self, folder: str | Path) -> Summarizer:
        changes = {name: getattr(self.options, name) for name in ADJUSTABLE & self.options.given}
        # A flag of one way of decoding would do nothing under the other, so it chooses its own.
        for way, own in (("consensus", CONSENSUS_FLAGS), ("beam", BEAM_FLAGS)):
            if own & self.options.given:
                changes.setdefault("decoding", way)
        return _checked(super().load(folder).changed(**changes))

    def new_task(self, rows: Sequence[Row]) -> Summarizer:
        kinds: dict[str, Any] = {
            "model": Architecture,
            "text": ChatFormat,
            "decoding": Decoding,
            "reranking": Reranking,
        }
        settings = {
            group: dataclasses.asdict(settings_from(vars(self.options), kind))
            for group, kind in kinds.items()
        }
        names = ["vocabulary"] + ["source_vocabulary"] * (not self.options.shared_vocabulary)
        task = self._task_for(rows, {name: Vocabulary(MARKERS) for name in names}, settings)
        if self.options.embeddings != "random":
            hint = "--embeddings also takes a folder with a copy of it, or `random`."
            pretrained = Pretrained.load(self.options.embeddings, hint)
            for name, vocabulary in task.vocabularies.items():
                layer = task.model.get_layer(name.replace("vocabulary", "embedding"))
                layer.set_weights([pretrained.fitted_to(vocabulary.tokens, *layer.get_weights())])
        return task

    def grown_task(self, start: Summarizer, rows: Sequence[Row]) -> Summarizer:
        task = self._task_for(rows, start.vocabularies, start.settings)
        transfer_weights(start.model, task.model)
        return task

    def build_like(self, task: Summarizer) -> keras.Model:
        return _build(task.settings, task.vocabularies)

    def objective(
        self, task: Summarizer, model: keras.Model, train: Sequence[Row], dev: Sequence[Row]
    ) -> tuple[SummaryObjective, Examples]:
        options = self.options
        sampling = min(options.teacher_forcing, options.final_teacher_forcing) < 1
        if sampling and task.settings["model"]["architecture"] == "transformer":
            raise InputError("A Transformer needs --teacher_forcing=1 --final_teacher_forcing=1.")
        settings = settings_from(vars(options), SummaryTraining)
        objective = SummaryObjective(task, model, dev[: options.max_dev_rows], settings)
        return objective, summary_examples(task, train, options.max_summary_tokens)

    def tally(self, task: Summarizer, rows: Sequence[Row], results: Sequence[Result]) -> Tally:
        return summary_tally([result["summary"] for result in results], rows, task.format)

    def metrics(self, task: Summarizer, tally: Tally) -> tuple[dict[str, Any], Table]:
        metrics = summary_metrics(tally)
        return metrics, summary_table(metrics)

    def error_sizes(
        self, task: Summarizer, rows: Sequence[Row], results: Sequence[Result]
    ) -> list[float]:
        summaries = [result["summary"] for result in results]
        return (100 - competition_scores(summaries, [row.target for row in rows])).round(3).tolist()

    def row_scores(
        self, task: Summarizer, rows: Sequence[Row], results: Sequence[Result]
    ) -> list[float]:
        summaries, name = [result["summary"] for result in results], self.options.keep_best_by
        scores = row_overlaps(summaries, [row.target for row in rows])[name]
        return [score * (100 if name == "exact_match" else 1) for score in scores]

    def heat_maps(self, row: Row, explained: Result) -> list[HeatMap]:
        if not np.any(explained["attention"]):
            return []
        title = f"{row.texts[0][:300]} → {explained['summary']}"
        keys = ("summary_tokens", "source_tokens", "attention")
        return [HeatMap.unpadded(title, *(explained[key] for key in keys))]

    def facts(self, task: Summarizer, rows: Sequence[Row]) -> Facts:
        sources, summaries = _tokenised(rows, task.format)
        source_ids = (task.source_vocabulary.ids(source.tokens) for source in sources)
        bigrams = reference_bigrams(rows, task.format)
        return {
            **token_facts("source", source_ids, task.source_vocabulary.unknown_id),
            **token_facts(
                "summary", map(task.vocabulary.ids, summaries), task.vocabulary.unknown_id
            ),
            "rows cut": sum(int(np.sum(source.truncated)) for source in sources),
            "summary bigrams in the whole source": bigrams["whole"],
            "summary bigrams in the cut source": bigrams["cut"],
        }

    def csv_row(self, task: Summarizer, number: int, result: Result) -> Result:
        """The competition's submission. A row without an id is known by its number."""
        return {"QID": result.get("id", number), "Prediction": result["summary"]}

    def _task_for(
        self, rows: Sequence[Row], start: Mapping[str, Vocabulary], settings: dict[str, Any]
    ) -> Summarizer:
        """An untrained task, whose vocabularies are `start` with the tokens of `rows` added."""
        chats, summaries = _tokenised(rows, ChatFormat(**settings["text"]))
        sources, targets = count_tokens(chat.tokens for chat in chats), count_tokens(summaries)
        counts = {"vocabulary": targets, "source_vocabulary": sources}
        if "source_vocabulary" not in start:
            counts = {"vocabulary": sources + targets}
        vocabularies = {
            name: start[name].grown(
                counts[name], self.options.min_count, self.options.max_vocabulary
            )
            for name in counts
        }
        return _checked(Summarizer(_build(settings, vocabularies), vocabularies, settings))


def _tokenised(rows: Sequence[Row], form: ChatFormat) -> tuple[list[Source], list[tf.RaggedTensor]]:
    """The sources and the summaries, in chunks."""
    texts = list(columns(rows))
    sources = [read_chat(question, answer, form) for question, answer, _ in texts]
    return sources, [split_prose(collapse_spaces(summary)) for *_, summary in texts]


def _build(settings: Mapping[str, Any], vocabularies: Mapping[str, Vocabulary]) -> keras.Model:
    sizes = {name: len(vocabulary) for name, vocabulary in vocabularies.items()}
    design = Architecture(**settings["model"])
    return build_model(design, sizes["vocabulary"], sizes.get("source_vocabulary"))


def _checked(task: Summarizer) -> Summarizer:
    least, most = task.decoding.min_length, task.decoding.max_length
    if least > most:
        raise InputError(f"--min_length is {least}, which is more than --max_length, {most}.")
    return task
