import statistics

import pytest

from tests.apps.running import steps, trainer
from tests.shipped import READERS, sample

SHARED = {"units": 8, "embedding_width": 8, "dropout": 0, "batch_size": 6, "learning_rate": 0.01}
OWN = {
    "snli": {"architecture": "attention", "head_dropout": 0, "head_units": 16, "min_count": 1},
    "autosum": {"attention_units": 8, "question_characters": 10, "answer_characters": 30},
}


@pytest.mark.parametrize("app", OWN)
def test_both_mixed_policies_train_to_the_float32_loss(app):
    rows = [(*row.texts, row.target) for row in READERS[app].labelled(sample(app, "train"), "")]

    def losses(precision):
        run = trainer(app, rows[:36], epochs=10, precision=precision, **SHARED, **OWN[app])
        encoder = run.objective.model.get_layer("encoder")
        assert encoder.compute_dtype == precision.removeprefix("mixed_")
        each = [metrics["loss"] for metrics in steps(run)]
        return statistics.fmean(each[:6]), statistics.fmean(each[-6:])

    first, last = losses("float32")
    assert last < 0.8 * first
    for precision in ("mixed_float16", "mixed_bfloat16"):
        assert 0 < abs(losses(precision)[1] - last) < 0.1 * (first - last)
