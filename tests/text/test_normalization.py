"""The stock ops, which need ICU's data, say what is right."""

import gzip
import json
import random
import unicodedata

import pytest
import tensorflow as tf
import tensorflow_text

from nli_layers.text import tokenizers
from nli_layers.text.normalization import case_fold, nfkc
from nli_layers.text.vocabulary import Vocabulary
from tests.shipped import PRESETS

EVERY_CHARACTER = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
STOCK = {nfkc: tensorflow_text.normalize_utf8, case_fold: tensorflow_text.case_fold_utf8}


def mixtures():
    """Characters that decompose, combine or have a case, next to one another."""
    lively = [
        c
        for c in EVERY_CHARACTER[:0x20000]
        if unicodedata.decomposition(c) or unicodedata.combining(c) or c.casefold() != c
    ]
    marks = [c for c in lively if unicodedata.combining(c)] + list("\u00ad\u200d\uff9e\u1161\u11a8")
    draw = random.Random(0).choice
    return [
        "".join(draw(draw([lively, marks, "aIS\u1100ｶ"])) for _ in range(5)) for _ in range(50_000)
    ]


def differences(texts, ours, theirs):
    return [texts[n] for n in tf.where(ours != theirs)[:5, 0]]


@pytest.mark.parametrize("ours", STOCK, ids=["nfkc", "case_fold"])
def test_all_of_unicode_is_normalised_as_by_the_stock_op(ours):
    texts = [*EVERY_CHARACTER, *mixtures(), ""]
    given = tf.constant(texts)
    assert not differences(texts, ours(given), STOCK[ours](given))


def assert_same_word_pieces(texts, monkeypatch):
    tokens = (PRESETS / "snli/vocabulary.txt").read_text("utf-8").split("\n")[:-1]
    vocabulary, given = Vocabulary(tokens), tf.constant(texts)
    ours = tokenizers.word_piece_splitter(vocabulary, lowercase=True)(given)
    monkeypatch.setattr(tokenizers, "nfkc", tensorflow_text.normalize_utf8)
    bert = tensorflow_text.BertTokenizer(
        vocabulary.table, token_out_type=tf.string, lower_case=True
    )
    theirs = bert.tokenize(tokenizers._plain(given)).merge_dims(1, 2)
    joined = (tf.strings.reduce_join(x, axis=1, separator=" ") for x in (ours, theirs))
    assert not differences(texts, *joined)


def test_word_pieces_are_berts_own_over_all_of_unicode(monkeypatch):
    words = [f"A{character}b" for character in EVERY_CHARACTER]
    lines = [" ".join(words[start : start + 100]) for start in range(0, len(words), 100)]
    assert_same_word_pieces(lines + mixtures(), monkeypatch)


def test_word_pieces_are_berts_own_on_the_real_dev_sets(shared, monkeypatch):
    texts = (shared / "automaster/dev.csv").read_text("utf-8").splitlines()
    for path in shared.glob("*/dev*.jsonl.gz"):
        for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            texts += [x for key, x in row.items() if isinstance(x, str) and "parse" not in key]
    assert len(texts) > 50_000
    assert_same_word_pieces(texts, monkeypatch)
