"""What a technician says that no conclusion needs."""

import tensorflow as tf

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
