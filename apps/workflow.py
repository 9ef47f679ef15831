"""The commands, as far as both apps do them alike."""

import abc
import dataclasses
import hashlib
import json
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import keras
import rich.console
import tensorflow as tf

from nli_apps.command_line import Options
from nli_layers.atomic import write_json
from nli_layers.data import files
from nli_layers.data.batches import Examples
from nli_layers.data.columns import Columns
from nli_layers.data.records import Record
from nli_layers.data.results import Result, json_line, write_csv, write_json_lines
from nli_layers.data.rows import Row, RowReader, hold_out
from nli_layers.errors import InputError
from nli_layers.tasks.objective import TaskT, predict_rows
from nli_layers.training.precision import choose_precision, dtype_policy
from nli_layers.training.run_folder import RunFolder
from nli_layers.training.settings import TrainingSettings
from nli_layers.training.trainer import Objective, Trainer

log = logging.getLogger(__name__)

SettingsT = TypeVar("SettingsT")
# Flags that change nothing about what a run learns, or whose effect is in the rows' digest.
NOT_IN_IDENTITY = {
    *("command", "texts", "help", "model", "input", "output", "run_dir", "export_dir"),
    *("train_data", "dev_data", "test_data", "encoding", "skip_bad_rows", "download_url"),
}


def settings_from(options: Options, kind: type[SettingsT], **fixed: Any) -> SettingsT:
    """A dataclass whose fields, apart from those in `fixed`, come from flags of the same names."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: getattr(options, name) for name in names - set(fixed)}, **fixed)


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
    def metrics(self, task: TaskT, rows: Sequence[Row]) -> dict[str, Any]: ...

    @abc.abstractmethod
    def table(self, metrics: dict[str, Any]) -> rich.console.RenderableType: ...

    @abc.abstractmethod
    def csv_row(self, task: TaskT, result: Result) -> Result: ...

    def training_paths(self) -> list[Path]:
        return [Path(path) for path in self.options.train_data]

    def read_training(self, paths: Sequence[Path]) -> list[Row]:
        return self.reader.labelled(paths, "train")

    def row_check(self, task: TaskT | None) -> Callable[[Row], Row]:
        """What dev and test rows must pass: for `task`, or else for the rows being trained on."""
        return lambda row: row

    def train(self) -> None:
        options, started = self.options, time.monotonic()
        train, dev, test = self._read_splits()
        run = RunFolder(Path(options.run_dir))
        identity = {
            key: value for key, value in vars(options).items() if key not in NOT_IN_IDENTITY
        }
        with run.claimed(identity | {"train rows": _digest(train), "dev rows": _digest(dev)}):
            progress = self._trainer(train, dev, run).train()
            log.info("The best model, from epoch %d, is in %s.", progress.best_epoch, run.model)
            task = self.task_class.load(run.model)
            metrics = self.metrics(task, test or dev) | {"split": "test" if test else "dev"}
            history = {"best_epoch": progress.best_epoch, "history": progress.history}
            write_json(run.metrics, metrics | history)
            print(f"On the {metrics['split']} rows:")
            self._report(metrics)
            if options.export_dir:
                self._export(task)
        log.info("Done in %.1f minutes.", (time.monotonic() - started) / 60)

    def evaluate(self) -> None:
        self._protect_inputs()
        task = self.task_class.load(self.options.model)
        rows = self.reader.labelled([Path(self.options.test_data)], "test", self.row_check(task))
        self._report(self.metrics(task, rows))

    def predict(self) -> None:
        self._protect_inputs()
        options = self.options
        if options.input:
            rows = self.reader.unlabelled(Path(options.input))
        else:
            texts = (os.fsencode(text).decode(errors="replace").strip() for text in options.texts)
            rows = [self.to_row(Record("", dict(zip(self.task_class.example, texts, strict=True))))]
        task = self.task_class.load(options.model)
        results = [
            ({} if row.id is None else {"id": row.id})
            | result
            | ({"error": row.fault} if row.fault else {})
            for row, result in zip(rows, predict_rows(task, rows), strict=True)
        ]
        if faults := [row for row in rows if row.fault and row.place]:
            first = f"{faults[0].place}: {faults[0].fault}"
            log.info("%d of %d rows have no answer (the first: %s).", len(faults), len(rows), first)
        if not options.output:
            sys.stdout.writelines(json_line(result) + "\n" for result in results)
        elif Path(options.output).suffix.lower() == ".csv":
            write_csv(Path(options.output), [self.csv_row(task, result) for result in results])
        else:
            write_json_lines(Path(options.output), results)

    def export(self) -> None:
        if not self.options.export_dir:
            raise InputError("export needs --export_dir.")
        self._export(self.task_class.load(self.options.model))

    def _read_splits(self) -> tuple[list[Row], list[Row], list[Row]]:
        """Reads every file now, so that a bad row cannot spoil a finished run."""
        self._protect_inputs()
        paths = self.training_paths()
        train = self.read_training(paths)
        others = []
        for split, named in (("dev", self.options.dev_data), ("test", self.options.test_data)):
            found = [Path(named)] if named else [p for p in paths if files.has_split(p, split)]
            others.append(self.reader.labelled(found, split, self.row_check(None)))
        dev, test = others
        if not dev:
            train, dev = hold_out(train, self.options.seed)
            log.info("No --dev_data, so %d training rows are held out.", len(dev))
        return train, dev, test

    def _trainer(self, train: Sequence[Row], dev: Sequence[Row], run: RunFolder) -> Trainer:
        options = self.options
        keras.utils.set_random_seed(options.seed)
        device, precision = choose_precision(options.precision)
        if device == "CPU":
            tf.config.experimental.enable_op_determinism()
        if options.init_from:
            log.info("Starting from %s, whose architecture is kept.", options.init_from)
            task = self.grown_task(self.task_class.load(options.init_from), train)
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
        return Trainer(objective, examples, settings_from(options, TrainingSettings), run)

    def _report(self, metrics: dict[str, Any]) -> None:
        rich.console.Console(highlight=False).print(self.table(metrics))
        if self.options.output:
            write_json(Path(self.options.output), metrics)

    def _export(self, task: TaskT) -> None:
        print(f"Exported to {task.export(self.options.export_dir)}")

    def _protect_inputs(self) -> None:
        options = self.options
        if not options.output or not (output := Path(options.output)).exists():
            return
        if output.is_dir():
            raise InputError(f"--output={output} is a folder. Name a file.")
        inputs = [*options.train_data, options.dev_data, options.test_data, options.input]
        for path in map(Path, [*filter(None, inputs), *Path(options.model).glob("*")]):
            if path.exists() and output.samefile(path):
                raise InputError(f"--output would overwrite {path}, which is an input.")


def _digest(rows: Sequence[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([*row.texts, row.target]).encode())
    return f"{len(rows)} rows, digest {digest.hexdigest()[:16]}"
