"""What a run shows while it trains: a progress bar, log lines and TensorBoard."""

import collections
import datetime
import logging
import math
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import rich.console
import rich.progress
import tensorflow as tf

log = logging.getLogger(__name__)

STEPS_PER_POINT = 20
# Where standard error is a file, a line this often stands in for the bar.
SECONDS_PER_LINE = 60


def dev_metrics(scores: Mapping[str, float]) -> dict[str, float]:
    return {f"dev_{name}": value for name, value in scores.items()}


def shown(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in metrics.items())


class Monitor:
    def __init__(self, logs: Path, first_step: int, dev_note: str) -> None:
        self._dev_note = dev_note
        self._writer = tf.summary.create_file_writer(str(logs))
        console = rich.console.Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._epoch: dict[str, list[float]] = collections.defaultdict(list)
        self._first_step = first_step
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()
        self._writer.close()

    def step(self, step: int, total: int, epoch: int, metrics: Mapping[str, float]) -> None:
        """Records the metrics of the step that brought the count to `step`."""
        for name, value in metrics.items():
            # Under loss scaling, a step that overflowed and was skipped has no finite norm.
            if math.isfinite(value):
                self._epoch[name].append(value)
        now = time.monotonic()
        recent = self._means(STEPS_PER_POINT)
        if step % STEPS_PER_POINT == 0:
            self._write("train", recent, step)
        if step == self._first_step + 1:
            self._started = now  # Tracing the first step says nothing about the pace.
        pace = (now - self._started) / max(step - self._first_step - 1, 1)
        left = datetime.timedelta(seconds=round(pace * (total - step)))
        status = f"epoch {epoch}, step {step}/{total}, loss {recent['loss']:.3f}, {left} left"
        self._bar.update(self._task, description=status, completed=step, total=total)
        if self._bar.disable and now - self._last_line > SECONDS_PER_LINE:
            self._last_line = now
            log.info(status)

    def end_epoch(self, step: int, epoch: int, dev: Mapping[str, float]) -> dict[str, float]:
        """Logs the epoch, and returns its metrics for the run's history."""
        self._write("train", self._means(STEPS_PER_POINT), step)
        self._write("dev", dev, step)
        metrics = self._means(0) | dev_metrics(dev)
        self._epoch.clear()
        log.info("Epoch %d: %s%s", epoch, shown(metrics), self._dev_note if dev else "")
        return {"epoch": epoch} | metrics

    def _means(self, last: int) -> dict[str, float]:
        return {name: statistics.fmean(values[-last:]) for name, values in self._epoch.items()}

    def _write(self, group: str, metrics: Mapping[str, float], step: int) -> None:
        with self._writer.as_default(step=step):
            for name, value in metrics.items():
                tf.summary.scalar(f"{group}/{name}", value)
