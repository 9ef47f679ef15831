"""Long premises, long pairs and labelling without training."""

import numpy as np
import pytest
import tensorflow as tf

from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.evidence import find_evidence
from nli_layers.tasks.pairs.network import in_groups
from tests.apps.running import trainer
from tests.shipped import sample_pairs

FILLER = " ".join(dict.fromkeys(premise for premise, _ in sample_pairs("snli")))


@pytest.fixture(scope="module")
def preset():
    return PairClassifier.load()


def evidence(premise, hypothesis, long_premise=0):
    """With a letter as a token, and no two letters alike."""

    def to_ids(texts):
        return tf.strings.unicode_decode(tf.strings.regex_replace(texts, "[^a-z]", ""), "UTF-8")

    texts = tf.constant([premise]), tf.constant([hypothesis])
    found = find_evidence(*texts, long_premise, to_ids, lambda ids: tf.one_hot(ids, 128))
    return found.numpy()[0].decode()


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("d e", "cde."),
        # A neighbour that adds to the best, and both in their own order.
        ("d e b", "ab. cde."),
        # A sentence further away is taken only if it is nearly as good.
        ("f g a b", "ab. fg."),
        ("f g b", "fg."),
        # `c` is in most sentences, so it counts for less than `f`.
        ("c f", "cde. fg."),
        ("", "ab."),
    ],
)
def test_evidence_is_the_best_sentence_and_one_that_adds_to_it(hypothesis, expected):
    assert evidence("ab. cde. fg. ch. ci.", hypothesis) == expected


def test_a_short_premise_stays_whole_and_a_blank_one_is_empty():
    assert evidence("ab. cd.", "c", long_premise=7) == "ab. cd."
    assert evidence("ab. cd.", "c", long_premise=6) == "cd."
    assert evidence("   ", "c") == ""


def test_a_claim_in_a_document_is_judged_as_it_is_alone(preset):
    fact, claim = "The museum is closed on Mondays.", "The museum is never closed."
    document = f"{FILLER} " * 12 + f"{fact} {FILLER}"
    assert len(document) > 20_000
    [alone, buried, lost] = preset.predict([fact, document, document * 9], [claim] * 3)
    assert (buried["evidence"], buried["label"]) == (fact, "contradiction")
    np.testing.assert_allclose(buried["probabilities"], alone["probabilities"], atol=1e-5)
    assert [result["truncated"] for result in (alone, buried, lost)] == [False, False, True]


def test_training_reads_the_evidence_too():
    fact = "Zebras graze quietly."
    rows = [(f"{FILLER} {fact}", "Zebras graze.", "yes"), (fact, "Zebras graze.", "no")]
    ids = trainer("snli", rows, units=2).examples.batch(np.arange(2))["premise"]
    assert ids.shape == (2, 6) and (ids[0] == ids[1]).all()


def test_a_long_pair_does_not_pad_the_short_ones():
    a = tf.ragged.constant([[1] * length for length in (3, 500, 9, 100)])

    def widths(a, b):
        own = tf.cast(tf.reduce_sum(a, axis=1), tf.float32)
        return tf.stack([own, own * 0 + a.shape[1]], axis=1)

    assert in_groups(
        widths, a, a[:, :1], 2, max_length=502, group_tokens=None
    ).numpy().tolist() == [
        [3, 16],
        [500, 502],
        [9, 16],
        [100, 104],
    ]


def test_a_group_ends_after_its_share_of_tokens():
    a = tf.ragged.constant([[1] * 9] * 5)

    def sizes(a, b):
        return tf.fill([len(a), 1], float(len(a)))

    found = in_groups(sizes, a, a[:, :1], 1, max_length=502, group_tokens=20)
    assert sorted(found.numpy()[:, 0]) == [1, 2, 2, 2, 2]
