import collections

import keras
import pytest
import tensorflow as tf

from nli_layers import Encoded
from nli_layers.tasks import Summarizer
from nli_layers.tasks.summaries.consensus import (
    agreed_extract,
    agreement,
    as_judges,
    consensus,
    sample,
)
from nli_layers.text.vocabulary import MARKERS, Vocabulary
from tests.shipped import sample_pairs
from tests.tasks.summaries.reading import FORM, texts


def test_agreement_is_the_competitions_score_against_each_sample():
    scores = agreement(tf.constant(["甲乙 丙", ""]), tf.constant(["甲丙丁戊", ""]))
    precision, recall = 2 / 3, 2 / 4
    f = 2.44 * precision * recall / (recall + 1.44 * precision)
    assert scores.numpy().tolist() == pytest.approx([f / 2, 0])


def extract_of(answer, samples, padding=0):
    judges = as_judges(tf.constant(samples), padding)
    return texts(agreed_extract(tf.constant([""]), tf.constant([answer]), judges, FORM, 64)[0])[0]


def test_the_candidate_nearest_to_the_samples_wins():
    samples = ["换火花塞", "先查油路。换火花塞。", "先查油路。换火花塞了"]
    extract = extract_of("查油路。我看看图片再说吧。换火花塞", samples)
    assert extract == "查油路。换火花塞。"
    best, _ = consensus(tf.constant([extract, *samples]), tf.constant(samples))
    assert [extract, *samples][best] == "先查油路。换火花塞。"


def test_padding_favours_the_longer_extract():
    short, long = (extract_of("换火花塞。再看看油路。", ["换火花塞。查油"], n) for n in (0, 30))
    assert (short, long) == ("换火花塞。", "换火花塞。再看看油路。")


class Table:
    """Writes the markers or `a`, `b` and `c` with fixed probabilities."""

    embedding, pointer = keras.layers.Embedding(7, 1), False

    def start(self, source, max_length):
        return tf.zeros([1]), None

    def branch(self, state, constants, width, length):
        return tf.zeros([width]), constants

    def step(self, ids, state, constants):
        probabilities = tf.constant([[0.0, 0.0, 0.0, 0.1, 0.45, 0.3, 0.15]])
        return tf.tile(tf.math.log(probabilities), [tf.size(ids), 1]), state, None


def test_samples_follow_the_model_and_cutting_the_tail_does_not_shorten_them(monkeypatch):
    monkeypatch.setattr("nli_layers.tasks.summaries.consensus.CHOICES", 2)
    source = Encoded(None, tf.ones([1, 1], tf.int32), None)
    vocabulary, seed = Vocabulary([*MARKERS, *"abc"]), keras.random.SeedGenerator(0)
    ids = sample(Table(), source, vocabulary, 20_000, 2, seed).numpy()
    shares = {k: n / len(ids) for k, n in collections.Counter(ids[:, 0].tolist()).items()}
    assert shares == pytest.approx({0: 0.1, 4: 0.54, 5: 0.36}, abs=0.01)
    assert not ids[ids[:, 0] == 0].any()


def test_a_row_gets_the_same_bits_in_any_batch():
    task, pairs = Summarizer.load().changed(decoding="consensus"), sample_pairs("autosum")[:5]
    alone = [task.predict([question], [answer])[0] for question, answer in pairs]
    assert task.predict(*zip(*pairs, strict=True)) == alone
    assert all(0 < result["score"] <= 1 for result in alone)
