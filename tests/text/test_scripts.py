import pytest
import tensorflow as tf

from nli_layers.text.languages import is_foreign, trained_scripts, vocabulary_scripts


@pytest.mark.parametrize(
    ("text", "foreign"),
    [
        ("猫在睡觉。", True),
        ("Кот спит.", True),
        ("แมวนอนหลับ", True),
        ("고양이가 잔다.", True),
        ("ⵜⴰⵎⴰⵣⵉⵖⵜ", True),
        ("他在Microsoft工作。", True),
        ("His name is 山田太郎.", False),
        ("Толстой wrote.", False),
        ("Zoë’s café 😀😀😀😀", False),
        ("12 + 5", False),
    ],
)
def test_an_english_model_reads_foreign_names_but_no_foreign_sentences(text, foreign):
    assert is_foreign(tf.constant([text]), ["Latin"]).numpy().tolist() == [foreign]


def test_a_script_is_known_from_its_sentences_and_not_from_names_or_a_stray_row():
    english = ["He lives in 北京 with a dog."] * 300
    assert trained_scripts([*english, "Кот спит."]) == ["Latin"]
    assert trained_scripts([*english, *["Кот спит."] * 9]) == ["Latin", "Cyrillic"]
    assert trained_scripts(["去4S店检查发动机。", "ⵜⴰⵎⴰⵣⵉⵖⵜ"]) == ["Han", "Other"]


def test_a_vocabulary_knows_the_scripts_in_which_it_has_parts_of_words():
    english = [a + b for a in "abcdefgh" for b in "abcdefghijklmnopqrstuvwxyz"]
    letters = [*"абвгдежзик", *map(chr, range(0x4E00, 0x4F00)), "ов"]
    assert vocabulary_scripts([*english, *letters]) == ["Latin"]
    more = [*(a + b for a in "аб" for b in "вгд"), *map(chr, range(0x5000, 0x5400))]
    assert vocabulary_scripts([*english, *letters, *more]) == ["Latin", "Cyrillic", "Han"]
