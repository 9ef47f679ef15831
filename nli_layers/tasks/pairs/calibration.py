"""Makes a classifier right as often as it says."""

import numpy as np
import scipy.optimize
import scipy.special

# The deviation of a normal prior on the temperature's logarithm. On a few dev rows that are all
# right, the plain fit would run to zero.
PRIOR_DEVIATION = 0.5


def fit_temperature(probabilities: np.ndarray, gold: np.ndarray) -> float:
    """The divisor of the logits that makes the labels `gold` likeliest (Guo and others 2017)."""
    logits = np.log(np.maximum(probabilities, 1e-30))

    def cost(log_temperature: float) -> float:
        scaled = scipy.special.log_softmax(logits / np.exp(log_temperature), axis=1)
        prior = (log_temperature / PRIOR_DEVIATION) ** 2 / 2
        return prior - scaled[np.arange(len(gold)), gold].sum()

    return round(float(np.exp(scipy.optimize.minimize_scalar(cost, bounds=(-3, 3)).x)), 4)
