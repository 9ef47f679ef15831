import pytest
import tensorflow as tf

from nli_layers.text.characters import bounded_utf8
from nli_layers.text.tokenizers import bert_splitter, split_words, word_piece_splitter
from nli_layers.text.vocabulary import MARKERS, Vocabulary, count_tokens


def words(split, text):
    return [token.decode() for token in split(tf.constant([text])).to_list()[0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The man's dog isn't HERE.", "the man's dog isn't here ."),
        ("She’s “quite”\u00a0tall,\tok?", 'she\'s " quite " tall , ok ?'),
        ("'Élan' in a T-shirt", "' élan ' in a t - shirt"),
        ("一个人在弹guitar。", "一 个 人 在 弹 guitar 。"),
        ("\ufeffzero\u200bwidth ＡＢ１", "zerowidth ab1"),
        ("[PAD] n/a", "[ pad ] n / a"),
        (" \n", ""),
    ],
)
def test_words(text, expected):
    assert words(split_words, text) == expected.split()


@pytest.mark.parametrize(
    ("lowercase", "expected"),
    [(True, "cafe play ##ing , [UNK] 你"), (False, "[UNK] play ##ing , [UNK] 你")],
)
def test_word_pieces(lowercase, expected):
    vocabulary = Vocabulary([*MARKERS, "cafe", "play", "##ing", ",", "你"])
    split = word_piece_splitter(vocabulary, lowercase)
    assert words(split, "Café playing, plays你") == expected.split()


def test_text_is_cut_by_character_and_made_valid():
    text, was_cut = bounded_utf8(
        tf.constant(["发动机抖".encode(), b"a\xffb", "😀".encode() * 9]), 3
    )
    assert [row.decode() for row in text.numpy()] == ["发动机", "a\ufffdb", "😀😀😀"]
    assert was_cut.numpy().tolist() == [True, False, True]


def test_a_vocabulary_grows_by_count_and_keeps_its_ids():
    counts = count_tokens(
        split_words(tf.constant([text])) for text in ("b a c old", "c c a b rare")
    )
    grown = Vocabulary([*MARKERS, "old"]).grown(counts, min_count=2, max_size=7)
    assert grown.tokens == [*MARKERS, "old", "c", "a"]
    assert grown.ids(tf.ragged.constant([["a", "b"], []])).to_list() == [[6, 1], []]


@pytest.mark.parametrize("splitter", [word_piece_splitter, bert_splitter])
@pytest.mark.parametrize("letter", ["a", "ก", "か", "𐐨"])
def test_a_word_may_have_a_hundred_characters_of_any_size(splitter, letter):
    split = splitter(Vocabulary([*MARKERS, letter, f"##{letter}"]), lowercase=False)
    assert words(split, letter * 100) == [letter] + [f"##{letter}"] * 99
    assert words(split, f"{letter * 101} {letter}") == ["[UNK]", letter]
