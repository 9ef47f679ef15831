import math

import numpy as np
import pytest

from nli_layers.tasks.pairs.objective import fit_temperature


def test_the_temperature_turns_the_stated_odds_into_the_true_ones():
    # Odds of 9 to 1 are stated, and 3 to 1 hold.
    gold = np.array([0, 0, 0, 1] * 5000)
    temperature = fit_temperature(np.tile([0.9, 0.1], (len(gold), 1)), gold)
    assert temperature == pytest.approx(math.log(9) / math.log(3), abs=0.01)


def test_a_few_right_answers_do_not_make_a_model_certain():
    assert 0.6 < fit_temperature(np.tile([0.9, 0.1], (5, 1)), np.zeros(5, int)) < 1
