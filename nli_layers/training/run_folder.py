"""A run's folder: what it was started with, and the checkpoint to go on from."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import filelock
import keras
import numpy as np

from nli_layers.atomic import STAGING_PREFIX, staged, write_json
from nli_layers.data.overlap import TRAINING_ROWS
from nli_layers.errors import InputError, reading_stored
from nli_layers.text.vocabulary import Vocabulary

CHECKPOINT_VERSION = 2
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


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What `run.json` holds: what makes a run this one, and what it chose when it began.

    A resumed run takes those choices over, so the rules that made them are free to change.

    Attributes:
        settings, rows: What a run must have to resume this one. The rows are known by digests.
        model: The model's own settings.
        held_out: The `row_key` of each training row that became a dev row, joined by spaces.
        vocabularies: The learned ones, by name, each with its tokens joined by spaces.
    """

    settings: dict[str, Any]
    rows: dict[str, str]
    labels: list[str]
    model: dict[str, Any]
    held_out: str
    vocabularies: dict[str, str]

    @classmethod
    def of(
        cls,
        settings: dict[str, Any],
        rows: dict[str, str],
        labels: list[str],
        model: dict[str, Any],
        held_out: Sequence[str],
        vocabularies: Mapping[str, Vocabulary],
    ) -> Self:
        joined = {name: " ".join(each.tokens) for name, each in vocabularies.items()}
        return cls(settings, rows, labels, model, " ".join(held_out), joined)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / "model"
        self.logs = path / "logs"
        self.metrics = path / "metrics.json"
        self.report = path / "report.html"
        self.record = path / "run.json"
        self._checkpoint = path / "checkpoint.npz"
        self.training_rows = path / TRAINING_ROWS

    def read_record(self) -> dict[str, Any] | None:
        """`run.json` as it is stored, in whatever format, if there is a run to resume."""
        if not (self._checkpoint.exists() or self.model.exists()) or not self.record.exists():
            return None
        with reading_stored(self.record):
            stored = json.loads(self.record.read_bytes())
            if stored.get("format_version", 1) > RUN_VERSION:
                raise InputError(f"{self.record} is from a newer nli_layers. Upgrade.")
            return stored

    def write_record(self, record: RunRecord) -> None:
        if self.read_record():
            raise InputError(f"Another process has begun to train in {self.path}.")
        write_json(self.record, {"format_version": RUN_VERSION} | dataclasses.asdict(record))

    def check_same(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        """Refuses to resume with other settings or rows than the run has stored."""
        now = json.loads(json.dumps(now))
        if changed := [key for key in now if before.get(key) != now[key]]:
            shown = "; ".join(f"{k}: {before.get(k)}, now {now[k]}" for k in changed[:3])
            raise InputError(
                f"{self.path} holds a run with other settings or data ({shown}).\n"
                "Choose another `run_dir`; `init_from` goes on from a trained model."
            )

    def save_training_rows(self, hashes: np.ndarray) -> None:
        with staged(self.training_rows) as draft:
            np.save(draft, hashes)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder, unless another process does or it has files of the user's."""
        self.path.mkdir(parents=True, exist_ok=True)
        strangers = [p for p in self.path.iterdir() if not p.name.startswith(".")]
        if strangers and not self.record.exists():
            raise InputError(
                f"{self.path} is not empty and holds no run.json. Choose another `run_dir`."
            )
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"Another process is training in {self.path}.") from error
        with lock:
            for leftover in list(self.path.rglob(f"{STAGING_PREFIX}*")):
                shutil.rmtree(leftover, ignore_errors=True)
            yield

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
