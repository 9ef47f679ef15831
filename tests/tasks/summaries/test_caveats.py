import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies

from nli_layers.tasks.summaries.quoting import shortened
from nli_layers.text.prose import split_prose
from tests.tasks.summaries.reading import quotable, texts


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("都别做：\n1. 抹油\n2. 冲水\n换片。", ["都别做：1. 抹油，2. 冲水，", "换片。"]),
        ("先看。下面的别做\n①抹油。很滑\n②冲水", ["先看。", "下面的别做，①抹油。很滑，②冲水，"]),
        ("都别做:\n抹油\n冲水|车主：哦|技师：换片。", ["都别做:，抹油，冲水，", "换片。"]),
        ("别做：抹油；冲水；硬踩。\n换片。", ["别做：抹油；冲水；硬踩。", "换片。"]),
        ("都别做：1. 抹油 2. 冲水", ["都别做：1. 抹油 2. 冲水，"]),
        ("都别做：|车主：你说|技师：1、抹油|技师：2、冲水", ["都别做：1、抹油，2、冲水，"]),
        ("Never:\n- oil it\n- wet it\nCall us.", ["Never: - oil it - wet it ", "Call us. "]),
        ("Avoid these: 1. Oil. 2. Water.", ["Avoid these: 1. Oil. 2. Water. "]),
        ("1. 抹油\n2. 冲水\n以上都不要做。换片。", ["1. 抹油，2. 冲水，以上都不要做。", "换片。"]),
        ("Some oil it. Never do that. Call us.", ["Some oil it. Never do that. ", "Call us. "]),
        ("能换。但是电子的不行。先看。", ["能换。但是电子的不行。", "先看。"]),
        ("能开|车主：真的|技师：不过别上高速", ["能开，不过别上高速，"]),
        ("Drive on. But not far. Butter helps.", ["Drive on. But not far. ", "Butter helps. "]),
        ("换油。\n1.5升就够", ["换油。", "1.5升就够，"]),
    ],
)
def test_a_list_stays_with_its_lead_in_and_a_sentence_with_its_but(answer, expected):
    assert texts(quotable(answer).text) == expected


def test_nothing_is_bound_to_another_chat():
    found = quotable("都别做：", "甲。\n乙。", "但是丙。", "1. 丁")
    assert texts(found.text) == ["都别做：", "甲。", "乙。", "但是丙。", "1. 丁，"]


def short(text, max_tokens):
    cut, was_cut = shortened(tf.constant([text, "好"]), max_tokens)
    assert was_cut.numpy().tolist() == [cut[0] != text, False]
    return texts(cut)[0]


@pytest.mark.parametrize(
    ("text", "max_tokens", "expected"),
    [
        ("自己换，拆轮，松螺丝，但电子的不能。", 11, "自己换，但电子的不能。"),
        ("自己换，拆轮，松螺丝，但电子的不能。", 14, "自己换，拆轮，但电子的不能。"),
        ("自己换，拆轮，松螺丝，但电子的不能。", 7, "但电子的不能。"),
        ("自己换，拆轮，但如果漏油，就去店里。再看。", 15, "自己换，但如果漏油，就去店里。"),
        ("往刹车盘上抹很多很多黄油是千万不能的", 10, "往刹车盘上千万不能的"),
        ("先看一看，再想一想。都别做：抹油，冲水。", 12, "先看一看，都别做：抹油。"),
        ("Drive on, at any speed, but not in rain.", 9, "Drive on, but not in rain."),
    ],
)
def test_plain_clauses_give_way_before_those_that_qualify(text, max_tokens, expected):
    assert short(text, max_tokens) == expected


PIECES = [
    "换油",
    "，",
    "。",
    "但是",
    "不能",
    "：",
    " ",
    "oil",
    ", ",
    "but ",
    "1.5",
    "10:30",
    "don't",
]


@settings(max_examples=150)
@given(strategies.lists(strategies.sampled_from(PIECES), max_size=20), strategies.integers(1, 12))
def test_no_text_stays_longer_than_the_limit(pieces, max_tokens):
    cut, _ = shortened(tf.constant(["".join(pieces).strip()]), max_tokens)
    assert split_prose(cut).row_lengths()[0] <= max_tokens
