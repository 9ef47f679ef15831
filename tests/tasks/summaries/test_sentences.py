import math

import numpy as np
import pytest

from nli_layers.tasks.summaries.sentence_scorer import FEATURES, sentence_features
from nli_layers.tasks.summaries.sentences import without_pleasantries
from nli_layers.text.vocabulary import MARKERS, Vocabulary
from tests.tasks.summaries.reading import quotable, sentences_of, texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你好！换火花塞，希望能帮到你！", "换火花塞，"),
        ("您好这个要换很高兴为你解答", "这个要换"),
        ("不客气，祝您用车愉快！", ""),
        ("请点击我的头像，关注我。查油路", "查油路"),
        ("好久不收到您的回复，看到后第一时间回复你！", ""),
        ("你好 油管破了 不能再开 有问题随时联系", "油管破了 不能再开"),
        ("乘客气囊要换", None),
        ("不客气记得换机油", None),
        ("漏油就随时联系拖车", None),
        ("希望你尽快换刹车片才能帮到你", None),
        ("很高兴为你解答先换机油", None),
        ("关注我说的那个水温", None),
        ("你好好检查一下", None),
        ("你好像没换机油", None),
        ("可以咨询4S店", None),
        ("Hello, change the pads.", None),
    ],
)
def test_pleasantries_go_and_advice_stays(text, expected):
    assert without_pleasantries(text).numpy().decode() == (text if expected is None else expected)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            "技师说：你好，多少公里了？|车主说：四万。|技师说：如果抖，换火花塞。再看|技师说：[图片]",
            ["多少公里了？", "如果抖，换火花塞。", "再看，"],
        ),
        ("不能开了知道吗", ["不能开了知道吗，"]),
        ("换油；加水!好", ["换油；", "加水!", "好，"]),
        ("换油。|查电。|换油！|车主：查电。", ["查电。", "换油！"]),
        ("加1.5升|加15升", ["加1.5升，", "加15升，"]),
        ("Dr. Li saw 1.5 mm. Change it.", ["Dr. Li saw 1.5 mm. ", "Change it. "]),
    ],
)
def test_each_sentence_of_the_answerer_is_quotable_once(answer, expected):
    assert texts(quotable(answer).text) == expected


def test_a_sentence_of_another_chat_is_no_repeat():
    assert quotable("换油。", "换油。").chat.numpy().tolist() == [0, 1]


def test_the_evidence_of_a_small_chat_by_hand_whatever_chat_comes_before_it():
    vocabulary = Vocabulary([*MARKERS, "换", "油"])
    chat = "技师：换机油。|车主：[语音]贵吗|技师：机油贵。"
    evidence = sentence_features(sentences_of("贵吗。换机油", chat, question="换机"), vocabulary)
    assert evidence.ids[-8:].numpy().tolist() == [4, 1, 5, 1, 1, 5, 1, 1]
    # 换机 is in the question, and 机油 in the answerer's other sentence.
    assert evidence.matches[-8:].numpy().tolist() == [1, 5, 4, 0, 4, 4, 0, 0]
    assert evidence.inputs()["windows"][-5:-3].numpy().tolist() == [[5, 1, 0], [0, 1, 5]]
    log = math.log1p
    layout = [log(4) - 2.5, log(4) - 3, log(8) - 4, log(1) - 1, -1, log(1), 0.5, 1, 0.5, 0.5]
    overlaps = [0, 0, 3 / 4, 3 / 4, 2 / 4, 2 / 4, 6 / 4]
    context = [1, 0, 0, 1, log(1), log(3) - 3.5, log(3) - 3]
    assert evidence.features.shape == (4, FEATURES)
    expected = [*layout, 0, 1, 1, 1, *overlaps, *context]
    np.testing.assert_allclose(evidence.features[-1], expected, atol=1e-6)
