"""Names that open a turn as a speaker's tag would, but that nobody has given a role."""

import tensorflow as tf

from nli_layers.tasks.summaries.caveats import LIST_MARKER
from nli_layers.tasks.summaries.messages import NOBODY, SPEAKER_END, SPEAKER_KEYS
from nli_layers.tasks.summaries.roles import OWNER
from nli_layers.tasks.summaries.speakers import ASIDE, TIME

# These label a line, and are nobody's name. Any other word before a colon may be either.
_HEADINGS = (
    r"(?i:notes?|warning|caution|important|tips?|step|option|(?:for )?example|reason|cause|fix|"
    r"solution|summary|update|error|p\.?s\.?)(?: ?\d+)?|"
    r"注意(?:事项)?|(?:温馨)?提[示醒]|警告|备注|建议|(?:故障)?原因|故障[码碼]?|结论|总结|例如|比如|"
    r"(?:解决|处理)?(?:方法|办法|方案)\d?|步骤.?|第.[步点]?|[^|:： ]*(?:如下|以下)[^|:： ]*"
)
# Each time of day is replaced by this, so that its colon ends no tag.
_CLOCK = "\x04"
_WORD = r"(?:[\p{Han}A-Za-z\d_]{1,8}|[^\p{Han}\PL][^\p{Han}\pP\pZ\pC|]*(?:[_.'’@-][\pL\d]*)*)"
_NAME = rf"@?{_WORD}(?:[ ·-]{_WORD}(?: \p{{Lu}}\pL*)?)?|\+\d[\d -]+\d"
_STAMP = rf"(?:{_CLOCK}|[\[(【][^|\])】]*[\])】])(?: ?-)? ?"
_TAG = (
    rf"\| ?(?:{_STAMP})?(?:\*\*)?(?:[\[【<]({_NAME})[\]】>][^(]|({_NAME}){ASIDE}"
    rf"(?:\*\*)?(?: ?{_CLOCK} ?[:：|]| ?[:：][^/\\]))"
)
_RUN_ON_TAG = r"[ 。！？](\p{Han}{1,4}|\p{Lu}\pL*(?: \p{Lu}\pL*)?) ?[:：][^/\\]"
# JSON that was not read as a list of messages. Its roles and its system prompt would be quoted.
_PRINTED_MESSAGES = r"""[| ]*\[?[| ]*\{[| ]*["'].*"""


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
        (TIME, _CLOCK),
        (rf"([|。！？ *【\[])(?:{_HEADINGS})(?:\*\*)?(?: ?[:：]|[】\]])", r"\1-"),
        (rf"[:：][* ]*\|[| ]*{LIST_MARKER}|\| ?\d+ ?[:：]", "|-"),
    ):
        text = tf.strings.regex_replace(text, pattern, rewrite)
    opening = _first_match(text, _TAG, r"\1\2")
    # One line with one label, such as `Diagnosis: …`, is a plain answer.
    is_one_turn = tf.strings.regex_full_match(text, r"[| ]*[^|]*[| ]*")
    is_dialogue = (opening != "") | tf.strings.regex_full_match(text, f".*{OWNER}.*")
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
