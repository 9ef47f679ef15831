"""The learning rate, and optimisers for gradients that are already summed over the replicas."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

if TYPE_CHECKING:
    from nli_apps.settings.shared import Training


def scheduled_rate(settings: "Training", step: int, steps_per_epoch: int) -> float:
    """The learning rate at a step of the main epochs, counted from zero."""
    total = settings.epochs * steps_per_epoch
    warmup_steps = int(settings.warmup * total)
    if step < warmup_steps:
        return settings.learning_rate * (step + 1) / warmup_steps
    done = (step - warmup_steps) / (total - warmup_steps)
    factors = {
        "constant": 1.0,
        "step": 0.5 ** (step // steps_per_epoch // settings.halve_every),
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - done,
    }
    return settings.learning_rate * factors[settings.schedule]


def new_optimizer(name: str, weight_decay: float, weights: Sequence[keras.Variable]) -> Any:
    """`adam` or `muon`. Either decays only the kernels."""
    decay = weight_decay or None
    if name == "muon":
        optimizer = Muon(weight_decay=decay, adam_weight_decay=decay)
    else:
        optimizer = FusedAdam(weight_decay=decay)
    optimizer.exclude_from_weight_decay([each for each in weights if "kernel" not in each.name])
    return optimizer


class _AlreadySummed:
    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        """The trainer has summed them over the replicas, in order to clip the sum."""
        return grads_and_vars


class Muon(_AlreadySummed, keras.optimizers.Muon):
    """Keras's Muon: it orthogonalises each matrix's update, and leaves the rest to Adam.

    Keras advises leaving the last layer to Adam too, but that scored no better (docs/results.md).
    """


class FusedAdam(_AlreadySummed, keras.optimizers.Adam):
    """Keras's Adam, with its variables and its formula, in one pass over each weight.

    Keras takes a dozen passes over a weight, which for an embedding costs as much as the model.
    """

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=tf.convert_to_tensor(learning_rate),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
