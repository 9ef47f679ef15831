"""How a run trains."""

import dataclasses
import math


@dataclasses.dataclass(frozen=True)
class TrainingSettings:
    """The apps' settings of these names explain."""

    epochs: int
    batch_size: int
    min_batches: int
    pool_batches: int
    optimizer: str
    learning_rate: float
    schedule: str
    warmup: float
    halve_every: int
    final_epochs: int
    final_learning_rate: float
    weight_decay: float
    clip_norm: float
    patience: int
    dev_every: int
    seed: int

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
