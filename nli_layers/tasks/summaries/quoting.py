"""Quoting part of what was said, without turning a warning into advice.

A list is quoted only with its lead-in, and a sentence only with the "but" that follows it. A text
that is too long loses its plain clauses before those that qualify it.
"""

import tensorflow as tf

from nli_layers.text.characters import UNSPACED
from nli_layers.text.prose import split_prose
from nli_layers.text.ragged import any_so_far, group_max, numbered, previous, row_ids
from nli_layers.text.sentence_breaks import BREAK

LIST_MARKER = (
    r"(?:[(（]?(?:\d\d?|[一二三四五六七八九十])[)）、]|\d\d?[.．]\D|[a-zA-Z][.)] |[-*–] |[•·①-⑳]|"
    r"第[一二三四五六七八九十1-9][，、：,:步])"
)
_BUT = r"但|不[过過]|可是|然而|除非|否[则則]|(?i:\b(?:but|however|unless|except|otherwise)\b)"
_CAVEAT = (
    rf"{_BUT}|千[万萬]|不[要能可得许許准用行]|不建[议議]|[别別勿]|禁止|[严嚴]禁|避免|"
    r"(?i:\b(?:not|no|none|never|cannot|avoid|\w+n['’]t)\b)"
)
# With a caveat, these forbid what came before, as in 以上都不要做 and "Never do that".
_REFERS_BACK = (
    r"(?:以上|上述|[这這]些).*|.*(?:[这這][样樣么麼]做|(?i:the above|of these|\bdo that)).*"
)
_LEAD_IN = "[:：][*， ]*"
_CLAUSE_END = rf"([，。！？；：]|[,.!?;:] |[{UNSPACED}][,;:])|([{UNSPACED}] )([{UNSPACED}])"
# The order in which the clauses of a long text are kept.
_QUALIFIES, _OPENS, _FOLLOWS_A_CAVEAT, _PLAIN = range(4)


def continues(text: tf.Tensor, turn: tf.Tensor, speech: tf.Tensor, chat: tf.Tensor) -> tf.Tensor:
    """Whether each of a speaker's sentences must be quoted with the one before it.

    Args:
        turn, chat: Which line and which chat each sentence is in.
        speech: The same number for the sentences that no other speaker comes between.
    """

    def matches(pattern: str) -> tf.Tensor:
        return tf.strings.regex_full_match(text, pattern)

    has_earlier, starts_line = chat == previous(chat, -1), turn != previous(turn, -1)
    is_item = matches(f"{LIST_MARKER}.*")
    is_led_in = has_earlier & previous(matches(f".*{_LEAD_IN}"), False)
    # As in 别做：甲；乙, and in `Never do these: 1. …`, which is taken to end at its number.
    opens_items = previous(matches(rf".*[:：](?:.*[；;]，?| ?{LIST_MARKER}.*)"), False)
    on_its_line = is_item | is_led_in | (opens_items & ~starts_line)
    # Nothing says where a list without markers ends, so it lasts for as long as the speech.
    opens_bare_lines = is_led_in & ~is_item & starts_line
    in_list = any_so_far(on_its_line, turn) | any_so_far(opens_bare_lines, numbered(chat, speech))
    forbids = matches(_REFERS_BACK) & matches(f".*(?:{_CAVEAT}).*")
    return has_earlier & (in_list | forbids | matches(f"(?:{_BUT}).*"))


def shortened(text: tf.Tensor, max_tokens: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text within `max_tokens`, by leaving whole clauses out; and whether it was too long."""
    is_long = split_prose(text).row_lengths() > max_tokens
    clauses, row = _clauses(tf.where(is_long, text, ""), max_tokens)
    lengths = split_prose(clauses).row_lengths()
    priority = _priorities(clauses, row)

    order = tf.argsort(row * (_PLAIN + 1) + priority, stable=True)
    taken = tf.gather(tf.cumsum(tf.gather(lengths, order), exclusive=True), tf.argsort(order))
    room = max_tokens - (taken + group_max(-taken, row))
    # A clause is itself cut only if the text would otherwise have nothing, or no beginning.
    is_cut = (room > 0) & (room < lengths) & ((room == max_tokens) | (priority == _OPENS))
    cut = tf.where(is_cut)
    heads = _first_tokens(tf.gather_nd(clauses, cut), tf.gather_nd(room, cut))
    kept = tf.tensor_scatter_nd_update(tf.where(lengths <= room, clauses, ""), cut, heads)
    joined = join_sentences(tf.strings.unsorted_segment_join(kept, row, tf.size(text))[:, None])
    return tf.where(is_long, joined, text), is_long


def _clauses(text: tf.Tensor, max_tokens: int) -> tuple[tf.Tensor, tf.Tensor]:
    """All the texts' clauses, and each one's row. A long clause is parted before each caveat."""
    ended = tf.strings.regex_replace(text, _CLAUSE_END, rf"\1\2{BREAK}\3")
    clauses = tf.strings.split(ended, BREAK)
    is_long = split_prose(clauses.values).row_lengths() > max_tokens // 2
    parted = tf.strings.regex_replace(clauses.values, f"(?:{_CAVEAT})+", rf"{BREAK}\0")
    parts = tf.strings.split(tf.where(is_long, parted, clauses.values), BREAK)
    is_filled = parts.values != ""
    row = tf.gather(row_ids(clauses), row_ids(parts))
    return tf.boolean_mask(parts.values, is_filled), tf.boolean_mask(row, is_filled)


def _priorities(clauses: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    is_lead_in = tf.strings.regex_full_match(clauses, f".*{_LEAD_IN}")
    has_caveat = tf.strings.regex_full_match(clauses, f".*(?:{_CAVEAT}).*")
    starts_row = row != previous(row, -1)
    has_begun = previous(any_so_far(~is_lead_in, row), False) & ~starts_row
    ended = previous(tf.strings.regex_full_match(clauses, ".*[。！？.!?] ?"), False)
    sentence = tf.cumsum(tf.cast(ended | starts_row, tf.int64))
    later = tf.where(any_so_far(has_caveat, sentence), _FOLLOWS_A_CAVEAT, _PLAIN)
    priority = tf.where(is_lead_in | has_caveat, _QUALIFIES, tf.where(has_begun, later, _OPENS))
    return tf.cast(priority, tf.int64)


def _first_tokens(text: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """With the text's own spaces."""
    sizes = tf.strings.length(split_prose(text).to_tensor(), unit="UTF8_CHAR")
    wanted = tf.reduce_sum(tf.where(tf.sequence_mask(counts, tf.shape(sizes)[1]), sizes, 0), axis=1)
    characters = tf.strings.unicode_split(text, "UTF-8").to_tensor()
    within = tf.cumsum(tf.cast(characters != " ", tf.int32), axis=1) <= wanted[:, None]
    return tf.strings.reduce_join(tf.where(within, characters, ""), axis=1)


def join_sentences(sentences: tf.Tensor) -> tf.Tensor:
    """Along the last axis, with a full stop in place of a last Chinese comma."""
    text = tf.strings.strip(tf.strings.reduce_join(sentences, axis=-1))
    return tf.strings.regex_replace(text, "[，；、：]+$", "。")
