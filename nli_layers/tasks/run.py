"""A training run of either task, from the rows to the export."""

import contextlib
import dataclasses
import functools
import inspect
import json
import logging
import math
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import keras
import numpy as np

from nli_layers.atomic import write_json
from nli_layers.data.overlap import count_among, row_hashes, training_rows_of
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits, hold_out, parted, row_key
from nli_layers.devices.precision import choose_precision, dtype_policy
from nli_layers.errors import InputError, reading_stored
from nli_layers.migrations.runs import upgraded_run
from nli_layers.serving.export import newest_version
from nli_layers.tasks.assess import assess
from nli_layers.tasks.publishing import objection
from nli_layers.tasks.task import Metrics, Task
from nli_layers.text.vocabulary import Vocabulary
from nli_layers.training.cluster import Cluster
from nli_layers.training.run_folder import Progress, RunFolder, RunRecord
from nli_layers.training.trainer import Objective, Trainer
from nli_layers.training.weights import copy_weights, quantize_like, seeded

if TYPE_CHECKING:
    from nli_apps.settings.shared import AppSettings

log = logging.getLogger(__name__)

TaskT = TypeVar("TaskT", bound=Task)

DesignT = TypeVar("DesignT")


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


class Plan(Protocol[TaskT]):
    """What an app gives a run, in the order in which the run asks for it."""

    @property
    def settings(self) -> "AppSettings": ...

    # From `build_note`.
    note: dict[str, str]

    def read_rows(self, labels: list[str] | None) -> Splits:
        """As the files have them. A resumed run gives the `labels` that it has stored."""

    def cleaned(self, rows: list[Row]) -> list[Row]:
        """The training rows, as they are to be learned."""

    def learn_vocabularies(self, rows: Sequence[Row]) -> dict[str, Vocabulary]:
        """None for a model that comes with its own."""

    def new_task(
        self, splits: Splits, vocabularies: Mapping[str, Vocabulary], kept: Mapping[str, Any]
    ) -> TaskT:
        """An untrained one, or one that is grown from the starting model.

        `kept` has the model's settings as a resumed run has stored them.
        """

    def model_like(self, task: TaskT) -> keras.Model:
        """One with the same layers and new weights."""

    def objective(self, task: TaskT, model: keras.Model, splits: Splits) -> TaskObjective[TaskT]:
        """`model` is the one to train: `task`'s own, or a copy."""


class Run(Generic[TaskT]):
    """Reads the rows and builds the model when it is made. It writes nothing before it trains.

    Of a cluster's workers, only the chief has the folder, and only it reports and exports.
    """

    def __init__(self, plan: Plan[TaskT], cluster: Cluster) -> None:
        self._started = time.monotonic()
        self.settings, self.cluster = plan.settings, cluster
        self.folder = RunFolder(Path(self.settings.run_dir))
        self.device, self.precision = choose_precision(self.settings.precision)
        identity = {"build": None, **self.settings.identity, **plan.note}
        identity["precision"] = self.precision
        stored = self._stored_record(plan, identity)

        with self._resuming() if stored else contextlib.nullcontext():
            splits = plan.read_rows(stored.labels if stored else None)
        digests, held_out = splits.digests(), []
        self._check_workers_agree(identity | digests)
        if stored:
            self.folder.check_same(stored.settings | stored.rows, identity | digests)
        if not splits.dev:
            splits = _with_dev_rows(splits, stored)
            held_out = list(map(row_key, splits.dev))
        self.splits = splits = splits._replace(train=plan.cleaned(splits.train))

        if stored:
            vocabularies = {k: Vocabulary(x.split(" ")) for k, x in stored.vocabularies.items()}
        else:
            vocabularies = plan.learn_vocabularies(splits.train)
        with seeded(self.settings.seed):
            task = plan.new_task(splits, vocabularies, stored.model if stored else {})
            model = self._training_copy(task.model, functools.partial(plan.model_like, task))
            self.objective = plan.objective(task, model, splits)
        self._record = RunRecord.of(
            identity, digests, splits.labels, task.settings["model"], held_out, vocabularies
        )
        self._resumes = stored is not None

    def train(self) -> TaskT:
        """Trains or resumes, reports on the best model, exports that and returns it."""
        with self._claimed():
            task, progress = self._fit()
            if self.cluster.is_chief:
                metrics = self._report(task, progress)
                self._export(task)
                write_json(self.folder.metrics, metrics)  # This marks the run as finished.
                log.info("Done in %.1f minutes.", (time.monotonic() - self._started) / 60)
        return task

    def fit(self) -> TaskT:
        """As `train`, without the report and the export."""
        with self._claimed():
            return self._fit()[0]

    def new_trainer(self) -> Trainer:
        return Trainer(self.objective, self.settings, self.folder, self.cluster)

    def _stored_record(self, plan: Plan[TaskT], identity: dict[str, Any]) -> RunRecord | None:
        """That of the run to resume, which must have these settings. The chief tells the others."""
        text = ""
        if self.cluster.is_chief and (stored := self.folder.read_record()):
            record = upgraded_run(stored, self.folder, plan, identity)
            self.folder.check_same(record.settings, identity)
            text = json.dumps(dataclasses.asdict(record))
        text = self.cluster.text_from_chief(text)
        return RunRecord(**json.loads(text)) if text else None

    @contextlib.contextmanager
    def _resuming(self) -> Iterator[None]:
        """Rows that are meant for another run may not even fit this one's labels."""
        try:
            yield
        except InputError as error:
            advice = f"{self.folder.path} holds a run to resume. A new one needs another `run_dir`."
            raise InputError(f"{error}\n{advice}") from error

    def _check_workers_agree(self, identity: dict[str, Any]) -> None:
        checksum = zlib.crc32(json.dumps(identity, sort_keys=True).encode())
        if self.cluster.total(self.cluster.from_chief(checksum) != checksum):
            raise InputError("The workers have different settings or rows. Give each the same.")

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        with self.folder.claimed() if self.cluster.is_chief else contextlib.nullcontext():
            if self.cluster.is_chief and not self._resumes:
                self.folder.write_record(self._record)
            yield
        # A worker that left before the chief had finished would take the cluster down.
        self.cluster.barrier()

    def _training_copy(self, model: keras.Model, build: Callable[[], keras.Model]) -> keras.Model:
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

    def _fit(self) -> tuple[TaskT, Progress]:
        """Gives the best model. Any other worker than the chief gets the last one."""
        objective, folder = self.objective, self.folder
        task, start = objective.task, objective.start
        _check_it_can_be_stored(task)
        if self.settings.init_from:
            log.info("Starting from %s, whose architecture is kept.", self.settings.init_from)
        dev_note = self._note_training_rows() if self.cluster.is_chief else ""
        trainer = self.new_trainer()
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

    def _report(self, task: Task, progress: Progress) -> Metrics:
        """Scores `task` on the test rows or, if there are none, on dev."""
        splits = self.splits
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

    def _export(self, task: TaskT) -> None:
        """TF Serving serves the highest version, so nothing worse or repeated goes on top."""
        if not self.settings.export_dir:
            return
        reason, objective = None, self.objective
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

    def _note_training_rows(self) -> str:
        """Stores which rows the model has learned from, and says if dev has any of them."""
        splits, init_from = self.splits, self.settings.init_from
        earlier = training_rows_of(Path(init_from) if init_from else None)
        if init_from and not earlier.size:
            log.info("Its own training rows are not known, so no count of shared rows has them.")
        hashes = np.union1d(row_hashes(splits.train), earlier)
        self.folder.save_training_rows(hashes)
        shared, rows = count_among(splits.dev, hashes), len(splits.dev)
        return f" ({shared:,} of the {rows:,} dev rows are also training rows)" if shared else ""


def _with_dev_rows(splits: Splits, stored: RunRecord | None) -> Splits:
    if stored:
        held_out = set(stored.held_out.split())
        train, dev = parted(splits.train, [row_key(row) in held_out for row in splits.train])
    else:
        train, dev = hold_out(splits.train)
    log.info("No `dev_data`, so %d training rows are held out.", len(dev))
    return splits._replace(train=train, dev=dev)


def build_note(build: Callable[..., Any], default: Callable[..., Any]) -> dict[str, str]:
    """What a run and a model folder store about a user's own function: its name."""
    while isinstance(build, functools.partial):
        build = build.func
    name = build.__name__ if inspect.isroutine(build) else type(build).__name__
    return {} if build is default else {"build": name}


def stored_design(kind: type[DesignT], start: Task, note: dict[str, str]) -> DesignT:
    """The design of a model to go on from, for the function that `note` names."""
    if ("build" in start.settings) != ("build" in note):
        maker = start.settings.get("build", "the app's own build_model")
        raise InputError(f"{start.folder} was built by {maker}. From Python, pass that as `build`.")
    with reading_stored(Path(start.folder or "", "config.json")):
        return kind(**start.settings["model"])


def _check_it_can_be_stored(task: Task) -> None:
    """A user's own model may hold a layer that does not load. That must show before training."""
    if "build" not in task.settings:
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            task.save(folder)
            task.load(folder)
        except (InputError, NotImplementedError, TypeError) as error:
            raise InputError(
                "The model that `build` makes cannot be stored and loaded. It may hold no Lambda "
                f"layer, and its own layers must be registered. {error.__cause__ or error}"
            ) from error
