import math
import pickle

import pandas
import pytest
import tensorflow as tf

from nli_layers.tasks import PairClassifier, Summarizer
from tests.manual import ROOT


@pytest.fixture(scope="module", params=[PairClassifier, Summarizer], ids=lambda kind: kind.name)
def task(request):
    return request.param.load(ROOT / f"tests/serving/stored/{request.param.name}_format_1")


def test_missing_values_numbers_and_lone_surrogates_are_read_as_in_a_file(task):
    odd = pandas.Series([None, math.nan, pandas.NA, 12, "a\ud83d b"], index=list("edcba"))
    plain = ["", "", "", "12", "a\ufffd b"]
    results = task.predict(odd, odd)
    assert results == task.predict(plain, plain)
    assert ["empty" in result.get("error", "") for result in results] == [True] * 3 + [False] * 2


def test_a_task_that_has_predicted_can_be_pickled(task):
    results = task.predict(*task.example.values())
    assert pickle.loads(pickle.dumps(task)).predict(*task.example.values()) == results


def test_tf32_is_off_in_prediction_and_on_again_afterwards(task, monkeypatch):
    is_on = tf.config.experimental.tensor_float_32_execution_enabled
    monkeypatch.setattr(task, "_traced_serve", lambda *_: {"tf32": tf.constant([is_on()])})
    assert task.predict(["a"], ["b"]) == [{"tf32": False}] and is_on()


def test_a_summary_from_broken_weights_is_an_error_and_valid_json():
    task = Summarizer.load(ROOT / "tests/serving/stored/autosum_format_1")
    bias = task.parts.decoder.token_bias
    bias.assign(bias * math.nan)
    [result] = task.predict(["异响"], ["技师说：换刹车片。"])
    assert (result["summary"], result["score"]) == ("", -1e9) and "NaN" in result["error"]


def test_a_table_of_one_column_is_that_column_and_any_other_is_refused(task):
    rows = pandas.DataFrame(task.example)
    first, second = rows.columns
    expected = task.predict(*task.example.values())
    assert task.predict(rows[[first]], rows[[second]].to_numpy()) == expected
    for wrong in (rows, task.example, {"a", "b"}, "ab"):
        with pytest.raises(ValueError, match="Expected a list of texts, or one column"):
            task.predict(wrong, wrong)
