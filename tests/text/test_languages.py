import itertools

import numpy as np
import pytest
import tensorflow as tf

from nli_layers.tasks import PairClassifier
from nli_layers.text.languages import Languages
from tests.shipped import READERS


@pytest.fixture(scope="module")
def preset():
    return PairClassifier.load()


def test_the_preset_refuses_whole_sentences_in_other_languages_and_texts_without_a_word(preset):
    refused = [
        ("Un homme joue de la guitare.", "A man sleeps.", "the premise seems to be in a language"),
        ("A cat sleeps.", "El gato no está durmiendo en casa.", "the hypothesis seems"),
        ("Der Hund läuft sehr schnell.", "Er schläft gerade nicht.", "the premise seems"),
        ("A cat sleeps.", "...", "the hypothesis has no word"),
        ("?!", "A cat sleeps.", "the premise has no word"),
    ]
    premises, hypotheses, errors = zip(*refused, strict=True)
    for result, error in zip(preset.predict(premises, hypotheses), errors, strict=True):
        assert result["label"] == "" and result["error"].startswith(error)
    english = [
        "Jean de la Fontaine wrote Le Corbeau et le Renard in his old age.",
        "They ordered the crème brûlée and coq au vin.",
        "Aspirin inhibits prostaglandin synthesis in platelets.",
        "12",
    ]
    assert all(result["label"] for result in preset.predict(english, english))


@pytest.mark.parametrize("name", ["snli/dev", "mnli/dev_matched", "wiki/dev"])
def test_under_one_real_english_row_in_a_thousand_is_refused(shared, preset, name):
    pairs = tf.constant(
        [row.texts for row in READERS["snli"].unlabelled(shared / f"{name}.jsonl.gz")]
    )
    complaints = np.array(preset.languages.complaints(pairs[:, 0], pairs[:, 1]))
    assert np.mean((complaints != b"").any(axis=0)) < 0.001


def sentences(letters, count):
    """In a made-up language of 2,401 words, whose frequencies follow Zipf's law."""
    words = list(map("".join, itertools.product(letters, repeat=4)))
    shares = 1 / np.arange(1, len(words) + 1)
    drawn = np.random.default_rng(count).choice(words, (count, 10), p=shares / shares.sum())
    return list(map(" ".join, drawn))


def refused(languages, letters):
    stored = Languages.of(languages.settings)
    return np.mean(stored.complaints(tf.constant(sentences(letters, 99)))[0] != "")


def test_a_model_knows_the_languages_of_its_training_texts_and_of_its_start():
    first = Languages.learned(sentences("abcdefg", 3000))
    assert (refused(first, "abcdefg"), refused(first, "hijklmn")) == (0, 1)
    both = Languages.learned(sentences("hijklmn", 1000), first)
    assert [refused(both, letters) for letters in ("abcdefg", "hijklmn", "opqrstu")] == [0, 0, 1]


def test_no_language_is_refused_on_little_evidence_or_if_training_texts_would_be():
    many = sentences("abcdefg", 3000)
    rare = [" ".join(first + last for last in "opqrst") for first in "hijklmn"]
    for languages in (
        Languages.learned(many[:50]),
        Languages.learned(many + rare),
        Languages.learned(many, Languages(["Latin"], [], [])),
    ):
        assert refused(languages, "hijklmn") == 0 and languages.scripts == ["Latin"]
