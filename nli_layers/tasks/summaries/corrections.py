"""Sentences that a summary must not leave out, since they overrule others.

A summary that repeats withdrawn advice hardly loses any ROUGE, so the scorer cannot learn this.
These patterns only ever add a sentence.
"""

import tensorflow as tf

from nli_layers.tasks.summaries.sentences import Sentences
from nli_layers.text.prose import split_prose
from nli_layers.text.ragged import any_so_far, group_max, last_where, numbered, previous, row_ids

# Enough to rank one probability above another.
_STEP = 1e-4
_NO, _YES = "\x01", "\x02"
# Each of these comes just before the verb that it is about, but for a few small words.
_SMALL_WORDS = r"(?:[再去先更]|继续|急着|着急| (?:need|have|to|be|the|a|any|you|keep)\b)*"
_FORBIDS = (
    "(?:(?:[先暂就]时?)?不(?:用|要|能|可以|需要?|必|建议)|[先暂就]时?不|无需|没有?必要|别|"
    r"\b(?:not|never|no need|cannot|stop|(?:do|does|should|must|need|ca|wo)n['’]t)\b)"
)
_DEMANDS = (
    r"(?:必须[要得]?|一定要|(?:还是?|那就?)(?:[要得]|需要|建议)|\b(?:must|have to|do need)\b)"
)
_LOOKALIKES = "要不要|能不能|用不用|需不需要|可不可以|[特分区级个识辨]别|别的|别人"
_NO_VERB = r"[的了啊吧呢吗是有在这那太很会说]|[^\pL\pN].*"
# It overrules whatever came before, without saying what.
_WITHDRAWAL = (
    "不对[，。].*|(?:[哦噢嗯][，。 ]?)?(?:那|既然|这样的话).{0,8}(?:不用|不必|不需要|没必要).*|"
    ".*(?:[说看搞弄记断]错了|说的不[算对]|更正|纠正|收回|那就?不用了?[，。]|"
    r"\b(?:i was wrong|my mistake|correction|scratch that|never mind|on second thought|"
    r"(?:ignore|forget|disregard) (?:that|what i|my)|^(?:actually|wait|in that case))).*"
)
# A withdrawal of fewer tokens than this leaves it to the next sentence to say what holds.
_BARE_TOKENS = 12
_WARNING = (
    ".*(?:千万(?:不|别)|严禁|(?:不能|不要|不可以|别)(?:再|继续)?(?:开[了车，。 ]|行驶|上路)|"
    "(?:马上|立即|立刻|赶紧)(?:停|熄火|叫|断电)|拖车|救援|"
    r"\b(?:immediately|unsafe|not safe|tow|towed|ambulance)\b).*"
)
# It tells the asker to carry on, and holds only for what the asker had said by then.
_ALL_CLEAR = (
    "(?:.*[^不别])?(?:(?:可以|能|放心)(?:开[的吧，。！ ]|行驶|使用)|"
    "(?:继续|接着|正常)(?:开|行驶|使?用)|问题不大|没事|不要紧|没关系|不用(?:担心|管)|正常现象|"
    r"\b(?:(?:safe|fine|okay|ok) to|can (?:keep|continue|still)|keep (?:driving|using)|"
    r"nothing to worry)\b).*"
)


def with_corrections(priorities: tf.Tensor, sentences: Sentences) -> tf.Tensor:
    """`priorities`, which are zero for a sentence that is left out, with the corrections added.

    A correction ranks above what it overrules, and a chat's last warning above everything. After
    an all-clear, all that the answerer says once the asker has spoken again may be a correction.
    """
    text, chat = tf.strings.lower(sentences.text), sentences.chat
    priorities = _with_reversals(priorities, text, sentences)

    position = tf.range(tf.size(priorities))
    withdrawal = last_where(tf.strings.regex_full_match(text, _WITHDRAWAL), chat)
    is_bare = (position == withdrawal) & (sentences.tokens.row_lengths() < _BARE_TOKENS)
    replaces = previous(is_bare, False) & (position == withdrawal + 1)
    withdrawn = group_max(tf.where(position < withdrawal, priorities, 0.0), chat)
    is_needed = ((position == withdrawal) | replaces) & (withdrawn > 0)
    priorities = tf.maximum(priorities, tf.where(is_needed, withdrawn + _STEP, 0.0))

    cleared = tf.where(tf.strings.regex_full_match(text, _ALL_CLEAR), priorities, 0.0)
    is_reply = (cleared == 0) & (sentences.turn > previous(sentences.turn, 0) + 1)
    is_later = any_so_far(is_reply & any_so_far(cleared > 0, chat), chat)
    priorities = tf.maximum(priorities, tf.where(is_later, group_max(cleared, chat) + _STEP, 0.0))

    warning = last_where(tf.strings.regex_full_match(text, _WARNING), chat)
    return tf.where(position == warning, group_max(priorities, chat) + _STEP, priorities)


def _with_reversals(priorities: tf.Tensor, text: tf.Tensor, sentences: Sentences) -> tf.Tensor:
    """In a later turn, 不用换 reverses 换, and 必须换 reverses 不用换."""
    text = tf.strings.regex_replace(text, _LOOKALIKES, " ")
    for pattern, mark in (
        (f"(?:{_FORBIDS}{_SMALL_WORDS})+", _NO),
        (_DEMANDS + _SMALL_WORDS, _YES),
    ):
        text = tf.strings.regex_replace(text, pattern, mark)
    tokens = split_prose(text)
    sentence, words = row_ids(tokens), tokens.flat_values
    word = numbered(tf.gather(sentences.chat, sentence), numbered(words))
    turn, position = tf.gather(sentences.turn, sentence), tf.range(tf.size(word))
    is_verb = ~tf.strings.regex_full_match(words, _NO_VERB)
    forbidden, demanded = (is_verb & (previous(words, "") == mark) for mark in (_NO, _YES))
    for reverses, is_reversed in ((forbidden, ~forbidden), (demanded, forbidden)):
        last = last_where(reverses, word)
        is_earlier = is_reversed & (last >= 0) & (turn < tf.gather(turn, tf.maximum(last, 0)))
        highest = group_max(tf.where(is_earlier, tf.gather(priorities, sentence), 0.0), word)
        raised = tf.where((position == last) & (highest > 0), highest + _STEP, 0.0)
        by_sentence = tf.math.unsorted_segment_max(raised, sentence, tf.size(priorities))
        priorities = tf.maximum(priorities, by_sentence)
    return priorities
