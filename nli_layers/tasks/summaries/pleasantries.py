"""What a technician says that no conclusion needs.

Every pattern is made of fixed polite words, with no wildcard, so none can match advice. What they
miss is left to the model.
"""

import tensorflow as tf

_STOPS = "，。！？；～,.!?;~"
_START = rf"(^|[{_STOPS}\s])"
_END = rf"(?:[{_STOPS}]+ ?|\s|$)"
_YOU = "[你您]"
_FAREWELL = (
    f"很高兴为{_YOU}(?:解答|服务)|祝{_YOU}?(?:用车|驾驶|生活)?愉快|"
    f"希望(?:我的回答)?(?:能够?|可以)?(?:帮助?到?{_YOU}|对{_YOU}有所?帮助)"
)
_THANKS = f"{_YOU}?(?:不用?|别|太)?客气|不用谢|感谢{_YOU}?使用汽车大师"
_LEAD_IN = (
    f"{_YOU}|请|也|都|就|可以|如果|以后|欢迎|直接|随时|一对一|还?有(?:什么|其他)?(?:问题|疑问)"
)
_APPEAL = (
    "点击?(?:我的?)?头像(?:下方)?|关注我|咨询我|向我咨询|一对一咨询|随时(?:联系|咨询|提问)我?|"
    f"(?:我会尽力|随时)为{_YOU}解答|好久不收到{_YOU}的回复|看到后第一时间回复{_YOU}"
)
_POLITE = f"(?:{_FAREWELL}|{_THANKS}|(?:{_LEAD_IN})*(?:{_APPEAL})(?:就可以)?)[的了啦啊哦]?"
_PLEASANTRIES = (
    # Not where the second character opens a word of its own, as in 好像 and 好好.
    (rf"{_START}(?:车主|车友)?{_YOU}好(?:[啊呀]?{_END}|([^好像多久几]))", r"\1\2"),
    (rf"{_START}(?:(?:{_POLITE})+{_END})+", r"\1"),
    # A farewell needs no stop before it.
    (rf"(?:{_FAREWELL}){_END}", ""),
)


def without_pleasantries(text: tf.Tensor) -> tf.Tensor:
    """Chinese text without its greetings, farewells and appeals to follow the technician."""
    for pattern, rewrite in _PLEASANTRIES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return tf.strings.strip(text)
