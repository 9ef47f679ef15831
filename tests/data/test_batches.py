import numpy as np
import tensorflow as tf

from nli_layers.data.batches import Examples
from nli_layers.data.rows import Row


def examples(texts):
    def encode(a, b, _):
        return {
            "a": tf.strings.unicode_decode(a, "UTF-8"),
            "b": tf.strings.unicode_decode(b, "UTF-8"),
        }

    return Examples(encode, [Row(pair) for pair in texts], ("a", "b"))


def test_a_batch_is_padded_to_its_own_longest():
    batch = examples([("abc", "a"), ("b", "bb"), ("cc", "c")]).batch(np.array([2, 1]))
    assert batch["a"].tolist() == [[99, 99], [98, 0]] and batch["b"].tolist() == [[99, 0], [98, 98]]


def test_an_epoch_has_every_row_once_with_little_padding_in_a_new_order():
    lengths = np.random.default_rng(0).integers(1, 40, (5003, 2))
    rows = examples([("x" * a, "y" * b) for a, b in lengths])
    first, second = (rows.bucketed(16, np.random.default_rng(seed)) for seed in (1, 2))
    assert len(first) == 313 and sorted(np.concatenate(first)) == list(range(5003))
    cells = sum(ids.size for batch in first for ids in rows.batch(batch).values())
    assert cells < 1.15 * lengths.sum()  # Random batches would have 1.9 times.
    assert not {frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}


def test_a_larger_pool_leaves_less_padding():
    lengths = np.random.default_rng(0).integers(1, 40, (5003, 2))
    rows = examples([("x" * a, "y" * b) for a, b in lengths])
    batches = rows.bucketed(4, np.random.default_rng(1), pool_batches=2000)
    assert sorted(np.concatenate(batches)) == list(range(5003))
    cells = sum(ids.size for batch in batches for ids in rows.batch(batch).values())
    assert cells < 1.03 * lengths.sum()  # The default pool has 1.08 times.


def test_weighted_rows_take_turns():
    def encode(a, *_):
        return {"a": tf.strings.unicode_decode(a, "UTF-8")}

    rows = [Row(("x", ""), weight=weight) for weight in [2] * 3 + [0.25] * 8]
    weighted, random = Examples(encode, rows, ("a", "a")), np.random.default_rng(0)
    epochs = [np.concatenate(weighted.bucketed(3, random, epoch)) for epoch in range(4)]
    assert [len(epoch) for epoch in epochs] == [len(weighted)] * 4 == [8] * 4
    assert np.bincount(np.concatenate(epochs)).tolist() == [8] * 3 + [1] * 8
