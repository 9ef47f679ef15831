"""The training loop that both apps use."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Batch, Examples, Tensors
from nli_layers.errors import InputError
from nli_layers.training.cluster import Cluster, Share, sum_over_replicas
from nli_layers.training.monitor import Monitor, dev_metrics, shown
from nli_layers.training.optimizers import new_optimizer, scheduled_rate
from nli_layers.training.run_folder import Progress, RunFolder

if TYPE_CHECKING:
    from nli_apps.settings.shared import Training

log = logging.getLogger(__name__)

SECONDS_PER_CHECKPOINT = 120

NARROWEST = 64


class Objective(Protocol):
    """What a task gives the trainer."""

    model: keras.Model
    examples: Examples

    def metrics(self, batch: Tensors, share: Share, step: tf.Tensor, done: tf.Tensor) -> Tensors:
        """The `loss` and other scalars to watch, each from `share.mean`.

        `batch` holds the share's rows. `done` runs from 0 to 1 over the run.
        """

    def dev_scores(self) -> dict[str, float]:
        """Scores on the dev rows. The model with the highest first one is kept."""

    def after_step(self, step: int) -> None:
        """A chance to show something."""

    def save(self, folder: Path) -> None:
        """Writes the model as `dev_scores` has just scored it."""


class Trainer:
    """Trains, keeps the best model in the run folder, and resumes where a run was stopped."""

    def __init__(
        self,
        objective: Objective,
        settings: "Training",
        run: RunFolder,
        cluster: Cluster | None = None,
    ) -> None:
        self.objective, self.settings, self.run = objective, settings, run
        self.examples = examples = objective.examples
        self.cluster = cluster or Cluster()
        if settings.deterministic and (
            self.cluster.replicas > 1 or tf.config.list_physical_devices("GPU")
        ):
            raise InputError("`deterministic` needs a run on one CPU, with no GPU in sight.")
        self.batch_size = min(settings.batch_size, math.ceil(len(examples) / settings.min_batches))
        self.steps_per_epoch = math.ceil(len(examples) / self.batch_size)
        model = objective.model
        with self.cluster.strategy.scope():
            self.optimizer = self._unscaled = new_optimizer(
                settings.optimizer, settings.weight_decay, model.trainable_variables
            )
            if model.dtype_policy.name == "mixed_float16":
                self.optimizer = keras.optimizers.LossScaleOptimizer(self._unscaled)
            self.optimizer.build(model.trainable_variables)
        # Unlike `weights`, `variables` includes dropout's seed state.
        self._state = [*model.variables, *self.optimizer.variables]
        self.progress = self._restore()
        self.step = TracedStep(
            self._update, examples.looped, self.batch_size, deterministic=settings.deterministic
        )

    @property
    def total_steps(self) -> int:
        return (self.progress.main_epochs + self.settings.final_epochs) * self.steps_per_epoch

    def train(
        self, score_start: Callable[[], dict[str, float]] | None = None, dev_note: str = ""
    ) -> Progress:
        """Trains to the end.

        Args:
            score_start: Gives the dev scores of a starting model. No epoch is then saved unless
                it beats them.
            dev_note: Shown beside the dev scores.
        """
        progress = self.progress
        if score_start and not progress.step and self.cluster.is_chief:
            progress.starting_scores = score_start()
        if progress.starting_scores:
            log.info(
                "The starting model: %s%s", shown(dev_metrics(progress.starting_scores)), dev_note
            )
        if progress.step:
            log.info(
                "Resuming %s at step %d of %d.", self.run.path, progress.step, self.total_steps
            )
        monitoring = (
            Monitor(self.run.logs, progress.step, dev_note) if self.cluster.is_chief else None
        )
        with monitoring or contextlib.nullcontext(), _stop_requests() as stop_requested:
            saved_at = time.monotonic()
            for epoch, batch in self.batches():
                metrics = self.train_on(batch, epoch)
                ends_epoch = progress.step % self.steps_per_epoch == 0
                if monitoring:
                    monitoring.step(progress.step, self.total_steps, epoch, metrics)
                    self.objective.after_step(progress.step)
                    if ends_epoch:
                        dev = self._check_dev(epoch)
                        progress.history.append(monitoring.end_epoch(progress.step, epoch, dev))
                if ends_epoch:
                    progress.main_epochs = int(self.cluster.from_chief(progress.main_epochs))
                stop = self.cluster.total(stop_requested())
                due = ends_epoch or stop or time.monotonic() - saved_at > SECONDS_PER_CHECKPOINT
                if due and self.cluster.is_chief:
                    self.run.save(self._state, progress)
                    saved_at = time.monotonic()
                if stop:
                    self.cluster.barrier()  # No worker leaves before the chief has saved.
                    log.info("Saved at step %d. The same command resumes.", progress.step)
                    raise KeyboardInterrupt
        return progress

    def _restore(self) -> Progress:
        """Only the chief needs the checkpoint: it tells the other workers."""
        cluster = self.cluster
        stored = self.run.restore(self._state) if cluster.is_chief else None
        progress = stored or Progress(main_epochs=self.settings.epochs)
        position = cluster.from_chief([progress.step, progress.main_epochs])
        progress.step, progress.main_epochs = map(int, position)
        if progress.step and cluster.workers > 1:
            for variable in self._state:
                variable.assign(cluster.from_chief(variable.numpy()).astype(variable.dtype))
        return progress

    def batches(self) -> Iterator[tuple[int, Batch]]:
        """The batches still to come, each with its epoch, counted from one."""
        settings = self.settings
        while self.progress.step < self.total_steps:
            finished, position = divmod(self.progress.step, self.steps_per_epoch)
            random = np.random.default_rng([settings.seed, finished])
            batches = self.examples.bucketed(
                self.batch_size, random, finished, settings.pool_batches
            )
            for rows in batches[position:]:
                yield finished + 1, self.examples.batch(rows)

    def train_on(self, batch: Batch, epoch: int) -> dict[str, float]:
        """Takes one step, and gives its metrics."""
        step, settings = self.progress.step, self.settings
        if epoch > self.progress.main_epochs:
            rate = settings.final_learning_rate
        else:
            rate = scheduled_rate(settings, step, self.steps_per_epoch)
        done = min(step / (settings.epochs * self.steps_per_epoch), 1.0)
        metrics = {name: float(x) for name, x in self.step(batch, step, done, rate).items()}
        # Loss scaling skips a step whose gradients overflow; without it they were applied.
        applied = metrics["gradient_norm"] if self.optimizer is self._unscaled else 0.0
        if not math.isfinite(metrics["loss"] + applied):
            model = self.run.model
            kept = f"{model} keeps the best model so far. " if model.exists() else ""
            raise InputError(
                f"The loss or its gradient is not finite at step {step + 1}. "
                f"{kept}Try a lower `learning_rate`."
            )
        self.progress.step += 1
        return metrics | {"learning_rate": rate}

    def _update(self, batch: Tensors, step: tf.Tensor, done: tf.Tensor, rate: tf.Tensor) -> Tensors:
        """One step, on one device or on many. Each replica takes its own rows of `batch`."""

        def on_replica() -> Tensors:
            share = Share.of(tf.shape(next(iter(batch.values())))[0])
            own = {name: tf.gather(column, share.rows) for name, column in batch.items()}
            weights = self.objective.model.trainable_variables
            scale = self.optimizer.scale_loss(tf.constant(1.0))
            with tf.GradientTape() as tape:
                metrics = self.objective.metrics(own, share, step, done)
                for penalty in self.objective.model.losses:  # Such as a layer's regulariser.
                    metrics["loss"] += share.mean(tf.cast(penalty, tf.float32))
                scaled_loss = metrics["loss"] * scale
            # Dense, since a sparse gradient repeats rows and so has another norm.
            gradients = [
                tf.zeros(weight.shape) if found is None else tf.convert_to_tensor(found)
                for found, weight in zip(tape.gradient(scaled_loss, weights), weights, strict=True)
            ]
            gradients, metrics = sum_over_replicas((gradients, metrics))
            norm = tf.linalg.global_norm(gradients) / scale
            self.optimizer.apply(self._clipped(gradients, norm), weights)
            return metrics | {"gradient_norm": norm}

        strategy = self.cluster.strategy
        self._unscaled.learning_rate = rate
        each = strategy.run(tf.autograph.experimental.do_not_convert(on_replica))
        return strategy.experimental_local_results(each)[0]

    def _clipped(self, gradients: list[tf.Tensor], norm: tf.Tensor) -> list[tf.Tensor]:
        limit = self.settings.clip_norm

        def scaled() -> list[tf.Tensor]:
            factor = limit / tf.maximum(norm, limit)
            return [gradient * factor for gradient in gradients]

        if not limit:
            return gradients
        if self.settings.deterministic:
            return scaled()  # See `_refuse_branches`.
        # Most steps are within the limit, and are spared a pass over the gradients.
        return tf.cond(norm > limit, scaled, lambda: gradients)

    def _check_dev(self, epoch: int) -> dict[str, float]:
        """Scores the model if that is due, keeps it if it is the best, and stops early if stale."""
        progress, settings = self.progress, self.settings
        if epoch % settings.dev_every and epoch < progress.main_epochs:
            return {}
        scores = self.objective.dev_scores()
        score = next(iter(scores.values()))
        best = -math.inf if progress.best_score is None else progress.best_score
        progress.checks_since_best = 0 if score > best else progress.checks_since_best + 1
        # On few dev rows ties are common, and the later model has learned more.
        if score >= best:
            progress.best_score = score
            start = progress.starting_scores
            if not start or score > next(iter(start.values())):
                self.objective.save(self.run.model)
                progress.best_epoch = epoch
        if 0 < settings.patience <= progress.checks_since_best and epoch < progress.main_epochs:
            log.info("Stopping early: %d dev checks brought no gain.", settings.patience)
            progress.main_epochs = epoch
        return scores


@contextlib.contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Defers Ctrl-C and SIGTERM to the end of a step, and yields a test for whether one came."""
    requested = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    handlers = {number: signal.signal(number, lambda *_: requested.set()) for number in numbers}
    try:
        yield requested.is_set
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class TracedStep:
    """Calls `update(batch, step, done, rate)`.

    The gradient of a loop fetches every size that was unknown at tracing from the GPU, at every
    turn. So on a GPU, the columns that a loop reads whole are padded to a power of two.

    Args:
        looped: The names of those columns, which are equally wide.
        batch_size: An epoch's one shorter batch is not worth a graph of its own.
        deterministic: Whether the ops run one after another. Otherwise the order in which three
            or more gradients are summed, and so their rounding, depends on timing.
    """

    def __init__(
        self,
        update: Callable[..., Tensors],
        looped: Collection[str],
        batch_size: int,
        *,
        deterministic: bool = False,
    ) -> None:
        self._update, self._batch_size = update, batch_size
        self._executor = "SINGLE_THREADED_EXECUTOR" if deterministic else ""
        self._looped = looped if tf.config.list_physical_devices("GPU") else ()
        self._functions: dict[int | None, tf.types.experimental.PolymorphicFunction] = {}

    def __call__(self, batch: Batch, step: int, done: float, rate: float) -> Tensors:
        if width := self._fixed_width(batch):
            batch = batch | {
                name: np.pad(batch[name], ((0, 0), (0, width - batch[name].shape[1])))
                for name in self._looped
            }
        with tf.experimental.function_executor_type(self._executor):
            return self.function_for(batch)(batch, step, done, rate)

    def function_for(self, batch: Batch) -> Callable[..., Tensors]:
        width = self._fixed_width(batch)
        if width not in self._functions:
            rows = self._batch_size if width else None
            specs = {
                name: tf.TensorSpec([rows, width if name in self._looped else None], column.dtype)
                for name, column in batch.items()
            }
            scalars = [tf.TensorSpec([], kind) for kind in (tf.int32, tf.float32, tf.float32)]
            self._functions[width] = tf.function(
                self._update, input_signature=[specs, *scalars], autograph=False
            )
            if self._executor:
                _refuse_branches(self._functions[width].get_concrete_function().graph)
        return self._functions[width]

    def _fixed_width(self, batch: Batch) -> int | None:
        if not self._looped:
            return None
        rows, width = batch[next(iter(self._looped))].shape
        return max(NARROWEST, 1 << (width - 1).bit_length()) if rows == self._batch_size else None


def _refuse_branches(graph: tf.Graph) -> None:
    """At a `tf.cond` the single-threaded executor waits for another thread, perhaps for ever."""
    whole = graph.as_graph_def()
    nodes = [*whole.node, *(node for each in whole.library.function for node in each.node_def)]
    if any(node.op.removeprefix("Stateless") in ("If", "Case") for node in nodes):
        raise InputError(
            "`deterministic` cannot run a step that branches, as loss scaling does under "
            "`precision=mixed_float16`."
        )
