"""The sentences of a batch of chats, without pleasantries, and ready to be quoted."""

from typing import NamedTuple, Self

import tensorflow as tf

from nli_layers.tasks.summaries.chats import (
    MAX_CHARACTERS,
    PLACEHOLDERS,
    ChatFormat,
    Turns,
    read_turns,
)
from nli_layers.tasks.summaries.quoting import continues
from nli_layers.tasks.summaries.speakers import ANSWERER, ANY_MARK, QUESTION, role_ids
from nli_layers.text.characters import UNSPACED, bounded_utf8, count_matches
from nli_layers.text.prose import split_prose
from nli_layers.text.ragged import is_last, masked, numbered, row_ids
from nli_layers.text.sentence_breaks import BREAK, with_breaks

# Chinese puts no space after its sentences, whichever marks end them.
_UNSPACED_END = rf"(；|[!?;]+)([{UNSPACED}])"
_NOT_WORDING = r"[ ，。！？；、,!?;]|\. $"

# Every pattern of a pleasantry is made of fixed polite words, with no wildcard, so none can match
# advice. What they miss is left to the model.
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


class Sentences(NamedTuple):
    """Those of all the chats, one after another, so that a long chat pads no other.

    Attributes:
        text: Each ends with a mark or a space, so that they can be joined as they are. Those of
            the answerer's that must be quoted together count as one.
        chat, turn: Which each belongs to, counted through the batch.
        role: The id of `QUESTION` for the question, or else of the speaker.
        quotable: Whether each is the answerer's, and is not said again later.
        placeholders: For each chat, how many voice messages and pictures it had.
        truncated: For each chat, whether it is longer than what is read.
        answers: Each chat's turns, without the question.
    """

    text: tf.Tensor
    tokens: tf.RaggedTensor
    chat: tf.Tensor
    turn: tf.Tensor
    role: tf.Tensor
    quotable: tf.Tensor
    placeholders: tf.Tensor
    truncated: tf.Tensor
    answers: Turns

    @property
    def chats(self) -> tf.Tensor:
        return tf.size(self.truncated, tf.int64)

    def said_by(self, role: str) -> tf.Tensor:
        return self.role == ord(role)

    def by_chat(self, values: tf.Tensor) -> tf.RaggedTensor:
        """`[chat, sentence]`, from a value for each sentence."""
        return tf.RaggedTensor.from_value_rowids(values, self.chat, self.chats, validate=False)

    def only(self, kept: tf.Tensor) -> Self:
        index = tf.where(kept)[:, 0]
        names = ("text", "tokens", "chat", "turn", "role", "quotable")
        return self._replace(**{x: tf.gather(self._asdict()[x], index) for x in names})


def read_sentences(question: tf.Tensor, answer: tf.Tensor, form: ChatFormat) -> Sentences:
    """All that was said but pleasantries, from the question on."""
    rows = tf.size(question)
    texts, too_long = bounded_utf8(tf.concat([question, answer], axis=0), MAX_CHARACTERS)
    both = read_turns(texts, form.for_quoting())
    answers = Turns(*(field[rows:] for field in both))
    asked = tf.strings.regex_replace(both.marked[:rows], ANY_MARK, QUESTION)
    lines = tf.strings.regex_replace(asked + answers.marked, ANY_MARK, "\n" r"\0")
    turns = tf.strings.split(lines, "\n")[:, 1:]
    roles = tf.strings.substr(turns.flat_values, 0, 1)
    said = with_breaks(without_pleasantries(tf.strings.substr(turns.flat_values, 1, -1)))
    said = tf.strings.regex_replace(said, _UNSPACED_END, rf"\1{BREAK}\2")
    sentences = closed(tf.strings.split(said, BREAK))
    chats = row_ids(turns)
    text, turn = _bound_together(sentences.values, row_ids(sentences), chats, roles)
    chat, mark = tf.gather(chats, turn), tf.gather(roles, turn)
    wording = mark + tf.strings.lower(tf.strings.regex_replace(text, _NOT_WORDING, ""))
    return Sentences(
        text=text,
        tokens=split_prose(text),
        chat=chat,
        turn=turn,
        role=role_ids(mark),
        quotable=(mark == ANSWERER) & is_last(numbered(chat, numbered(wording))),
        placeholders=count_matches(texts[rows:], PLACEHOLDERS),
        truncated=too_long[:rows] | too_long[rows:],
        answers=answers,
    )


def _bound_together(
    text: tf.Tensor, turn: tf.Tensor, chats: tf.Tensor, roles: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """`text` and `turn`, where each of the answerer's sentences holds those that continue it.

    `chats` and `roles` have an entry for each turn.
    """
    is_own = tf.gather(roles, turn) == ANSWERER
    own, speech = tf.where(is_own)[:, 0], tf.cumsum(tf.cast(~is_own, tf.int64))
    own_text, own_turn, own_speech = (tf.gather(x, own) for x in (text, turn, speech))
    chat = tf.gather(chats, own_turn)
    goes_on = continues(own_text, own_turn, own_speech, chat)
    first = tf.gather(tf.boolean_mask(own, ~goes_on), tf.cumsum(tf.cast(~goes_on, tf.int32)) - 1)
    position = tf.range(tf.size(text, tf.int64))
    first = tf.tensor_scatter_nd_update(position, own[:, None], first)
    joined = tf.strings.unsorted_segment_join(text, first, tf.size(text))
    return tf.boolean_mask(joined, first == position), tf.boolean_mask(turn, first == position)


def closed(pieces: tf.RaggedTensor) -> tf.RaggedTensor:
    """Those with a letter or a digit, each ending in a mark or a space, ready to be joined."""
    pieces = tf.strings.regex_replace(tf.strings.strip(pieces), "^[，。、：,: ]+", "")
    pieces = masked(pieces, tf.strings.regex_full_match(pieces.values, r".*[\pL\pN].*"))
    text = pieces.values
    with_comma = tf.strings.regex_replace(
        text, "([^，。！？；、：!?;”）,]|[^。！？!?][”）]),?$|,$", r"\1，"
    )
    # An item's number within a line, as in 别做：1. 甲, is followed by its own space.
    takes_comma = is_chinese(text) & ~tf.strings.regex_full_match(text, r".*[：: ]\d\d?\.")
    return pieces.with_values(tf.where(takes_comma, with_comma, text + " "))


def is_chinese(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_full_match(text, f".*[{UNSPACED}].*")


def without_pleasantries(text: tf.Tensor) -> tf.Tensor:
    """Chinese text without its greetings, farewells and appeals to follow the technician."""
    for pattern, rewrite in _PLEASANTRIES:
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return tf.strings.strip(text)
