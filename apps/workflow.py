"""The commands, as far as both apps do them alike."""

import abc
import contextlib
import dataclasses
import hashlib
import json
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic

import keras
import numpy as np

from nli_apps.command_line import Options
from nli_layers.atomic import write_json
from nli_layers.data import files
from nli_layers.data.batches import Examples
from nli_layers.data.columns import Columns
from nli_layers.data.records import Record
from nli_layers.data.results import Result, json_line, write_csv, write_json_lines
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import hold_out
from nli_layers.errors import InputError
from nli_layers.evaluation.heat_map import HeatMap
from nli_layers.evaluation.inspection import Facts, facts_table, row_facts, sound
from nli_layers.evaluation.report import History, write_report
from nli_layers.evaluation.table import Table, print_table
from nli_layers.tasks.objective import TaskT, predict_rows, sides
from nli_layers.training.precision import choose_precision, dtype_policy
from nli_layers.training.repeatable import repeatable_on_cpu
from nli_layers.training.run_folder import Progress, RunFolder
from nli_layers.training.settings import TrainingSettings, settings_from
from nli_layers.training.trainer import Objective, Trainer

log = logging.getLogger(__name__)

MAX_EXPLAINED_ROWS = 50
REPORTED_MISTAKES, REPORTED_HEAT_MAPS = 20, 4
# Flags that change nothing about what a run learns, or whose effect is in the rows' digest.
NOT_IN_IDENTITY = {
    *(
        "command",
        "texts",
        "given",
        "defaults",
        "help",
        "model",
        "input",
        "output",
        "report",
        "export_dir",
    ),
    *("run_dir", "train_data", "dev_data", "test_data", "encoding", "skip_bad_rows"),
    *("download_url", "teacher_data", "cleaned", "suspect_below"),
}


class Workflow(abc.ABC, Generic[TaskT]):
    """An app's commands. A subclass says how its rows, model, objective and metrics are made."""

    task_class: type[TaskT]
    columns: Columns
    target: str

    def __init__(self, options: Options) -> None:
        self.options = options
        chosen = {name: getattr(options, f"{name}_column", None) for name in self.columns.names}
        self.reader = RowReader(
            self.columns.renamed(chosen),
            self.target,
            self.to_row,
            options.encoding,
            options.skip_bad_rows,
        )
        self._protect_inputs()

    @abc.abstractmethod
    def to_row(self, record: Record) -> Row: ...

    @abc.abstractmethod
    def new_task(self, rows: Sequence[Row]) -> TaskT:
        """An untrained task, as the flags describe it, with a vocabulary for `rows`."""

    @abc.abstractmethod
    def grown_task(self, start: TaskT, rows: Sequence[Row]) -> TaskT:
        """`start`, with room for what is new in `rows`."""

    @abc.abstractmethod
    def build_like(self, task: TaskT) -> keras.Model:
        """An untrained model of the task's architecture, under the current precision policy."""

    @abc.abstractmethod
    def objective(
        self, task: TaskT, model: keras.Model, train: Sequence[Row], dev: Sequence[Row]
    ) -> tuple[Objective, Examples]: ...

    @abc.abstractmethod
    def metrics(
        self, task: TaskT, rows: Sequence[Row], results: Sequence[Result]
    ) -> tuple[dict[str, Any], Table]:
        """The figures, for JSON and for people."""

    @abc.abstractmethod
    def error_size(self, task: TaskT, row: Row, result: Result) -> float:
        """Zero for a right answer; the larger, the worse."""

    @abc.abstractmethod
    def heat_maps(self, row: Row, explained: Result) -> list[HeatMap]:
        """None, for a model without attention."""

    @abc.abstractmethod
    def facts(self, task: TaskT, rows: Sequence[Row]) -> Facts:
        """What `inspect` says of sound rows' tokens and targets."""

    @abc.abstractmethod
    def csv_row(self, task: TaskT, number: int, result: Result) -> Result:
        """The cells for the result of the input's row `number`, counted from one."""

    def load(self, folder: str | Path) -> TaskT:
        return self.task_class.load(folder)

    def training_paths(self) -> list[Path]:
        return [Path(path) for path in self.options.train_data]

    def read_training(self, paths: Sequence[Path]) -> list[list[Row]]:
        """Each file's rows."""
        return [self.reader.labelled([path], "train") for path in paths]

    def to_learn(self, rows: list[Row]) -> list[Row]:
        """The training rows as the model is to see them, once any dev rows are held out."""
        return rows

    def row_check(self, task: TaskT | None) -> Callable[[Row], Row]:
        """What dev and test rows must pass: for `task`, or else for the rows being trained on."""
        return lambda row: row

    def train(self) -> None:
        options, started = self.options, time.monotonic()
        train, dev, test = self._read_splits()
        run = RunFolder(Path(options.run_dir))
        with self.trained(train, dev, run) as progress:
            log.info("The best model, from epoch %d, is in %s.", progress.best_epoch, run.model)
            task = self.load(run.model)
            split = "test" if test else "dev"
            print(f"On the {split} rows:")
            metrics = self._assess(task, test or dev, run.report, progress.history)
            course = {
                "split": split,
                "best_epoch": progress.best_epoch,
                "history": progress.history,
            }
            write_json(run.metrics, metrics | course)
            if options.export_dir:
                self._export(task)
        log.info("Done in %.1f minutes.", (time.monotonic() - started) / 60)

    @contextlib.contextmanager
    def trained(
        self, train: Sequence[Row], dev: Sequence[Row], run: RunFolder
    ) -> Iterator[Progress]:
        """Trains or resumes in `run`, and holds that folder until the block ends."""
        options = self.options
        device, precision = choose_precision(options.precision)
        identity = {
            key: value for key, value in vars(options).items() if key not in NOT_IN_IDENTITY
        }
        identity |= {"train rows": _digest(train), "dev rows": _digest(dev), "precision": precision}
        with run.claimed(identity, options.defaults):
            with repeatable_on_cpu():
                progress = self._trainer(train, dev, run, device, precision).train()
            yield progress

    def evaluate(self) -> None:
        task = self.load(self.options.model)
        rows = self.reader.labelled([Path(self.options.test_data)], "test", self.row_check(task))
        self._assess(task, rows, self.options.report and Path(self.options.report))

    def predict(self) -> None:
        options, rows = self.options, self._input_rows()
        task = self.load(options.model)
        results = [
            ({} if row.id is None else {"id": row.id})
            | result
            | ({"error": row.fault} if row.fault else {})
            for row, result in zip(rows, predict_rows(task, rows), strict=True)
        ]
        if faults := [row for row in rows if row.fault and row.place]:
            first = f"{faults[0].place}: {faults[0].fault}"
            log.info("%d of %d rows have no answer (the first: %s).", len(faults), len(rows), first)
        self.write(results, lambda number, result: self.csv_row(task, number, result))

    def write(
        self, results: Iterable[Result], cells: Callable[[int, Result], Result] = lambda _, x: x
    ) -> None:
        """To `--output` or standard output. `cells` lays a numbered result out for a CSV file."""
        output = self.options.output
        if not output:
            sys.stdout.writelines(json_line(result) + "\n" for result in results)
        elif Path(output).suffix.lower() == ".csv":
            write_csv(Path(output), [cells(*numbered) for numbered in enumerate(results, start=1)])
        else:
            write_json_lines(Path(output), results)

    def explain(self) -> None:
        rows = self._input_rows()
        if len(rows) > MAX_EXPLAINED_ROWS:
            log.info("Explaining the first %d of %d rows.", MAX_EXPLAINED_ROWS, len(rows))
        heat_maps = self._heat_maps(self.load(self.options.model), rows[:MAX_EXPLAINED_ROWS])
        if not heat_maps:
            raise InputError(
                f"Nothing to show: there are no rows, or {self.options.model} has no attention."
            )
        if self.options.output:
            write_report(Path(self.options.output), self.task_class.name, heat_maps=heat_maps)
        else:
            for heat_map in heat_maps:
                print_table(heat_map.table())
            log.info("--output=FILE.html draws the heat maps.")

    def inspect(self) -> None:
        options = self.options
        training = [
            row
            for path in options.train_data
            for row in self.reader.everything(Path(path), "train")
        ]
        found = {"train": training} if options.train_data else {}
        for name, path in (
            ("dev", options.dev_data),
            ("test", options.test_data),
            ("input", options.input),
        ):
            if path:
                found[name] = self.reader.everything(
                    Path(path), "train" if name == "input" else name
                )
        task, described = self.load(options.model), {}
        for name, rows in found.items():
            described[name] = row_facts(rows, None if name == "train" else found.get("train"))
            described[name] |= self.facts(task, sound(rows)) if sound(rows) else {}
            for row in [row for row in rows if row.fault][:3]:
                log.info("%s: %s.", row.place, row.fault)
        print_table(facts_table(described))
        if options.output:
            write_json(Path(options.output), described)

    def export(self) -> None:
        if not self.options.export_dir:
            raise InputError("export needs --export_dir.")
        self._export(self.load(self.options.model))

    def _input_rows(self) -> list[Row]:
        if self.options.input:
            return self.reader.unlabelled(Path(self.options.input))
        texts = (os.fsencode(text).decode(errors="replace").strip() for text in self.options.texts)
        return [self.to_row(Record("", dict(zip(self.task_class.example, texts, strict=True))))]

    def _read_splits(self) -> tuple[list[Row], list[Row], list[Row]]:
        """Reads every file now, so that a bad row cannot spoil a finished run."""
        paths = self.training_paths()
        weights = map(float, self.options.train_weights or [1] * len(paths))
        train = [
            row if weight == 1 else dataclasses.replace(row, weight=weight)
            for rows, weight in zip(self.read_training(paths), weights, strict=True)
            for row in rows
        ]
        others = []
        for split, named in (("dev", self.options.dev_data), ("test", self.options.test_data)):
            found = [Path(named)] if named else [p for p in paths if files.has_split(p, split)]
            others.append(self.reader.labelled(found, split, self.row_check(None)))
        dev, test = others
        if not dev:
            if len({row.unlabelled for row in train}) > 1:
                raise InputError(
                    "Some rows have only a teacher's label, and may be made from the others, so "
                    "held-out rows could leak. Give --dev_data."
                )
            train, dev = hold_out(train, self.options.seed)
            log.info("No --dev_data, so %d training rows are held out.", len(dev))
        return self.to_learn(train), dev, test

    def _trainer(
        self, train: Sequence[Row], dev: Sequence[Row], run: RunFolder, device: str, precision: str
    ) -> Trainer:
        options = self.options
        keras.utils.set_random_seed(options.seed)
        if options.init_from:
            log.info("Starting from %s, whose architecture is kept.", options.init_from)
            task = self.grown_task(self.load(options.init_from), train)
        else:
            task = self.new_task(train)
        model = task.model
        if precision != "float32":
            with dtype_policy(precision):
                model = self.build_like(task)
            model.set_weights(task.model.get_weights())
        objective, examples = self.objective(task, model, train, dev)
        size = sum(math.prod(weight.shape) for weight in model.trainable_weights)
        log.info("Training %s weights on the %s, in %s.", f"{size:,}", device, precision)
        return Trainer(objective, examples, settings_from(vars(options), TrainingSettings), run)

    def _assess(
        self, task: TaskT, rows: Sequence[Row], report: Path | None, history: History = ()
    ) -> dict[str, Any]:
        results = predict_rows(task, rows)
        metrics, table = self.metrics(task, rows, results)
        print_table(table)
        if self.options.output:
            write_json(Path(self.options.output), metrics)
        if report:
            answered = list(zip(rows, results, strict=True))
            errors = [self.error_size(task, row, result) for row, result in answered]
            worst = [answered[n] for n in np.argsort(errors)[::-1][:REPORTED_MISTAKES] if errors[n]]
            mistakes = Table(
                "The worst mistakes",
                [*task.example, f"gold {self.target}", "predicted"],
                [
                    [*(text[:600] for text in row.texts), row.target, result[self.target]]
                    for row, result in worst
                ],
                numeric=False,
            )
            shown = [*rows[: REPORTED_HEAT_MAPS // 2], *(row for row, _ in worst)][
                :REPORTED_HEAT_MAPS
            ]
            write_report(
                report, task.name, [table, mistakes], self._heat_maps(task, shown), history
            )
            log.info("The report is in %s.", report)
        return metrics

    def _heat_maps(self, task: TaskT, rows: Sequence[Row]) -> list[HeatMap]:
        explained = zip(rows, task.attention(*sides(rows)), strict=True)
        return [each for row, outputs in explained for each in self.heat_maps(row, outputs)]

    def _export(self, task: TaskT) -> None:
        print(f"Exported to {task.export(self.options.export_dir)}")

    def _protect_inputs(self) -> None:
        options = self.options
        inputs = [*options.train_data, options.dev_data, options.test_data, options.input]
        inputs += getattr(options, "teacher_data", [])
        outputs = [options.output, options.report, getattr(options, "cleaned", None)]
        kept = [
            *map(Path, filter(None, inputs)),
            *Path(options.init_from or options.model).glob("*"),
        ]
        for output in map(Path, filter(None, outputs)):
            if output.exists() and not output.is_file():
                raise InputError(f"{output} is a folder or a device. Name a file to write.")
            if output.exists() and any(path.exists() and output.samefile(path) for path in kept):
                raise InputError(f"{output} is an input, and would be overwritten.")


def _digest(rows: Sequence[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([*row.texts, row.target, *row.teacher]).encode())
    return f"{len(rows)} rows, digest {digest.hexdigest()[:16]}"
