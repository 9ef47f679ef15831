import pytest
import tensorflow as tf
from hypothesis import given, strategies

from nli_layers.tasks.summaries.chats import ChatFormat, read_chat
from nli_layers.tasks.summaries.generator import copied_tokens, copy_ids
from nli_layers.text.prose import collapse_spaces, join_prose, split_prose
from nli_layers.text.vocabulary import MARKERS, Vocabulary


def spaced(tokens):
    return [b" ".join(row).decode() for row in tokens.to_list()]


def test_specifications_stay_whole_and_in_their_own_case():
    tokens = split_prose(
        collapse_spaces(tf.constant(["13款1.6L，\u3000去4S店换5W-30。Tom's at 10:30"]))
    )
    assert spaced(tokens) == ["13 款 1.6L ， 去 4S 店 换 5W-30 。 Tom 's at 10:30"]


@pytest.mark.parametrize(
    "text",
    [
        "13款1.6L的车，去4S店换5W-30机油（4L）就行？",
        "1.检查ABS,2.更换刹车片,大约300~400元!",
        "胎压2.5 bar，水温90℃，油耗8L/100km。",
        "Amanda isn't coming at 10:30, so she'll pay $1,000 (50%) to O'Brien.",
        'He said "hello there" and left... Was it the parents\' well-known café?',
        "Tom’s mum: “Come home”. Meet at 5 p.m. - or not.",
    ],
)
def test_text_comes_back_as_a_person_wrote_it(text):
    assert join_prose(split_prose(tf.constant([text])))[0].numpy().decode() == text


def read(question, answer, *form):
    source = read_chat(tf.constant([question]), tf.constant([answer]), ChatFormat(*form, [], []))
    return spaced(source.tokens)[0], "".join(map(str, source.roles[0].numpy())), source.truncated[0]


CHAT = "技师说：[语音]|车主说：好|技师说：[图片] |技师说: 换[语音]油|"


def test_tags_become_roles_and_placeholders_go():
    assert read("抖", CHAT, 80, 200, True, True) == (
        "[CLS] 抖 [SEP] 好 [SEP] 换 油 [SEP]",
        "11332222",
        False,
    )


def test_the_reference_recipe_leaves_the_text_as_it_is():
    tokens, _, _ = read("", "技师说：[语音]", 80, 200, False, False)
    assert tokens == "[CLS] [SEP] 技 师 说 ： [ 语 音 ] [SEP]"


@pytest.mark.parametrize(
    ("cuts", "tokens", "truncated"),
    [
        ((3, 2), "[CLS] 一 二 三 [SEP] 四 五 [SEP]", False),
        ((2, 2), "[CLS] 一 二 [SEP] 四 五 [SEP]", True),
        ((3, 1), "[CLS] 一 二 三 [SEP] 四 [SEP]", True),
    ],
)
def test_each_side_is_cut_on_its_own_after_placeholders_go(cuts, tokens, truncated):
    assert read("一二三", "技师说：[语音]|技师说：四五", *cuts, True, True)[::2] == (
        tokens,
        truncated,
    )


def test_line_breaks_end_turns_and_control_characters_are_no_roles():
    assert read("", "A: hi\r\n\r\nB:\x03yo", 80, 200, True, True)[:2] == (
        "[CLS] [SEP] A : hi [SEP] B : yo [SEP]",
        "1222222222",
    )


letters = strategies.lists(strategies.sampled_from("abxyz"), min_size=1, max_size=6)


@given(strategies.lists(strategies.tuples(letters, letters), min_size=1, max_size=3))
def test_unknown_tokens_are_numbered_by_their_first_place_in_their_own_row(rows):
    vocabulary = Vocabulary([*MARKERS, "a", "b"])
    sources, targets = (tf.ragged.constant(column) for column in zip(*rows, strict=True))
    ids = copy_ids(targets, sources, vocabulary)
    written = copied_tokens(ids.to_tensor(), sources, vocabulary).numpy()
    for row, (source, target) in enumerate(rows):
        known = {token: 6 + source.index(token) for token in source} | {"a": 4, "b": 5}
        assert ids.to_list()[row] == [known.get(token, 1) for token in target]
        expected = [token if token in known else "[UNK]" for token in target]
        assert [token.decode() for token in written[row, : len(target)]] == expected
