import pytest
import tensorflow as tf

from nli_layers.tasks.summaries.chats import ChatFormat
from nli_layers.tasks.summaries.extracts import join_sentences, quotable_sentences
from nli_layers.tasks.summaries.pleasantries import without_pleasantries


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你好！换火花塞，希望能帮到你！", "换火花塞，"),
        ("您好这个要换很高兴为你解答", "这个要换"),
        ("不客气，祝您用车愉快！", ""),
        ("请点击我的头像，关注我。查油路", "查油路"),
        ("好久不收到您的回复，看到后第一时间回复你！", ""),
        ("你好好检查一下", None),
        ("你好像没换机油", None),
        ("可以咨询4S店", None),
        ("Hello, change the pads.", None),
    ],
)
def test_pleasantries_go_and_advice_stays(text, expected):
    assert without_pleasantries(text).numpy().decode() == (text if expected is None else expected)


@pytest.mark.parametrize(
    ("answer", "sentences", "joined"),
    [
        (
            "技师说：你好，多少公里了？|车主说：四万。|技师说：如果抖，换火花塞。再看|技师说：[图片]",
            ["如果抖，换火花塞。", "再看，"],
            "如果抖，换火花塞。再看。",
        ),
        ("技师说：先查油路，" + "再" * 40, ["先查油路，"], "先查油路。"),
        ("技师说：[语音]|车主说：好的", ["抖动，"], "抖动。"),
        ("技师说：换1.6L的|技师说：800", ["换1.6L的，", "800 "], "换1.6L的，800"),
        ("Worn to 1.5 mm. Change it.", ["Worn to 1.5 mm. ", "Change it. "], None),
    ],
)
def test_whole_statements_of_the_technician_are_quoted(answer, sentences, joined):
    form = ChatFormat(80, 40, True, True)
    [found] = quotable_sentences(tf.constant(["抖动"]), tf.constant([answer]), form)
    assert [sentence.decode() for sentence in found.numpy()] == sentences
    assert join_sentences(found).numpy().decode() == (joined or answer)
