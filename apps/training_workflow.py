"""From an app's flags to a trained model."""

import abc
import contextlib
import functools
import gc
import hashlib
import json
import logging
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic

import keras
import numpy as np

from nli_apps.command_line import Options
from nli_layers.data import files
from nli_layers.data.batches import Examples
from nli_layers.data.columns import Columns
from nli_layers.data.records import Record
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import count_among, hold_out, hold_out_shuffled, row_hashes
from nli_layers.errors import InputError
from nli_layers.tasks.objective import TaskT
from nli_layers.training.cluster import Cluster
from nli_layers.training.precision import choose_precision, dtype_policy
from nli_layers.training.repeatable import repeatable_on_cpu
from nli_layers.training.run_folder import RUN_VERSION, Progress, RunFolder
from nli_layers.training.settings import TrainingSettings, settings_from
from nli_layers.training.trainer import Objective, Trainer

log = logging.getLogger(__name__)

# Flags that change nothing about what a run learns, or whose effect is in the rows' digest.
NOT_IN_IDENTITY = {
    *("command", "texts", "given", "defaults", "help", "model", "input", "output", "report"),
    *("run_dir", "export_dir", "train_data", "dev_data", "test_data", "teacher_data"),
    *("encoding", "skip_bad_rows", "download_url", "cleaned", "suspect_below", "label_map"),
}


class TrainingWorkflow(abc.ABC, Generic[TaskT]):
    """A subclass says how its rows, model and objective are made."""

    task_class: type[TaskT]
    columns: Columns
    target: str

    def __init__(self, options: Options) -> None:
        self.options = options
        self.cluster = Cluster.find() if options.command == "train" else Cluster()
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

    def starting_task(self, start: TaskT) -> TaskT | None:
        """What to keep if no epoch is better; nothing if `start` cannot give the run's targets."""
        return start

    def load(self, folder: str | Path) -> TaskT:
        return self.task_class.load(folder)

    def training_paths(self) -> list[Path]:
        return [Path(path) for path in self.options.train_data]

    def read_training(
        self, paths: Sequence[Path], run_version: int = RUN_VERSION
    ) -> list[list[Row]]:
        """Each file's rows."""
        return [list(self.reader.labelled(path, "train")) for path in paths]

    def read_scored(self, path: Path, split: str, task: TaskT | None) -> Iterable[Row]:
        """Dev or test rows: for `task`, or else for the rows being trained on."""
        return self.reader.labelled(path, split)

    def held_out(self, rows: Sequence[Row], run_version: int) -> tuple[list[Row], list[Row]]:
        return hold_out(rows) if run_version > 1 else hold_out_shuffled(rows, self.options.seed)

    def to_learn(self, rows: list[Row]) -> list[Row]:
        """The training rows as the model is to see them, once any dev rows are held out."""
        return rows

    def read_splits(self, run: RunFolder) -> tuple[list[Row], list[Row], list[Row]]:
        """Reads every file now, so that a bad row cannot spoil a finished run."""
        paths = self.training_paths()
        version = int(self.cluster.from_chief(run.format_version()))
        weights = map(float, self.options.train_weights or [1] * len(paths))
        # Rows form no cycles, and looking through millions of them for some is slow.
        gc.set_threshold(100_000)
        train = [
            row if weight == 1 else row._replace(weight=weight)
            for rows, weight in zip(self.read_training(paths, version), weights, strict=True)
            for row in rows
        ]
        others = []
        for split, named in (("dev", self.options.dev_data), ("test", self.options.test_data)):
            found = [Path(named)] if named else [p for p in paths if files.has_split(p, split)]
            others.append([row for path in found for row in self.read_scored(path, split, None)])
        dev, test = others
        if not dev:
            if len({row.unlabelled for row in train}) > 1:
                raise InputError(
                    "Some rows have only a teacher's label, and may be made from the others, so "
                    "held-out rows could leak. Give --dev_data."
                )
            train, dev = self.held_out(train, version)
            log.info("No --dev_data, so %d training rows are held out.", len(dev))
        return self.to_learn(train), dev, test

    @contextlib.contextmanager
    def trained(
        self, train: Sequence[Row], dev: Sequence[Row], run: RunFolder
    ) -> Iterator[Progress]:
        """Trains or resumes in `run`, and holds that folder until the block ends."""
        options, cluster = self.options, self.cluster
        device, precision = choose_precision(options.precision)
        identity = {key: x for key, x in vars(options).items() if key not in NOT_IN_IDENTITY}
        identity |= {"train rows": _digest(train), "dev rows": _digest(dev), "precision": precision}
        checksum = zlib.crc32(json.dumps(identity, sort_keys=True).encode())
        if cluster.total(cluster.from_chief(checksum) != checksum):
            raise InputError("The workers have different flags or rows. Give each the same.")
        claim = run.claimed(identity, options.defaults)
        with claim if cluster.is_chief else contextlib.nullcontext():
            with repeatable_on_cpu():
                trainer = self.trainer(train, dev, run, precision)
                size = sum(math.prod(w.shape) for w in trainer.objective.model.trainable_weights)
                where = (
                    f"the {device}" if cluster.replicas == 1 else f"{cluster.replicas} × {device}"
                )
                log.info("Training %s weights on %s, in %s.", f"{size:,}", where, precision)
                progress = self._train(trainer, train, dev, run)
            yield progress
        # A worker that left before the chief had finished would take the cluster down.
        cluster.total(0)

    def _train(
        self, trainer: Any, train: Sequence[Row], dev: Sequence[Row], run: RunFolder
    ) -> Progress:
        if not self.cluster.is_chief:
            return trainer.train()
        start = self.starting_task(self.start) if self.options.init_from else None
        earlier_run = RunFolder.of_model(Path(self.options.init_from or ""))
        earlier = earlier_run.trained_on() if earlier_run and self.options.init_from else None
        hashes = np.union1d(row_hashes(train), row_hashes([]) if earlier is None else earlier)
        run.save_trained_on(hashes)
        shared = count_among(dev, hashes)
        progress = trainer.train(
            start and functools.partial(trainer.objective.scores_of, start),
            f" ({shared:,} of the {len(dev):,} dev rows are also training rows)" if shared else "",
        )
        if start and not progress.best_epoch and not run.model.exists():
            start.save(run.model)
        return progress

    @functools.cached_property
    def start(self) -> TaskT:
        return self.load(self.options.init_from)

    def trainer(
        self, train: Sequence[Row], dev: Sequence[Row], run: RunFolder, precision: str
    ) -> Trainer:
        options = self.options
        keras.utils.set_random_seed(options.seed)
        if options.init_from:
            log.info("Starting from %s, whose architecture is kept.", options.init_from)
            task = self.grown_task(self.start, train)
        else:
            task = self.new_task(train)
        model = task.model
        if precision != "float32" or self.cluster.replicas > 1:
            with dtype_policy(precision), self.cluster.strategy.scope():
                model = self.build_like(task)
            model.set_weights(task.model.get_weights())
        objective, examples = self.objective(task, model, train, dev)
        settings = settings_from(vars(options), TrainingSettings)
        return Trainer(objective, examples, settings, run, self.cluster)


def _digest(rows: Sequence[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([*row.texts, row.target, *row.teacher]).encode())
    return f"{len(rows)} rows, digest {digest.hexdigest()[:16]}"
