"""Whether a trained model may go on top of the version that is being served."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.serving.batching import run_in_batches
from nli_layers.tasks.task import Task

# A model is clearly worse if it trails by this many standard errors (95%, one-sided).
CLEAR_ERRORS = 1.645
# Few rows make nothing significant, so it is also if it loses this share of the other's score.
CLEAR_SHARE = 0.1
# On fewer rows, a model that is twenty points worse would often pass by luck.
MIN_DEV_ROWS = 100

# Each row's score for its result, from 0 to 100.
RowScores = Callable[[Sequence[Row], Sequence[Result]], Sequence[float]]


def objection(version: Path, task: Task, dev: Sequence[Row], row_scores: RowScores) -> str | None:
    """Why `task` should not take the place of the export in `version`, if it should not."""
    pairs = [row.texts for row in dev]
    try:
        export = tf.saved_model.load(str(version))

        def serve(*texts: tf.Tensor, signature: str = "serving_default") -> Tensors:
            return export.signatures[signature](**dict(zip(task.example, texts, strict=True)))

        [explained] = run_in_batches(lambda *x: serve(*x, signature="explain"), pairs[:1], 1)
    except Exception:  # TensorFlow's loader has no one class of error.
        return f"{version} is no export of {task.name} that it can be compared with"
    if (labels := explained.get("labels", [])) != list(task.labels):
        return f"its labels are {', '.join(task.labels)}, but {version} has {', '.join(labels)}"
    old = np.array(row_scores(dev, run_in_batches(serve, pairs, task.batch_size)))
    new = np.array(row_scores(dev, task.predict(*zip(*pairs, strict=True))))
    if is_clearly_worse(new, old):
        return (
            f"it scores {new.mean():.1f} on {len(dev):,} dev rows, "
            f"where {version} scores {old.mean():.1f}"
        )
    if (rows := len(set(pairs))) < MIN_DEV_ROWS:
        return (
            f"{rows} different dev rows are too few to compare it with {version}, which takes "
            f"{MIN_DEV_ROWS}"
        )
    return None


def is_clearly_worse(new: np.ndarray, old: np.ndarray) -> bool:
    """By two models' scores on the same rows."""
    losses = old - new
    standard_error = losses.std() / np.sqrt(max(len(losses) - 1, 1))
    return bool(losses.mean() > min(CLEAR_ERRORS * standard_error, CLEAR_SHARE * old.mean()))
