"""A run's folder: what it was started with, and the checkpoint to go on from."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import keras
import numpy as np

from nli_layers.atomic import STAGING_PREFIX, staged, write_json
from nli_layers.errors import InputError, reading_stored

CHECKPOINT_VERSION = 2
# That of `run.json`. A stored run goes on reading its rows as its version did, which
# docs/development.md describes.
RUN_VERSION = 3


@dataclasses.dataclass
class Progress:
    """How far a run has come. With the seed, `step` fixes the position in the data."""

    step: int = 0
    # Fewer than planned after an early stop. The low-rate epochs follow these.
    main_epochs: int = 0
    # The dev scores of the model that the run started from, if that one may be kept.
    starting_scores: dict[str, float] | None = None
    # The best among the epochs.
    best_score: float | None = None
    # That of the model to keep: 0 while none has beaten the starting model.
    best_epoch: int = 0
    checks_since_best: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.logs = path / "logs"
        self.metrics = path / "metrics.json"
        self.report = path / "report.html"
        self._identity = path / "run.json"
        self._checkpoint = path / "checkpoint.npz"
        self.training_rows = path / "training_rows.npy"

    def format_version(self) -> int:
        """That of the run in this folder, or else of a new one."""
        return (
            self._stored_identity().get("format_version", 1) if self._is_stored() else RUN_VERSION
        )

    def predates(self, setting: str) -> bool:
        """Whether the run in this folder was started before `setting` existed."""
        return self._is_stored() and setting not in self._stored_identity()

    def save_training_rows(self, hashes: np.ndarray) -> None:
        with staged(self.training_rows) as draft:
            np.save(draft, hashes)

    @contextlib.contextmanager
    def claimed(self, identity: dict[str, Any], implied: Mapping[str, Any]) -> Iterator[None]:
        """Holds the folder for the run whose settings and data `identity` describes.

        A setting that a stored run does not list had its value in `implied`.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        strangers = [p for p in self.path.iterdir() if not p.name.startswith(".")]
        if strangers and not self._identity.exists():
            raise InputError(
                f"{self.path} is not empty and holds no run.json. Choose another `run_dir`."
            )
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"Another process is training in {self.path}.") from error
        with lock:
            if self._is_started():
                self._check_same(json.loads(json.dumps(identity)), implied)
            else:
                write_json(self._identity, {"format_version": RUN_VERSION} | identity)
            for leftover in list(self.path.rglob(f"{STAGING_PREFIX}*")):
                shutil.rmtree(leftover, ignore_errors=True)
            yield

    def _is_started(self) -> bool:
        return self._checkpoint.exists() or self.model.exists()

    def _is_stored(self) -> bool:
        return self._is_started() and self._identity.exists()

    def _stored_identity(self) -> dict[str, Any]:
        with reading_stored(self._identity):
            stored = json.loads(self._identity.read_bytes())
            if stored.get("format_version", 1) > RUN_VERSION:
                raise InputError(f"{self._identity} is from a newer nli_layers. Upgrade.")
            return stored

    def _check_same(self, identity: dict[str, Any], implied: Mapping[str, Any]) -> None:
        before = {**implied, **self._stored_identity()}
        changed = [key for key in identity if before.get(key) != identity[key]]
        if changed:
            shown = "; ".join(f"{k}: {before.get(k)}, now {identity[k]}" for k in changed[:3])
            raise InputError(
                f"{self.path} holds a run with other settings or data ({shown}).\n"
                "Choose another `run_dir`; `init_from` goes on from a trained model."
            )

    def save(self, variables: Sequence[keras.Variable], progress: Progress) -> None:
        header = {"format_version": CHECKPOINT_VERSION, **dataclasses.asdict(progress)}
        with staged(self._checkpoint) as draft:
            np.savez(draft, *(v.numpy() for v in variables), progress=json.dumps(header))

    def restore(self, variables: Sequence[keras.Variable]) -> Progress | None:
        """Loads the checkpoint into `variables`, if there is one."""
        if not self._checkpoint.exists():
            return None
        with reading_stored(self._checkpoint), np.load(self._checkpoint) as saved:
            header = json.loads(saved["progress"].item())
            if header.pop("format_version") > CHECKPOINT_VERSION:
                raise InputError(f"{self._checkpoint} is from a newer nli_layers. Upgrade.")
            values = [saved[f"arr_{number}"] for number in range(len(saved) - 1)]
            if [x.shape for x in values] != [tuple(x.shape) for x in variables]:
                raise InputError(
                    f"{self._checkpoint} holds another model than this run builds. Has the model "
                    "in `init_from` been replaced since the run started? It needs the earlier one."
                )
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            return Progress(**header)


def training_rows_of(model: Path | None) -> np.ndarray:
    """The sorted hashes of the rows that a model was trained on. Only its run folder has them."""
    run = RunFolder(model.resolve().parent) if model else None
    if not (model and run and run.model == model.resolve() and run.training_rows.exists()):
        return np.empty(0, "uint64")
    with reading_stored(run.training_rows):
        return np.load(run.training_rows)
