"""Who said which turn of a chat."""

import re
from collections.abc import Sequence

import tensorflow as tf

from nli_layers.errors import InputError
from nli_layers.tasks.summaries.roles import ANSWERER, OWNER

ASKER_TAGS = (
    *("车主", "用户", "客户", "顾客", "买家", "患者", "问"),
    *("Customer", "User", "Client", "Caller", "Owner", "Patient", "Human"),
)
ANSWERER_TAGS = (
    *("技师", "师傅", "客服", "卖家", "医生", "专家", "答"),
    *("Agent", "Support", "Assistant", "Technician", "Mechanic", "Doctor", "Representative"),
    *("Customer Service", "Customer Support", "Support Agent"),
)

_DATE = r"\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?|\d\d?[-/月]\d\d?日?"
_CLOCK = r"(?:[上下]午 ?)?\d\d?[:：]\d\d(?:[:：]\d\d(?:\.\d+)?)?(?: ?[AaPp]\.?[Mm]\.?|Z)?"
_TIME = rf"[\[(（【]?(?:(?:{_DATE}),?[ T]?)?{_CLOCK}[\])）】]?"
# What may come with a name: 在线客服, 王师傅; 技师说, Doctor_2, 客服小王, 客服（小王）.
_PREFIX = "(?:在线|人工|智能|售后|维修|[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林])?"
_SUFFIX = r"(?:说|问|答|追问|回答|回复|小\p{Han}|[ _#]?\d{1,6})??(?: ?[(（][^()（）|]{1,20}[)）])?"


def with_speakers(text: tf.Tensor, askers: Sequence[str], answerers: Sequence[str]) -> tf.Tensor:
    """Puts a role's mark in the place of each tag, and before each turn that has none.

    Args:
        text: Chats with collapsed spaces, and a `|` before each turn.
        askers, answerers: More names than the usual ones, whose meaning they override.
    """
    askers, answerers = ([name.strip(" :：") for name in names] for names in (askers, answerers))
    named = [name.casefold() for name in (*askers, *answerers)]
    if "" in named or {name.casefold() for name in askers} & {x.casefold() for x in answerers}:
        raise InputError("A name in `asker_tags` or `answerer_tags` is empty, or is in both.")
    is_one_line = tf.strings.regex_full_match(text, r"\|[^|]*")
    for role, own, usual in ((OWNER, askers, ASKER_TAGS), (ANSWERER, answerers, ANSWERER_TAGS)):
        names = [*own, *(name for name in usual if name.casefold() not in named)]
        text = tf.strings.regex_replace(text, _tags(names), f"|{role}")
        # In a chat of several lines, a tag that follows a full stop directly is a quotation.
        run_on = tf.strings.regex_replace(text, f"([。！？]){_inline(names)}", rf"\1|{role}")
        text = tf.where(is_one_line, run_on, text)
    return _continued(text)


def _tags(names: Sequence[str]) -> str:
    name = f"{_PREFIX}(?i:{'|'.join(map(re.escape, names))}){_SUFFIX}"
    bracketed = rf"[\[【<]{name}[\]】>](?: ?{_TIME})?(?: ?[:：])?"
    # A time comes first, or its hour would pass for the speaker's number.
    timed = rf"{name} {_TIME}(?: ?[:：])?"
    plain = rf"(?:\*\*)?{name}(?:\*\*)?(?: ?{_TIME})? ?[:：](?:\*\*)?"
    opening = rf"\| ?(?:[-*>] )?(?:{_TIME}(?: ?-)? ?)?(?:{bracketed}|{timed}|{plain})"
    return f"{opening}| {_inline(names)}|【{name}】[:：]?"


def _inline(names: Sequence[str]) -> str:
    """Within a line the case counts, so that "ask your doctor: …" stays text."""
    spellings = dict.fromkeys(each for name in names for each in (name, name.upper()))
    name = f"{_PREFIX}(?:{'|'.join(map(re.escape, spellings))}){_SUFFIX}"
    return f"(?:{_TIME}(?: ?-)? ?)?{name}(?: ?{_TIME})? ?[:：]"


def _continued(text: tf.Tensor) -> tf.Tensor:
    """A turn without a mark has the last speaker's, and at the start the answerer's."""
    turns = tf.strings.split(ANSWERER + text, "|")
    first = tf.strings.substr(turns.flat_values, 0, 1)
    is_marked = (first == OWNER) | (first == ANSWERER)
    last = tf.gather(tf.boolean_mask(first, is_marked), tf.cumsum(tf.cast(is_marked, tf.int32)) - 1)
    marked = tf.where(is_marked, "", last) + turns.flat_values
    return tf.strings.reduce_join(turns.with_flat_values(marked), axis=1)
