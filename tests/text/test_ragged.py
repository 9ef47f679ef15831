import tensorflow as tf
from hypothesis import given, strategies

from nli_layers.text.ragged import masked, row_ids


@given(strategies.lists(strategies.lists(strategies.integers(0, 9)), min_size=1))
def test_they_give_what_tensorflows_own_give(rows):
    values = tf.ragged.constant(rows, tf.int32, ragged_rank=1)
    assert row_ids(values).numpy().tolist() == values.value_rowids().numpy().tolist()
    assert masked(values, values.values > 4).to_list() == [[x for x in r if x > 4] for r in rows]
