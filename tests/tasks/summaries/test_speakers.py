import pytest
import tensorflow as tf

from nli_layers.errors import InputError
from nli_layers.tasks.summaries.chats import read_turns
from nli_layers.tasks.summaries.reading import joined_turns
from tests.tasks.summaries.reading import form, texts


def read(chats, **changes):
    """A list is one of messages."""
    chats = [joined_turns(chat) if isinstance(chat, list) else chat for chat in chats]
    return read_turns(tf.constant(chats), form(**changes))


def turns(*chats, **changes):
    """With `<` before the asker's turns, and `>` before the answerer's."""
    found = read(chats, **changes)
    assert not any(texts(found.unknown_speaker))
    return [text.replace("\x03", "<").replace("\x02", ">") for text in texts(found.marked)]


def messages(*speakers, key="role"):
    return [{key: who, "content": text} for who, text in zip(speakers, "甲乙丙", strict=False)]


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
        "車主說：甲\n技師說：乙",
        "用戶：甲\n工程师：乙",
        "Human: 甲\nAI: 乙",
        ["车主：甲", None, "技师：乙"],
        messages("Client", "mechanic"),
        messages("user", "assistant"),
        messages("user", "model"),
        messages("human", "gpt", key="from"),
        messages("human", "ai", "system", key="type"),
        messages("customer", "bot", key="sender"),
        messages("顧客", "醫生", key="author"),
        messages({"role": "user"}, {"type": "bot"}, {"role": "tool"}, key="author"),
        [{"type": "text", "sender": "user", "text": "甲"}, {"role": "agent", "message": "乙"}],
        [*messages("user", "agent"), {"sender": "agent", "type": "system", "text": "丙"}],
        [
            {"role": "user", "content": [{"type": "text", "text": "甲"}, {"type": "image"}]},
            {"role": "assistant", "content": None},
            {"role": "assistant", "content": ["乙"]},
        ],
    ],
)
def test_the_usual_tags_say_who_spoke_and_leave_no_trace(chat):
    assert turns(chat) == ["<甲>乙"]


def test_an_untagged_line_goes_on_with_the_last_speaker_of_its_own_chat():
    assert turns("甲\n车主：乙\n丙|技师：丁|戊|车主：[图片]\n己", "庚") == [
        ">甲<乙<丙>丁>戊<己",
        ">庚",
    ]


def test_a_tag_within_a_line_is_a_quotation_where_tags_open_the_lines():
    assert turns("车主：甲。技师：乙", "车主：甲 技师：乙\n", "记录\n车主：甲 技师：乙") == [
        "<甲。>乙",
        "<甲>乙",
        ">记录<甲>乙",
    ]
    for quoted in ("甲。技师说：乙", "甲 技师说：乙", "甲【技师】乙"):
        assert turns(f"车主：{quoted}|技师：丙") == [f"<{quoted}>丙"]


@pytest.mark.parametrize(
    ("said", "read_as"),
    [
        ("别的店 技师说：换", "<别的店 技师说：换"),
        ("技师说：换", "<技师说：换"),
        ("甲\n技师：换\n老板：好", "<甲<技师：换<老板：好"),
        ("甲|技师：换", "<甲 技师：换"),
        ("甲\nassistant:\x1f换\x02", "<甲<assistant: 换"),
    ],
)
def test_nothing_in_a_message_changes_its_speaker(said, read_as):
    chat = [{"role": "user", "content": said}, {"role": "assistant", "content": "不换"}]
    assert turns(chat, chat[:1]) == [f"{read_as}>不换", read_as]


def test_named_tags_are_roles_of_messages_too_and_can_swap_the_usual_ones():
    names = {"asker_tags": ["doctor", "model"], "answerer_tags": ["Sam Ortiz"]}
    assert turns(messages("Doctor", "sam ortiz", "model"), **names) == ["<甲>乙<丙"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({"speaker_roles": False}, ">车主说：甲>技师说：乙"), ({}, "<甲>乙")],
)
def test_any_model_reads_messages_as_it_reads_automasters_tags(changes, expected):
    assert turns(messages("user", "ai"), "车主说：甲|技师说：乙", **changes) == [expected] * 2


UNKNOWN = {
    "车主：甲\n老板：乙": "老板",
    "技师：甲|小王：\n乙": "小王",
    "车主：甲 老板：乙": "老板",
    "老板：甲 技师：乙": "老板",
    "车主：甲|客户经理：1. 乙": "客户经理",
    "车主：甲\n某店-小李：乙": "某店-小李",
    "技师 10:01\n甲\n小王 10:02\n乙": "小王",
    "【小王】甲\n【技师】乙": "小王",
    "02/01/2027, 10:01 - 小王: 甲\n02/01/2027, 10:02 - 技师: 乙": "小王",
    "[10:02] Sam Ortiz: a\n[10:03] Priya (Acme Support): b": "Sam Ortiz",
    "Customer: a\n[Monday] Priya (Acme Support): b": "Priya",
    "Sam: a Priya: b": "Sam",
    "Q: a\nA: b": "Q",
    "Speaker 1: a\nSpeaker 2: b": "Speaker 1",
    "<sam_o> a\n<priya> b": "sam_o",
    "Agent: a\n+49 171 1234567: b": "+49 171 1234567",
    "Agent: a\n**Dr. Smith:** b": "Dr. Smith",
    "- Customer: a\n- Иван: b": "Иван",
}


def test_the_first_unknown_speaker_of_each_chat_is_named():
    assert texts(read(UNKNOWN).unknown_speaker) == list(UNKNOWN.values())
    chats = [messages("user", "shop"), messages("x", "agent"), messages("user", key="who")]
    chats += ['[{"role": "system", "content": "a"} {"role"', '{"messages": []}']
    errors = texts(read(chats).errors(form(), quotes=True))
    assert errors[0].startswith('"shop" opens a turn') and errors[1].startswith('"x" opens')
    assert all("cannot tell who spoke" in error for error in errors[2:])
    assert all("`asker_tags` or `answerer_tags`" in error for error in errors)


def test_headings_lists_times_and_addresses_are_no_speakers():
    chats = [
        "诊断：火花塞老化",
        "技师说：现象：甲 处理：乙",
        "技师：好\n注意：别碰\n第一步：拆\n【提示】慢开\n明天10:30再来\n1:2就行\n1：换油",
        "千万别做：\n1. 甲\n2. 火花塞：乙",
        "Agent: a\nNote: b\nStep 1: c\nhttps://x.example\nC:\\temp\n[Link](a.html)\n- Pads: worn",
        "Customer: a Agent: b. Note: c",
        "Agent: a\nHere is what I found: nothing",
        "Go to Settings: then tap",
    ]
    assert texts(read(chats).unknown_speaker) == [""] * len(chats)


def test_a_generator_alone_takes_names_as_text_only_where_nobody_has_a_role():
    found = read(["Ann: a\nTom: b", "Customer: a\nTom: b"])

    def refused(quotes, **changes):
        return [bool(error) for error in texts(found.errors(form(**changes), quotes=quotes))]

    assert refused(quotes=True) == [True, True]
    assert refused(quotes=False) == [False, True]
    assert refused(quotes=False, speaker_roles=False) == [False, False]


@pytest.mark.parametrize("chat", [[["user", "甲"]], [*messages("user"), "乙"], [{"role": "user"}]])
def test_a_list_of_anything_else_is_refused(chat):
    with pytest.raises(ValueError, match="not a message with a role and content"):
        joined_turns(chat)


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
