"""The commands that run a trained model."""

import dataclasses
import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nli_apps.flag_parsing import spelled_as_flags
from nli_apps.inspection import Facts, chat_facts, facts_table, pair_facts, valid
from nli_apps.settings.autosum import AutosumSettings, ChatReading
from nli_apps.settings.shared import AppSettings, Reading
from nli_apps.settings.snli import ACCURATE_MODEL, PairReading, SnliSettings
from nli_layers.atomic import write_json
from nli_layers.data.columns import Record
from nli_layers.data.overlap import count_among, row_hashes
from nli_layers.data.records import Source
from nli_layers.data.results import Result, json_line, write_csv, write_json_lines
from nli_layers.data.rows import Row, RowReader, Spool, in_chunks, sides
from nli_layers.devices.precision import has_fast_bfloat16
from nli_layers.errors import InputError
from nli_layers.evaluation.report import write_report
from nli_layers.evaluation.table import print_table
from nli_layers.serving.batching import RowProgress
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.reading import csv_row, pair_reader, text_reader
from nli_layers.tasks.pairs.zero_shot import DEFAULT_TEMPLATE, Question
from nli_layers.tasks.summaries.reading import chat_reader, submission_row
from nli_layers.tasks.summaries.summarizer import Summarizer
from nli_layers.tasks.task import Task

log = logging.getLogger(__name__)

MAX_EXPLAINED_ROWS = 50


@dataclasses.dataclass(frozen=True)
class App:
    """What these commands need of an app.

    Attributes:
        load: From the settings to the task in their `model`.
        reading: The section of the settings that `reader` and the task's `evaluate` take.
        facts: From the task, a file's rows and the settings to what `inspect` says of them.
        csv_row: From the task, a row's number and its result to its cells in a CSV file.
    """

    load: Callable[[Any], Task]
    reading: type
    reader: Callable[..., RowReader]
    facts: Callable[[Any, Sequence[Row], Any], Facts]
    csv_row: Callable[[Any, int, Result], Result]

    def reader_for(self, settings: AppSettings) -> RowReader:
        return self.reader(**settings.values_in(self.reading))


def load_accurate_model() -> PairClassifier:
    try:
        return PairClassifier.load(ACCURATE_MODEL)
    except InputError as error:
        advice = "`model=builtin:presets/snli` needs no network, but is much less accurate."
        raise InputError(f"{error}\n{advice}") from error


def load_classifier(settings: SnliSettings) -> PairClassifier:
    return in_precision(PairClassifier.load(settings.model), settings)


def in_precision(task: PairClassifier, settings: SnliSettings) -> PairClassifier:
    if settings.precision != "mixed_bfloat16":
        return task
    task = task.with_precision(settings.precision)
    if not has_fast_bfloat16():
        log.warning(
            "TensorFlow has no bfloat16 instructions to use on this machine, so "
            "`precision=mixed_bfloat16` is slower here than float32."
        )
    return task


def load_summarizer(settings: AutosumSettings) -> Summarizer:
    task = Summarizer.load(settings.model)
    return task.changed(**settings.overrides) if settings.overrides else task


APPS = {
    "snli": App(
        load=load_classifier,
        reading=PairReading,
        reader=pair_reader,
        facts=lambda task, rows, own: pair_facts(task, rows, own.label_names, own.max_train_tokens),
        csv_row=lambda task, _, result: csv_row(result, task.labels),
    ),
    "autosum": App(
        load=load_summarizer,
        reading=ChatReading,
        reader=chat_reader,
        facts=lambda task, rows, _: chat_facts(task, rows),
        csv_row=lambda _, number, result: submission_row(number, result),
    ),
}


def evaluate(settings: AppSettings) -> None:
    app = APPS[settings.app]
    assert settings.test_data is not None
    metrics = app.load(settings).evaluate(
        settings.test_data, report=settings.report, verbose=True, **settings.values_in(app.reading)
    )
    if settings.output:
        write_json(Path(settings.output), metrics)


def predict(settings: AppSettings, *texts: str) -> None:
    app = APPS[settings.app]
    rows, task = Spool(input_rows(app.reader_for(settings), settings, texts)), app.load(settings)
    progress = RowProgress(len(rows))
    results = answers(rows, lambda chunk: task.predict(*sides(chunk), on_batch=progress.add))
    results = (_with_flags(result, settings) for result in results)
    write(results, settings.output, lambda number, result: app.csv_row(task, number, result))


def _with_flags(result: Result, settings: AppSettings) -> Result:
    if "error" not in result:
        return result
    return result | {"error": spelled_as_flags(result["error"], type(settings))}


def answers(rows: Iterable[Row], answer: Callable[[list[Row]], list[Result]]) -> Iterator[Result]:
    """Each row's result, with its id and any error. `answer` takes some thousands at a time."""
    count, cut, unanswered, first = 0, 0, 0, ""
    for chunk in in_chunks(rows):
        for row, result in zip(chunk, answer(chunk), strict=True):
            count, cut = count + 1, cut + bool(result.get("truncated"))
            error = row.fault or result.get("error")
            if error and row.location:
                unanswered, first = unanswered + 1, first or f"{row.location}: {error}"
            row_id = {} if row.id is None else {"id": row.id}
            yield row_id | result | ({"error": error} if error else {})
    if cut:
        log.info("%d of %d rows were cut at a length limit, and have `truncated` set.", cut, count)
    if unanswered:
        log.info("%d of %d rows have no answer (the first: %s).", unanswered, count, first)


def explain(settings: AppSettings, *texts: str) -> None:
    app = APPS[settings.app]
    rows = list(input_rows(app.reader_for(settings), settings, texts, limit=MAX_EXPLAINED_ROWS + 1))
    if len(rows) > MAX_EXPLAINED_ROWS:
        log.info("Explaining the first %d rows.", MAX_EXPLAINED_ROWS)
    task = app.load(settings)
    heat_maps = task.heat_maps(rows[:MAX_EXPLAINED_ROWS])
    if not heat_maps:
        errors = [result["error"] for result in task.predict(*sides(rows)) if "error" in result]
        cause = errors[0] if errors else f"{settings.model} has no attention"
        raise InputError(f"Nothing to show: {cause}.")
    if settings.output:
        write_report(Path(settings.output), settings.app, heat_maps=heat_maps)
    else:
        for heat_map in heat_maps:
            print_table(heat_map.table())
        log.info("`output=FILE.html` draws the heat maps.")


def inspect(settings: AppSettings) -> None:
    app = APPS[settings.app]
    reader, task = app.reader_for(settings), app.load(settings)
    named: dict[str, Sequence[Source | None]] = {
        "train": settings.train_data,
        "dev": [settings.dev_data],
        "test": [settings.test_data],
        "input": [settings.input],
    }
    described, training = {}, None
    for name, sources in named.items():
        split = "train" if name == "input" else name
        if not (files := [reader.everything(source, split) for source in sources if source]):
            continue
        rows = list(itertools.chain(*files))
        described[name] = app.facts(task, rows, settings)
        if name == "train":
            training = np.unique(row_hashes(valid(rows)))
        elif training is not None:
            described[name]["rows also in training"] = count_among(valid(rows), training)
        for row in [row for row in rows if row.fault][:3]:
            log.info("%s: %s.", row.location, row.fault)
    print_table(facts_table(described))
    if settings.output:
        write_json(Path(settings.output), described)


def export(settings: AppSettings) -> None:
    app = APPS[settings.app]
    assert settings.export_dir
    print(f"Exported to {app.load(settings).export(settings.export_dir)}")


def classify(settings: SnliSettings, *texts: str) -> None:
    reader = text_reader(text_column=settings.text_column, **settings.values_in(Reading))
    rows, labels = Spool(input_rows(reader, settings, texts)), settings.labels
    question = (
        labels,
        settings.template or DEFAULT_TEMPLATE,
        settings.multi_label,
        settings.threshold if "threshold" in settings.given else None,
    )
    Question.of(*question)  # A mistake shows before the model downloads.
    is_given, progress = "model" in settings.given, RowProgress(len(rows))
    task = load_classifier(settings) if is_given else in_precision(load_accurate_model(), settings)
    results = answers(
        rows, lambda chunk: task.classify(sides(chunk)[0], *question, on_batch=progress.add)
    )
    write(results, settings.output, lambda _, result: csv_row(result, labels))


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (evaluate, predict, explain, inspect, export, classify)
}


def write(
    results: Iterable[Result],
    output: str | None,
    csv_row: Callable[[int, Result], Result] = lambda _, result: result,
) -> None:
    """To the file `output`, or else to standard output."""
    if not output:
        sys.stdout.writelines(json_line(result) + "\n" for result in results)
    elif Path(output).suffix.lower() == ".csv":
        write_csv(Path(output), itertools.starmap(csv_row, enumerate(results, start=1)))
    else:
        write_json_lines(Path(output), results)


def input_rows(
    reader: RowReader, settings: AppSettings, texts: Sequence[str], limit: int | None = None
) -> Iterable[Row]:
    """Those of the file `input` or, if there is none, the one that `texts` make."""
    if settings.input:
        return reader.unlabelled(settings.input, limit=limit)
    typed = (os.fsencode(text).decode(errors="replace").strip() for text in texts)
    return [reader.to_row(Record("", dict(zip(reader.columns.order, typed, strict=False))))]
