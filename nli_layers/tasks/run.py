"""A training run of either task: its folder, its devices, and what becomes of its best model."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

import keras
import numpy as np

from nli_layers.atomic import write_json
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits, count_among, row_hashes
from nli_layers.errors import InputError
from nli_layers.serving.export import newest_version
from nli_layers.tasks.assess import assess
from nli_layers.tasks.building import check_it_can_be_stored
from nli_layers.tasks.publishing import objection
from nli_layers.tasks.task import Metrics, Task
from nli_layers.training.cluster import Cluster
from nli_layers.training.precision import choose_precision, dtype_policy
from nli_layers.training.repeatable import repeatable_on_cpu
from nli_layers.training.run_folder import Progress, RunFolder, training_rows_of
from nli_layers.training.settings import TrainingSettings
from nli_layers.training.trainer import Objective, Trainer
from nli_layers.training.transfer import copy_weights, quantize_like

log = logging.getLogger(__name__)

TaskT = TypeVar("TaskT", bound=Task)


class TaskObjective(Objective, Protocol[TaskT]):
    """What a task gives a run, beside what it gives the trainer."""

    task: TaskT
    # The starting model, if it is to be kept unless an epoch beats it.
    start: TaskT | None
    dev_rows: Sequence[Row]

    def scores_of(self, task: TaskT) -> dict[str, float]:
        """As `dev_scores`, for any model."""

    def row_scores(self, rows: Sequence[Row], results: Sequence[Result]) -> Sequence[float]:
        """From 0 to 100, by the measure that chooses the best model."""


@dataclasses.dataclass(frozen=True)
class RunSettings:
    """The apps' settings of these names explain."""

    run_dir: str
    init_from: str | None
    precision: str
    output: str | None
    export_dir: str | None
    export_command: str


class Run:
    """Of a cluster's workers, only the chief has the folder, and only it reports and exports."""

    def __init__(self, settings: RunSettings, training: TrainingSettings, cluster: Cluster) -> None:
        self.settings, self.training, self.cluster = settings, training, cluster
        self.folder = RunFolder(Path(settings.run_dir))
        self.device, self.precision = choose_precision(settings.precision)
        version = self.folder.format_version() if cluster.is_chief else 0
        self.format_version = int(cluster.from_chief(version))
        self._started = time.monotonic()

    def predates(self, setting: str) -> bool:
        """Whether this resumes a run that was started before `setting` existed."""
        return bool(
            self.cluster.from_chief(self.cluster.is_chief and self.folder.predates(setting))
        )

    @contextlib.contextmanager
    def claimed(
        self, identity: Mapping[str, Any], implied: Mapping[str, Any], splits: Splits
    ) -> Iterator[None]:
        """Holds the folder for the run with these settings and rows, and refuses any other.

        `implied` has the value of each setting that a stored run may be too old to list.
        """
        cluster = self.cluster
        rows = {"train rows": _digest(splits.train), "dev rows": _digest(splits.dev)}
        identity = {"build": None, **identity, **rows, "precision": self.precision}
        checksum = zlib.crc32(json.dumps(identity, sort_keys=True).encode())
        if cluster.total(cluster.from_chief(checksum) != checksum):
            raise InputError("The workers have different settings or rows. Give each the same.")
        claim = self.folder.claimed(identity, implied)
        with claim if cluster.is_chief else contextlib.nullcontext():
            yield
        # A worker that left before the chief had finished would take the cluster down.
        cluster.barrier()

    def training_copy(self, model: keras.Model, build: Callable[[], keras.Model]) -> keras.Model:
        """The model to train: `model` or, under mixed precision or on several devices, a copy.

        `model` stays plain and float32, and is the one that is scored, stored and exported. The
        copy is built anew, since `clone_model` would untie layers that share weights.
        """
        if self.precision == "float32" and self.cluster.replicas == 1:
            return model
        with dtype_policy(self.precision), self.cluster.strategy.scope():
            copy = build()
        # Outside the scope: such a table never changes, and workers cannot send 8-bit integers.
        quantize_like(model, copy)
        copy_weights(model, copy)
        return copy

    def fit(self, objective: TaskObjective[TaskT], splits: Splits) -> tuple[TaskT, Progress]:
        """Trains or resumes, and gives the best model. Any other worker gets the last one."""
        task, start, folder = objective.task, objective.start, self.folder
        check_it_can_be_stored(task)
        if self.settings.init_from:
            log.info("Starting from %s, whose architecture is kept.", self.settings.init_from)
        dev_note = self._note_training_rows(splits) if self.cluster.is_chief else ""
        with repeatable_on_cpu():
            trainer = Trainer(objective, self.training, folder, self.cluster)
            size = sum(math.prod(weight.shape) for weight in objective.model.trainable_weights)
            replicas, precision = self.cluster.replicas, objective.model.dtype_policy.name
            where = f"the {self.device}" if replicas == 1 else f"{replicas} × {self.device}"
            log.info("Training %s weights on %s, in %s.", f"{size:,}", where, precision)
            score_start = functools.partial(objective.scores_of, start) if start else None
            progress = trainer.train(score_start, dev_note)

        if not self.cluster.is_chief:
            copy_weights(objective.model, task.model)
            return task, progress
        if progress.best_epoch:
            log.info("The best model, from epoch %d, is in %s.", progress.best_epoch, folder.model)
        else:
            if start and not folder.model.exists():
                start.save(folder.model)
            log.info("No epoch beat the starting model, which is kept in %s.", folder.model)
        return task.load(folder.model), progress

    def report(self, task: Task, splits: Splits, progress: Progress) -> Metrics:
        """Scores `task` on the test rows or, if there are none, on dev."""
        if not self.cluster.is_chief:
            return {}
        split, rows = ("test", splits.test) if splits.test else ("dev", splits.dev)
        print(f"On the {split} rows:")
        metrics = assess(task, rows, self.folder.report, progress.history, verbose=True)
        if self.settings.output:
            write_json(Path(self.settings.output), metrics)
        return metrics | {
            "split": split,
            "best_epoch": progress.best_epoch,
            "starting_scores": progress.starting_scores,
            "history": progress.history,
        }

    def export(self, task: TaskT, objective: TaskObjective[TaskT]) -> None:
        """TF Serving serves the highest version, so nothing worse or repeated goes on top."""
        if not self.cluster.is_chief or not self.settings.export_dir:
            return
        reason = None
        if newest := newest_version(Path(self.settings.export_dir)):
            if self.folder.metrics.exists():
                reason = "the run had already finished"
            else:
                reason = objection(newest, task, objective.dev_rows, objective.row_scores)
        if reason:
            command = self.settings.export_command
            log.warning("Not exported: %s. To publish it anyway:\n%s", reason, command)
        else:
            print(f"Exported to {task.export(self.settings.export_dir)}")

    def finish(self, metrics: Metrics) -> None:
        """Writes `metrics.json`, which marks the run as finished."""
        if self.cluster.is_chief:
            write_json(self.folder.metrics, metrics)
            log.info("Done in %.1f minutes.", (time.monotonic() - self._started) / 60)

    def _note_training_rows(self, splits: Splits) -> str:
        """Stores which rows the model has learned from, and says if dev has any of them."""
        init_from = self.settings.init_from
        earlier = training_rows_of(Path(init_from) if init_from else None)
        if init_from and not earlier.size:
            log.info("Its own training rows are not known, so no count of shared rows has them.")
        hashes = np.union1d(row_hashes(splits.train), earlier)
        self.folder.save_training_rows(hashes)
        shared, rows = count_among(splits.dev, hashes), len(splits.dev)
        return f" ({shared:,} of the {rows:,} dev rows are also training rows)" if shared else ""


def _digest(rows: Sequence[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([*row.texts, row.target, *row.teacher]).encode())
    return f"{len(rows)} rows, digest {digest.hexdigest()[:16]}"
