"""Which writing systems a model was trained on, and whether a text is in one of them."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import tensorflow as tf

from nli_layers.text.characters import count_matches

# For each script, the most letters that count as one word; or 0 where spaces part the words.
_WORD_LETTERS = {
    **dict.fromkeys(["Latin", "Cyrillic", "Greek", "Armenian", "Georgian", "Arabic", "Hebrew"], 0),
    **dict.fromkeys(["Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil"], 0),
    **dict.fromkeys(["Telugu", "Kannada", "Malayalam", "Sinhala", "Ethiopic", "Hangul"], 0),
    **{"Han": 2, "Hiragana": 2, "Katakana": 4},
    **dict.fromkeys(["Thai", "Lao", "Khmer", "Myanmar", "Tibetan"], 4),
}
# All the rarer scripts count as this one.
OTHER = "Other"
SCRIPTS = (*_WORD_LETTERS, OTHER)

# A model knows a script that makes up this share of the words in enough of its training texts:
MIN_WORD_SHARE = 0.5
# in this share of them, or in this many.
MIN_TEXT_SHARE, MIN_TEXTS = 0.01, 100
# Word pieces take Chinese a character at a time. English BERT has 250, and Chinese BERT 7,300.
MIN_HAN_CHARACTERS = 1000
_TEXTS_AT_ONCE = 4096


def trained_scripts(texts: Iterable[str]) -> list[str]:
    """The scripts that a model can read once it has been trained on `texts`."""
    plain, others = 0, []
    for text in texts:
        if text.isascii():
            plain += text.lower() != text.upper()
        else:
            others.append(text)
    letters = tf.constant(sorted(set().union(*others)), tf.string)
    found = [script for script in SCRIPTS if np.any(_count_words(letters, [script]))]
    parts = [
        others[start : start + _TEXTS_AT_ONCE] for start in range(0, len(others), _TEXTS_AT_ONCE)
    ]
    words = {
        script: np.concatenate([_count_words(tf.constant(part), [script]) for part in parts])
        for script in found
    }
    least = np.maximum(MIN_WORD_SHARE * sum(words.values()), 1)
    counts = {script: np.sum(count >= least) for script, count in words.items()}
    counts["Latin"] = counts.get("Latin", 0) + plain
    enough = min(MIN_TEXT_SHARE * (plain + len(others)), MIN_TEXTS)
    return [script for script in SCRIPTS if counts.get(script, 0) >= max(enough, 1)]


def vocabulary_scripts(tokens: Iterable[str]) -> list[str]:
    """The scripts that a pretrained model reads, going by the texts of its tokens.

    An English vocabulary has the letters of many scripts, but parts of words only in its own.
    """
    different = set(tokens)
    scripts = trained_scripts(token for token in different if len(token) > 1)
    characters = tf.constant([token for token in different if len(token) == 1], tf.string)
    knows_han = np.sum(_count_words(characters, ["Han"])) >= MIN_HAN_CHARACTERS
    return [script for script in SCRIPTS if script in scripts or (script == "Han" and knows_han)]


def is_foreign(text: tf.Tensor, scripts: Collection[str]) -> tf.Tensor:
    """Whether more of each text's words are in other scripts than in these, if any are named."""
    foreign = [script for script in SCRIPTS if script not in scripts]
    if not foreign or not scripts:
        return tf.zeros_like(text, tf.bool)
    return _count_words(text, foreign) > _count_words(text, list(scripts))


def _count_words(text: tf.Tensor, scripts: Sequence[str]) -> tf.Tensor:
    return count_matches(text, "|".join(map(_word, scripts)))


def _word(script: str) -> str:
    """A pattern for RE2. Digits, marks and emoji belong to no script."""
    if script == OTHER:
        named = "".join(rf"\p{{{name}}}" for name in ("Common", *_WORD_LETTERS))
        return rf"[^\PL{named}]+"
    letter, most = rf"[^\PL\P{{{script}}}]", _WORD_LETTERS[script]
    rest = rf"[\p{{{script}}}\p{{Inherited}}]"
    return letter + (f"{rest}{{0,{most - 1}}}" if most else f"{rest}*")
