import numpy as np
import pytest
import tensorflow as tf

from nli_layers.tasks.summaries.extraction import (
    attributed_question,
    best_sentences,
    expected_score,
    extract,
)
from nli_layers.tasks.summaries.extraction_loss import best_extracts, extraction_columns
from nli_layers.text.prose import split_prose
from nli_layers.text.vocabulary import MARKERS, Vocabulary
from tests.tasks.summaries.reading import quotable, sentences_of, texts


def summary(answer, priorities, max_length=99):
    return texts(extract(quotable(answer), tf.constant(priorities, tf.float32), max_length)[0])[0]


@pytest.mark.parametrize(("offset", "taken"), [(0, [1]), (4, [1, 2]), (99, [0, 1, 2])])
def test_sentences_are_taken_as_far_as_the_expected_score_is_highest(offset, taken):
    # At 4, the scores are 3.2 / 8, 5.2 / 12 and 5.6 / 16.
    sentences, p = quotable("甲乙丙。丁戊己。庚辛壬。"), tf.constant([0.1, 0.8, 0.5])
    chosen = best_sentences(sentences, p, offset) > 0
    assert np.flatnonzero(chosen).tolist() == taken
    expected = 4 * sum(p.numpy()[taken]) / (4 * len(taken) + offset)
    assert expected_score(sentences, p, chosen, offset).numpy() == pytest.approx([expected])


def test_a_sentence_that_repeats_a_likelier_one_gives_way():
    sentences = quotable("建议更换火花塞。更换火花塞。再查查油路。")
    chosen = best_sentences(sentences, tf.constant([0.8, 0.7, 0.5]), 10) > 0
    assert chosen.numpy().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("max_length", "expected"),
    [(12, "换油。先查电，再查气路。"), (11, "先查电，再查气路。"), (8, "先查电。"), (2, "先查")],
)
def test_the_least_sentences_and_then_the_last_clauses_give_way_to_the_limit(max_length, expected):
    assert summary("换油。先查电，再查气路。", [0.5, 0.9], max_length) == expected


@pytest.mark.parametrize(
    ("max_length", "expected"),
    [(9, "先查电 再查 ABS 泵"), (8, "先查电 再查 ABS 泵"), (6, "先查电")],
)
def test_spaces_that_stand_for_commas_are_kept_and_end_clauses(max_length, expected):
    assert summary("先查电 再查 ABS 泵 最后查气路", [1], max_length) == expected


def test_english_is_cut_at_a_clause_too():
    assert summary("If it is 1,000 km, change the oil now.", [1], 8) == "If it is 1,000 km,"


@pytest.mark.parametrize(
    ("advice", "correction"),
    [
        ("需要更换变速箱总成。", "那不用换。"),
        ("建议大修发动机。", "先不要大修，换个垫片。"),
        ("得拆缸盖。", "那就不需要拆了。"),
        ("不用换。", "那还是得换。"),
        ("是电瓶坏了。", "我看错了。是发电机。"),
        ("建议清洗节气门。", "那就不用了。"),
        ("正时链条需要更换。", "哦，那先不用。"),
        ("建议大修。", "刚才说的不算，补个垫子就好。"),
        ("问题不大。", "油管漏油，千万别再开。"),
        ("Replace the gearbox.", "Then don't replace it."),
        ("It is the battery.", "Sorry, my mistake. It is the starter."),
    ],
)
def test_advice_that_is_taken_back_is_never_given_alone(advice, correction):
    chat = f"{advice}|再见了。|车主：哦|技师：{correction}"
    priorities = [0.9] + [0] * (len(quotable(chat).text) - 1)
    both = summary(chat, priorities)
    assert both.replace(" ", "") == (advice + correction).replace(" ", "")
    room = int(split_prose(tf.constant([correction])).row_lengths()[0])
    assert summary(chat, priorities, room) == correction


@pytest.mark.parametrize(
    "chat",
    [
        "换机油。|要不要换滤芯看情况。",
        "换机油。|不用拆。",
        "换机油。滤芯不用换。",
        "换机油。|特别换得勤。",
    ],
)
def test_a_sentence_that_overrules_nothing_is_not_added(chat):
    assert summary(chat, [0.9, 0]) == "换机油。"


@pytest.mark.parametrize(
    ("chat", "expected"),
    [
        (
            "可以继续开。|车主：踏板软了|技师：那去修理厂。别耽误。",
            "可以继续开。那去修理厂。别耽误。",
        ),
        ("问题不大。|车主：冒烟了|技师：靠边等人来。", "问题不大。靠边等人来。"),
        (
            "It is safe to drive.|User: It smokes.|Agent: Pull over.",
            "It is safe to drive. Pull over.",
        ),
        ("换个灯泡。|叫拖车吧。", "换个灯泡。叫拖车吧。"),
        ("可以继续开。|慢一点。", "可以继续开。"),
        ("换机油。|车主：哦|技师：再见了。", "换机油。"),
    ],
)
def test_an_all_clear_comes_with_what_was_said_after_the_asker_spoke_again(chat, expected):
    assert summary(chat, [0.9] + [0] * (len(quotable(chat).text) - 1)) == expected


@pytest.mark.parametrize(("max_length", "was_cut"), [(12, False), (11, True), (5, True)])
def test_whatever_gives_way_to_the_limit_sets_truncated(max_length, was_cut):
    found = extract(
        quotable("换油。先查电，再查气路。", "好。"), tf.constant([0.5, 0.9, 1]), max_length
    )
    assert found.truncated.numpy().tolist() == [was_cut, False]


def test_a_correction_stays_in_its_own_chat():
    sentences = quotable("换机油。", "查电。|不用换。")
    assert texts(extract(sentences, tf.constant([0.9, 0.5, 0]), 99).summary) == [
        "换机油。",
        "查电。",
    ]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("可以继续开", "技师说：[语音]|车主说：好的|技师说：不客气", "车主问：可以继续开。"),
        ("", "车主说：能开吗？", "车主问：能开吗？"),
        ("Can I drive?", "", "The user asked: Can I drive?"),
        ("可以继续开", "不能开了知道吗", ""),
        ("", "", ""),
    ],
)
def test_the_askers_words_are_quoted_as_theirs_and_only_if_nobody_answered(
    question, answer, expected
):
    quoted, was_cut = attributed_question(sentences_of(answer, question=question), 20)
    assert texts(quoted) == [expected] and not was_cut[0]


def test_the_targets_are_the_best_extract_and_the_summarys_bigrams():
    chats = ["查电。稍等一下。换油。", "技师说：[语音]", "好的呀"]
    summaries = split_prose(tf.constant(["查电。换油", "无", "无"]))
    chosen, scores = best_extracts(quotable(*chats), summaries)
    assert chosen.tolist() == [True, False, True, False]
    assert scores.tolist() == pytest.approx([2.44 * 5 / (6 + 1.44 * 5), 0, 0])
    columns = extraction_columns(sentences_of(*chats), summaries, Vocabulary(MARKERS))
    assert columns["is_used"].to_list() == [[1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0], [], [0] * 4]
