"""Who said which turn of a chat."""

import re
from collections.abc import Sequence

import tensorflow as tf

from nli_layers.errors import InputError
from nli_layers.tasks.summaries.messages import SPEAKER_END
from nli_layers.tasks.summaries.roles import ANSWERER, ANY_MARK, OWNER

ASKER_TAGS = (
    *("车主", "用户", "客户", "顾客", "买家", "访客", "患者", "问"),
    *("車主", "用戶", "客戶", "顧客", "買家", "訪客", "問"),
    *("Customer", "User", "Client", "Caller", "Visitor", "Owner", "Patient", "Human"),
)
ANSWERER_TAGS = (
    *("技师", "师傅", "工程师", "客服", "卖家", "医生", "专家", "助手", "答"),
    *("技師", "師傅", "工程師", "賣家", "醫生", "專家"),
    *("Agent", "Support", "Assistant", "Technician", "Mechanic", "Engineer", "Doctor", "AI", "Bot"),
    *("Representative", "Customer Service", "Customer Support", "Support Agent"),
)
# Only as a message's role: in a line of text, `Model:` names a car.
ANSWERER_ROLES = ("gpt", "model")

_DATE = r"\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?|\d\d?[-/月]\d\d?日?"
_CLOCK = r"(?:[上下]午 ?)?\d\d?[:：]\d\d(?:[:：]\d\d(?:\.\d+)?)?(?: ?[AaPp]\.?[Mm]\.?|Z)?"
TIME = rf"[\[(（【]?(?:(?:{_DATE}),?[ T]?)?{_CLOCK}[\])）】]?"
# What may come with a name: 在线客服, 王师傅; 技师说, Doctor_2, 客服小王, 客服（小王）.
_SURNAME = "[王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林]"
_PREFIX = f"(?:在[线線]|人工|智能|售[后後]|[维維]修|{_SURNAME})?"
ASIDE = "(?: ?[(（][^()（）|]{1,20}[)）])?"
_SUFFIX = r"(?:[说說问問答]|追[问問]|回[答复覆]|小\p{Han}|[ _#]?\d{1,6})??" + ASIDE

# For each role's mark, the names that it goes by.
Names = dict[str, list[str]]


def speaker_names(askers: Sequence[str], answerers: Sequence[str]) -> Names:
    """The usual names, with more whose meaning overrides theirs."""
    askers, answerers = ([name.strip(" :：") for name in names] for names in (askers, answerers))
    named = [name.casefold() for name in (*askers, *answerers)]
    if "" in named or {name.casefold() for name in askers} & {x.casefold() for x in answerers}:
        raise InputError("A name in `asker_tags` or `answerer_tags` is empty, or is in both.")
    return {
        role: [*own, *(name for name in usual if name.casefold() not in named)]
        for role, own, usual in ((OWNER, askers, ASKER_TAGS), (ANSWERER, answerers, ANSWERER_TAGS))
    }


def with_roles(messages: tf.Tensor, names: Names) -> tf.Tensor:
    """Puts a role's mark in the place of each message's known speaker. No text is looked at."""
    for role, more in ((OWNER, ()), (ANSWERER, ANSWERER_ROLES)):
        speaker = rf"\|{_name([*names[role], *more])}:{SPEAKER_END}"
        messages = tf.strings.regex_replace(messages, speaker, f"|{role}")
    return messages


def with_tags(text: tf.Tensor, names: Names) -> tuple[tf.Tensor, tf.Tensor]:
    """Puts a role's mark in the place of each known tag; and says whether each chat runs on.

    `text` has collapsed spaces, and a `|` before each line. Where tags open several lines, one
    within a line is a quotation. Any other chat runs on, and its tags count there too.
    """
    for role, own in names.items():
        text = tf.strings.regex_replace(text, _opening(own), f"|{role}")
    runs_on = ~tf.strings.regex_full_match(text, f".*{ANY_MARK}.*{ANY_MARK}.*")
    parted = tf.where(runs_on, text, "")
    for role, own in names.items():
        parted = tf.strings.regex_replace(parted, _inline(own), rf"\1|{role}")
    return tf.where(runs_on, parted, text), runs_on


def _name(names: Sequence[str]) -> str:
    return f"{_PREFIX}(?i:{'|'.join(map(re.escape, names))}){_SUFFIX}"


def _opening(names: Sequence[str]) -> str:
    name = _name(names)
    bracketed = rf"[\[【<]{name}[\]】>](?: ?{TIME})?(?: ?[:：])?"
    # A time comes first, or its hour would pass for the speaker's number.
    timed = rf"{name} {TIME}(?: ?[:：])?"
    plain = rf"(?:\*\*)?{name}(?:\*\*)?(?: ?{TIME})? ?[:：](?:\*\*)?"
    return rf"\| ?(?:[-*>] )?(?:{TIME}(?: ?-)? ?)?(?:{bracketed}|{timed}|{plain})"


def _inline(names: Sequence[str]) -> str:
    """After a space or a full stop. The case counts, so that "ask your doctor: …" stays text."""
    spellings = dict.fromkeys(each for name in names for each in (name, name.upper()))
    name = f"{_PREFIX}(?:{'|'.join(map(re.escape, spellings))}){_SUFFIX}"
    return f"(?: |([。！？]))(?:{TIME}(?: ?-)? ?)?{name}(?: ?{TIME})? ?[:：]|【{name}】[:：]?"


def continued(text: tf.Tensor) -> tf.Tensor:
    """A turn without a mark has the last speaker's, and at the start the answerer's."""
    turns = tf.strings.split(ANSWERER + text, "|")
    first = tf.strings.substr(turns.flat_values, 0, 1)
    is_marked = (first == OWNER) | (first == ANSWERER)
    last = tf.gather(tf.boolean_mask(first, is_marked), tf.cumsum(tf.cast(is_marked, tf.int32)) - 1)
    marked = tf.where(is_marked, "", last) + turns.flat_values
    return tf.strings.reduce_join(turns.with_flat_values(marked), axis=1)
