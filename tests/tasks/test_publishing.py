import numpy as np
import pytest

from nli_layers.tasks.publishing import is_clearly_worse


@pytest.mark.parametrize(
    ("both_right", "only_old", "only_new", "worse"),
    [
        (800, 60, 50, False),  # Ten rows behind, give or take 10.5.
        (800, 60, 35, True),  # Twenty-five behind, give or take 9.7.
        (2, 1, 0, True),
        (800, 0, 0, False),
        (2, 0, 1, False),
    ],
)
def test_a_model_is_clearly_worse_beyond_noise_or_by_a_tenth(both_right, only_old, only_new, worse):
    old, new = (
        np.repeat(scores, [both_right, only_old, only_new]) for scores in ([1, 1, 0], [1, 0, 1])
    )
    assert is_clearly_worse(100 * new, 100 * old) == worse
