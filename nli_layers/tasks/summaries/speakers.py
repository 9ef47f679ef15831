"""Who said which turn of a chat, and which names nobody has given a role."""

import re
from collections.abc import Sequence

import tensorflow as tf

from nli_layers.errors import InputError
from nli_layers.tasks.summaries.quoting import LIST_MARKER

# Control characters that open a turn. None survives in a user's text. A role's id is its code.
QUESTION, ANSWERER, ASKER = "\x01", "\x02", "\x03"
ANY_MARK = f"[{QUESTION}{ANSWERER}{ASKER}]"
ROLE_COUNT = 4
# What `explain` calls each, by id.
SPEAKERS = ("", "question", "answerer", "asker")

# In a list of messages, this ends the name of each one's speaker.
SPEAKER_END = "\x1f"
# Stands for the speaker of a message that names none.
NOBODY = "?"
# `type` comes last, since it may only tell text from pictures.
SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author", "type")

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

# These label a line, and are nobody's name. Any other word before a colon may be either.
_HEADINGS = (
    r"(?i:notes?|warning|caution|important|tips?|step|option|(?:for )?example|reason|cause|fix|"
    r"solution|summary|update|error|p\.?s\.?)(?: ?\d+)?|"
    r"注意(?:事项)?|(?:温馨)?提[示醒]|警告|备注|建议|(?:故障)?原因|故障[码碼]?|结论|总结|例如|比如|"
    r"(?:解决|处理)?(?:方法|办法|方案)\d?|步骤.?|第.[步点]?|[^|:： ]*(?:如下|以下)[^|:： ]*"
)
# Each time of day is replaced by this, so that its colon ends no tag.
_TIME_MARK = "\x04"
_WORD = r"(?:[\p{Han}A-Za-z\d_]{1,8}|[^\p{Han}\PL][^\p{Han}\pP\pZ\pC|]*(?:[_.'’@-][\pL\d]*)*)"
_NAME = rf"@?{_WORD}(?:[ ·-]{_WORD}(?: \p{{Lu}}\pL*)?)?|\+\d[\d -]+\d"
_STAMP = rf"(?:{_TIME_MARK}|[\[(【][^|\])】]*[\])】])(?: ?-)? ?"
_TAG = (
    rf"\| ?(?:{_STAMP})?(?:\*\*)?(?:[\[【<]({_NAME})[\]】>][^(]|({_NAME}){ASIDE}"
    rf"(?:\*\*)?(?: ?{_TIME_MARK} ?[:：|]| ?[:：][^/\\]))"
)
_RUN_ON_TAG = r"[ 。！？](\p{Han}{1,4}|\p{Lu}\pL*(?: \p{Lu}\pL*)?) ?[:：][^/\\]"
# JSON that was not read as a list of messages. Its roles and its system prompt would be quoted.
_PRINTED_MESSAGES = r"""[| ]*\[?[| ]*\{[| ]*["'].*"""


def role_ids(tokens: tf.Tensor) -> tf.Tensor:
    """Each mark's id, and zero for any other token."""
    return tf.add_n([ord(x) * tf.cast(tokens == x, tf.int32) for x in (QUESTION, ANSWERER, ASKER)])


def speaker_names(askers: Sequence[str], answerers: Sequence[str]) -> Names:
    """The usual names, with more whose meaning overrides theirs."""
    askers, answerers = ([name.strip(" :：") for name in names] for names in (askers, answerers))
    named = [name.casefold() for name in (*askers, *answerers)]
    if "" in named or {name.casefold() for name in askers} & {x.casefold() for x in answerers}:
        raise InputError("A name in `asker_tags` or `answerer_tags` is empty, or is in both.")
    return {
        role: [*own, *(name for name in usual if name.casefold() not in named)]
        for role, own, usual in ((ASKER, askers, ASKER_TAGS), (ANSWERER, answerers, ANSWERER_TAGS))
    }


def with_roles(messages: tf.Tensor, names: Names) -> tf.Tensor:
    """Puts a role's mark in the place of each message's known speaker. No text is looked at."""
    for role, more in ((ASKER, ()), (ANSWERER, ANSWERER_ROLES)):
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
    is_marked = (first == ASKER) | (first == ANSWERER)
    last = tf.gather(tf.boolean_mask(first, is_marked), tf.cumsum(tf.cast(is_marked, tf.int32)) - 1)
    marked = tf.where(is_marked, "", last) + turns.flat_values
    return tf.strings.reduce_join(turns.with_flat_values(marked), axis=1)


def unknown_tag(lines: tf.Tensor, tagged: tf.Tensor, runs_on: tf.Tensor) -> tf.Tensor:
    """Each chat's first unknown name, or `""`.

    Args:
        lines: With a `|` before each.
        tagged: Those, with a role's mark in the place of each known tag.
        runs_on: Whether a chat's turns may start within a line.
    """
    # A bullet opens a list's item, unless the chat itself is written as a list.
    is_bulleted = tf.strings.regex_full_match(lines, r"[| ]*[-*>] .*")
    text = tf.where(is_bulleted, tf.strings.regex_replace(tagged, r"\| ?[-*>] ", "|"), tagged) + "|"
    for pattern, rewrite in (
        (TIME, _TIME_MARK),
        (rf"([|。！？ *【\[])(?:{_HEADINGS})(?:\*\*)?(?: ?[:：]|[】\]])", r"\1-"),
        (rf"[:：][* ]*\|[| ]*{LIST_MARKER}|\| ?\d+ ?[:：]", "|-"),
    ):
        text = tf.strings.regex_replace(text, pattern, rewrite)
    opening = _first_match(text, _TAG, r"\1\2")
    # One line with one label, such as `Diagnosis: …`, is a plain answer.
    is_one_turn = tf.strings.regex_full_match(text, r"[| ]*[^|]*[| ]*")
    is_dialogue = (opening != "") | tf.strings.regex_full_match(text, f".*{ASKER}.*")
    past_the_tag = tf.strings.regex_replace(text, r"\|[^|:：\x00-\x03]*[:：]", "|")
    within = _first_match(tf.where(runs_on & is_dialogue, past_the_tag, ""), _RUN_ON_TAG, r"\1")
    name = tf.where((opening == "") | (is_one_turn & (within == "")), within, opening)
    return tf.where(tf.strings.regex_full_match(lines, _PRINTED_MESSAGES), NOBODY, name)


def unknown_role(told: tf.Tensor) -> tf.Tensor:
    """As `unknown_tag`, for lists of messages whose known speakers have become marks."""
    return _first_match(told, rf"\|([^|]*):{SPEAKER_END}", r"\1")


def speaker_errors(names: tf.Tensor) -> tf.Tensor:
    """For each chat with an unknown speaker, what to do about it; and `""` for the others."""
    settings = "`asker_tags` or `answerer_tags`"
    shown = tf.strings.substr(names, 0, 40, unit="UTF8_CHAR")
    unknown = '"' + shown + f'" opens a turn, but is not a known speaker. Name it in {settings}'
    nobody = (
        "cannot tell who spoke. Messages must be a list of objects, each with one of the keys "
        f"{', '.join(SPEAKER_KEYS)}, and a usual role or one that is named in {settings}"
    )
    return tf.where(names == "", "", tf.where(names == NOBODY, nobody, unknown))


def _first_match(text: tf.Tensor, pattern: str, groups: str) -> tf.Tensor:
    marked = tf.strings.regex_replace(text, pattern, f"\n{groups}\n")
    return tf.strings.regex_replace(marked, r"(?s)^[^\n]*\n?([^\n]*).*", r"\1")
