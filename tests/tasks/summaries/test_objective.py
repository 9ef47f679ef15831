import numpy as np
import pytest
import tensorflow as tf

from nli_apps.settings.autosum import AutosumSettings
from nli_layers.data.rows import Row
from nli_layers.data.splits import Splits
from nli_layers.tasks import Summarizer
from nli_layers.tasks.summaries.objective import SummaryObjective, summary_examples
from nli_layers.training.cluster import Share
from tests.shipped import PRESETS

ROWS = [Row(("", "换0W-99机油"), "换0W-99"), Row(("抖动", "检查火花塞"), "检查火花塞")]


@pytest.fixture(scope="module")
def task():
    return Summarizer.load(PRESETS / "autosum")


def test_a_target_copies_by_place_and_a_cut_one_has_no_end(task):
    batch = summary_examples(task, ROWS, max_tokens=3).batch(np.arange(2))
    ids = task.vocabulary.tokens.index
    assert batch["target"].tolist() == [
        [ids("[CLS]"), ids("换"), len(task.vocabulary) + 3, ids("[SEP]")],
        [ids("[CLS]"), ids("检"), ids("查"), ids("火")],
    ]


def test_the_loss_leaves_out_padding_and_weighs_the_end_token(task, monkeypatch):
    log_probs = -tf.constant([[1.0, 2, 3, 100, 100, 100], [1, 1, 1, 1, 1, 4]])
    attention = tf.one_hot([[0, 0, 1, 1, 1, 1], [0, 1, 2, 3, 4, 4]], 9)
    decoder = task.model.get_layer("decoder")
    monkeypatch.setattr(decoder, "log_likelihood", lambda *_, training: (log_probs, attention))
    settings = AutosumSettings.of({"end_weight": 2, "coverage_weight": 0.5})
    batch = summary_examples(task, ROWS, max_tokens=64).batch(np.arange(2))
    metrics = SummaryObjective(
        task, task.model, None, Splits(ROWS, ROWS, [], []), settings
    ).metrics(batch, Share.of(2), 0, 0.0)
    assert float(metrics["loss"] - metrics["extraction_loss"]) == pytest.approx(
        (1 + 2 + 6 + 5 + 8) / 11 + 0.5 * 2 / 9
    )


def test_no_marker_reaches_the_user_even_from_a_model_that_prefers_one(task):
    bias = task.model.get_layer("decoder").token_bias
    before = bias.numpy().copy()
    bias.assign(before + 50 * (np.arange(len(before)) < 3))
    [result] = task.changed(decoding="beam", beam_width=2).predict(["𠮷"], ["技师说：𠮷𠮷"])
    bias.assign(before)
    assert result["summary"] and "[" not in result["summary"]
