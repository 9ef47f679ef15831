"""How a run trains."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

SettingsT = TypeVar("SettingsT")


def settings_from(values: Mapping[str, Any], kind: type[SettingsT], **fixed: Any) -> SettingsT:
    """A dataclass whose fields, apart from those in `fixed`, are the `values` of the same names."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: values[name] for name in names & set(values)} | fixed)


@dataclasses.dataclass(frozen=True)
class TrainingSettings:
    """The flags of these names explain each setting."""

    epochs: int = 10
    batch_size: int = 64
    pool_batches: int = 100
    learning_rate: float = 0.001
    schedule: str = "constant"
    warmup: float = 0.0
    halve_every: int = 2
    final_epochs: int = 0
    final_learning_rate: float = 0.00001
    clip_norm: float = 5.0
    patience: int = 0
    dev_every: int = 1
    seed: int = 0

    def rate(self, step: int, steps_per_epoch: int) -> float:
        """The learning rate at a step of the main epochs, counted from zero."""
        total = self.epochs * steps_per_epoch
        warmup_steps = int(self.warmup * total)
        if step < warmup_steps:
            return self.learning_rate * (step + 1) / warmup_steps
        done = (step - warmup_steps) / (total - warmup_steps)
        factors = {
            "constant": 1.0,
            "step": 0.5 ** (step // steps_per_epoch // self.halve_every),
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "linear": 1 - done,
        }
        return self.learning_rate * factors[self.schedule]
