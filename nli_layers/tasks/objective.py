"""What the tasks' training objectives share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar

import keras

from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.tasks.task import Task

TaskT = TypeVar("TaskT", bound=Task)


def sides(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    return [row.texts[0] for row in rows], [row.texts[1] for row in rows]


def predict_rows(task: Task, rows: Sequence[Row]) -> list[Result]:
    return task.predict(*sides(rows))


class TaskObjective(Generic[TaskT]):
    """Trains `model` for `task`.

    Under mixed precision or on several devices, `model` is a twin of the task's own, which stays
    plain and float32: that one is scored, stored and exported.
    """

    def __init__(self, task: TaskT, model: keras.Model, dev_rows: Sequence[Row]) -> None:
        self.task, self.model, self.dev_rows = task, model, dev_rows

    def current_task(self) -> TaskT:
        """The task, with the weights that training has reached."""
        if self.model is not self.task.model:
            self.task.model.set_weights(self.model.get_weights())
        return self.task

    def dev_scores(self) -> dict[str, float]:
        return self.scores_of(self.current_task())

    def scores_of(self, task: TaskT) -> dict[str, float]:
        """Any model's figures on the dev rows."""
        raise NotImplementedError

    def after_step(self, step: int) -> None:
        """Shows nothing, unless a task has something to show."""

    def save(self, folder: Path) -> None:
        self.current_task().save(folder)
