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
from nli_layers.errors import InputError

CHECKPOINT_VERSION = 1


@dataclasses.dataclass
class Progress:
    """How far a run has come. With the seed, `step` fixes the position in the data."""

    step: int = 0
    # Fewer than planned after an early stop. The low-rate epochs follow these.
    main_epochs: int = 0
    best_score: float | None = None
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

    @contextlib.contextmanager
    def claimed(
        self, identity: dict[str, Any], defaults: Mapping[str, Any] | None = None
    ) -> Iterator[None]:
        """Holds the folder for the run whose settings and data `identity` describes.

        A setting that a stored run does not list had its value in `defaults`.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        strangers = [p for p in self.path.iterdir() if not p.name.startswith(".")]
        if strangers and not self._identity.exists():
            raise InputError(
                f"{self.path} is not empty and holds no run. Choose another --run_dir."
            )
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"Another process is training in {self.path}.") from error
        with lock:
            if self._checkpoint.exists() or self.model.exists():
                self._check_same(json.loads(json.dumps(identity)), defaults or {})
            else:
                write_json(self._identity, identity)
            for leftover in list(self.path.rglob(f"{STAGING_PREFIX}*")):
                shutil.rmtree(leftover, ignore_errors=True)
            yield

    def _check_same(self, identity: dict[str, Any], defaults: Mapping[str, Any]) -> None:
        before = {key: defaults[key] for key in identity if key in defaults}
        before |= json.loads(self._identity.read_bytes())
        changed = [key for key in before if before[key] != identity.get(key)]
        if changed:
            shown = "; ".join(f"{k}: {before[k]}, now {identity.get(k)}" for k in changed[:3])
            raise InputError(
                f"{self.path} holds a run with other settings or data ({shown}).\n"
                "Choose another --run_dir; --init_from goes on from a trained model."
            )

    def save(self, variables: Sequence[keras.Variable], progress: Progress) -> None:
        header = {"format_version": CHECKPOINT_VERSION, **dataclasses.asdict(progress)}
        with staged(self._checkpoint) as draft:
            np.savez(draft, *(v.numpy() for v in variables), progress=json.dumps(header))

    def restore(self, variables: Sequence[keras.Variable]) -> Progress | None:
        """Loads the checkpoint into `variables`, if there is one."""
        if not self._checkpoint.exists():
            return None
        with np.load(self._checkpoint) as saved:
            header = json.loads(saved["progress"].item())
            if header.pop("format_version") > CHECKPOINT_VERSION:
                raise InputError(f"{self._checkpoint} is from a newer nli_layers. Upgrade.")
            for number, variable in enumerate(variables):
                variable.assign(saved[f"arr_{number}"])
        return Progress(**header)
