import pytest
import tensorflow as tf

from nli_layers.text.scripts import is_foreign, trained_scripts
from tests.shipped import READERS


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


@pytest.mark.parametrize("name", ["mnli/dev_matched.jsonl.gz", "wiki/dev.jsonl.gz"])
def test_under_one_real_english_row_in_a_thousand_is_refused(shared, name):
    pairs = tf.constant([row.texts for row in READERS["snli"].unlabelled(shared / name)])
    assert is_foreign(pairs, ["Latin"]).numpy().any(axis=1).mean() < 0.001
