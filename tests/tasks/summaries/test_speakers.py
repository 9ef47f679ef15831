import pytest
import tensorflow as tf

from nli_layers.errors import InputError
from nli_layers.tasks.summaries.chats import marked_turns
from nli_layers.tasks.summaries.rows import joined_turns
from tests.tasks.summaries.reading import form, texts


def turns(*chats, **changes):
    """With `<` before the asker's turns, and `>` before the answerer's."""
    marked = texts(marked_turns(tf.constant(chats), form(**changes)))
    return [text.replace("\x03", "<").replace("\x02", ">") for text in marked]


@pytest.mark.parametrize(
    "chat",
    [
        "车主说：甲|技师说：乙",
        "车主：甲\r\n技师:乙",
        "用户：甲 客服：乙",
        "客户问：甲\u3000客服（小王）：乙",
        "10:02 车主说：甲|10:05技师说：乙",
        "[2024-01-05 10:02:33] 用户：甲 [2024-01-05 10:03:00] 客服2：乙",
        "用户 2024/1/5 下午3:02\n甲\n客服 2024/1/5 下午3:04\n乙",
        "【患者】甲\n【医生】：乙",
        "Customer: 甲 Agent: 乙",
        "customer : 甲\nAGENT (10:02 AM): 乙",
        "9:41 PM - Patient: 甲\n- **Doctor_2:** 乙",
        joined_turns([{"role": "Client", "content": "甲"}, {"role": "mechanic", "content": "乙"}]),
        joined_turns([{"role": "user", "content": "甲"}, {"role": "assistant", "content": "乙"}]),
    ],
)
def test_the_usual_tags_say_who_spoke_and_leave_no_trace(chat):
    assert turns(chat) == ["<甲>乙"]


def test_an_untagged_line_goes_on_with_the_last_speaker_of_its_own_chat():
    assert turns("甲\n车主：乙\n丙|技师：丁|戊|车主：[图片]\n己", "庚") == [
        ">甲<乙<丙>丁>戊<己",
        ">庚",
    ]


def test_a_tag_after_a_full_stop_counts_only_in_a_chat_of_one_line():
    assert turns("车主：甲。技师：乙", "车主：甲。技师说：乙|技师：丙") == [
        "<甲。>乙",
        "<甲。技师说：乙>丙",
    ]


@pytest.mark.parametrize(
    "text",
    ["Ask your doctor: it matters", "Set User-Agent: x", "去店里，技师说：要换", "10:30 再来"],
)
def test_what_only_looks_like_a_tag_stays_text(text):
    assert turns(text) == [f">{text}"]


def test_named_tags_come_on_top_of_the_usual_ones_and_override_them():
    chat = "Doctor: a\nPatient: b\nC++ (guest): c\nAgent: d\nBuyer: e"
    names = {"asker_tags": ["Doctor", "Buyer:"], "answerer_tags": ["patient", "C++"]}
    assert turns(chat, **names) == ["<a>b>c>d<e"]


@pytest.mark.parametrize("askers", [["tom"], [" "]])
def test_a_name_cannot_be_empty_or_on_both_sides(askers):
    with pytest.raises(InputError, match="asker_tags"):
        turns("a", asker_tags=askers, answerer_tags=["Tom"])


def test_the_first_rules_know_only_automasters_tags():
    assert turns("车主说：甲|乙|Doctor: 丙 技师说：丁", chat_rules=1) == [
        "<甲>乙>Doctor: 丙 技师说：丁"
    ]


@pytest.mark.parametrize(
    "chat",
    [
        "车主 10:02\n甲\n技师 10:05\n乙",
        "车主 10:02：甲 技师 10:05：乙",
        "【车主】甲【技师】乙",
        "问：甲\n答：乙",
        "用户12345：甲\n客服小王：乙",
        "车主：甲|王师傅：乙",
        "用户：甲 在线客服：乙",
        "Customer: 甲\nCustomer Support: 乙",
    ],
)
def test_no_part_of_a_longer_tag_is_left_behind(chat):
    assert turns(chat) == ["<甲>乙"]
