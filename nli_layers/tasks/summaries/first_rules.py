"""`chat_rules=1`, which stored models and runs depend on. Nothing here may change."""

import tensorflow as tf

from nli_layers.tasks.summaries.punctuation import closed
from nli_layers.tasks.summaries.roles import ANSWERER, OWNER
from nli_layers.text.characters import cut

_MARKS = ANSWERER + OWNER
_SENTENCE_END = r"[。！？；!?;]+[”）)]?|\. "
_ASKS = r".{0,19}(?:[？?][？?。！!]*|[吗么呢][，。！,!]*) ?"
_STOPS = "，。！？；,!?;"
_INSIDE = rf"[^{_STOPS}\x00-\x1f]"
_CLAUSE_START = rf"(^|[{_STOPS} \x00-\x1f])"
_CLAUSE_END = rf"(?:[{_STOPS}]+ ?| |$)"
# Each is removed with the rest of its clause.
_FAREWELLS = "很高兴为|祝[你您]?.{0,4}愉快|希望.{0,8}帮"
# A clause that holds one of these is about the platform, not the car.
_PLATFORM = (
    "汽车大师|搜索我|关注我|关注后|欢迎关注|我的头像|一对一|图文.?电话|电话.{0,2}图文|咨询我|"
    "向我咨询|随时.{0,2}(?:联系|咨询|解答|提问)|我会尽力|当前的问题已经解决|客气|不用谢|"
    "您的回复|第一时间回复"
)
_PLEASANTRIES = (
    (rf"(?:{_FAREWELLS}){_INSIDE}*[{_STOPS}]*", ""),
    (rf"{_INSIDE}*(?:{_PLATFORM}){_INSIDE}*[{_STOPS}]*", ""),
    # Not where the second character opens a word of its own, as in 好像 and 好好.
    (rf"{_CLAUSE_START}(?:车主|车友)?[你您]好(?:[啊呀]?{_CLAUSE_END}|([^好像多久几]))", r"\1\2"),
)


def without_pleasantries(text: tf.Tensor) -> tf.Tensor:
    """Chinese text without its greetings, farewells and appeals to follow the technician."""
    for pattern, rewrite in _PLEASANTRIES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return tf.strings.strip(text)


def with_speakers(text: tf.Tensor) -> tf.Tensor:
    """Knows AutoMaster's two tags, at the start of a turn."""
    text = tf.strings.regex_replace(text, r"\| ?车主说[：:]", OWNER)
    return tf.strings.regex_replace(text, r"\| ?技师说[：:]", ANSWERER)


def quotable_sentences(question: tf.Tensor, answer: tf.Tensor, cuts: tuple[int, int]) -> tf.Tensor:
    """One chat's statements by the answerer; failing those, its question.

    `question` and `answer` are marked turns, `[1]`, and `cuts` says how far each is read.
    """
    said = _sentences(answer, cuts[1])
    stated = tf.boolean_mask(said, ~tf.strings.regex_full_match(said, _ASKS))
    asked = _sentences(tf.where(tf.size(stated) > 0, "", question), cuts[0])
    return tf.concat([stated, asked], axis=0)


def _sentences(turns: tf.Tensor, characters: int) -> tf.Tensor:
    text, was_cut = cut(turns, characters + 1)
    # A clause that the cut has broken off is left out, unless it is the only one.
    whole = tf.strings.regex_replace(
        text, f"(.[，。！？；,!?;{_MARKS}])[^，。！？；,!?;{_MARKS}]*$", r"\1"
    )
    text = tf.strings.regex_replace(tf.where(was_cut, whole, text), f"{OWNER}[^{_MARKS}]*", "")
    ended = tf.strings.regex_replace(without_pleasantries(text), _SENTENCE_END, rf"\0{ANSWERER}")
    return closed(tf.strings.split(ended, ANSWERER)).flat_values
