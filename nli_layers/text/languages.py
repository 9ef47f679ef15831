"""Whether a text is in a language that a model knows: by its script, and by its common words."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from nli_layers.text.characters import count_matches
from nli_layers.text.ragged import masked, row_ids
from nli_layers.text.vocabulary import MARKERS, Vocabulary, count_tokens

# The commonest words of the training texts are mostly those of their grammar.
FUNCTION_WORDS, COMMON_WORDS = 100, 10_000
# Any other word that is shorter, such as `de`, is found in too many languages to tell anything.
MIN_LETTERS = 3
MIN_COUNT = 3
# A text is in another language if it has this many lower-case words, and no larger shares of them
# are function words and common words. The first share allows for chance, as with Spanish `no`. It
# shrinks for a model that has fewer common words, which tell it less.
MIN_WORDS, MAX_FUNCTION_SHARE, MAX_COMMON_SHARE = 5, 0.18, 0.35
# No words are stored if there are fewer, or if they would refuse more of the training texts.
MIN_COMMON_WORDS, MAX_REFUSED_SHARE = 1000, 0.001
_MAX_COUNTED_TEXTS, _TEXTS_AT_ONCE = 200_000, 4096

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


class Languages:
    """What a model can read. Without scripts or without words, that check passes every text."""

    def __init__(
        self, scripts: Iterable[str], function_words: Iterable[str], other_words: Iterable[str]
    ) -> None:
        if unknown := set(scripts := list(scripts)) - set(SCRIPTS):
            raise ValueError(f"Unknown scripts: {', '.join(unknown)}.")
        self.scripts = [script for script in SCRIPTS if script in scripts]
        self.function_words = list(dict.fromkeys(function_words))
        self.words = Vocabulary(dict.fromkeys([*MARKERS, *self.function_words, *other_words]))

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From a model's stored settings."""
        function_words, other_words = settings.get("common_words", ["", ""])
        return cls(settings.get("scripts", []), function_words.split(), other_words.split())

    @classmethod
    def learned(cls, texts: Sequence[str], start: Self | None = None) -> Self:
        """Those of the training `texts`, and of the model that training starts from.

        A starting model that lists no scripts, or no words, may know any, and so may the new one.
        """
        scripts = trained_scripts(texts) if start is None or start.scripts else []
        scripts += start.scripts if start else []
        if start and not start.function_words:
            return cls(scripts, [], [])
        different = list(dict.fromkeys(texts))
        different = different[:: len(different) // _MAX_COUNTED_TEXTS + 1]
        found = [
            _lower_case_words(tf.constant(different[at : at + _TEXTS_AT_ONCE]))
            for at in range(0, len(different), _TEXTS_AT_ONCE)
        ]
        counts = count_tokens(found).most_common(COMMON_WORDS)
        common = [word for word, count in counts if count >= MIN_COUNT]
        known = cls(
            scripts,
            [*(start.function_words if start else []), *common[:FUNCTION_WORDS]],
            [*(start.words.tokens if start else []), *(x for x in common if len(x) >= MIN_LETTERS)],
        )
        refused = sum(np.sum(known._is_unfamiliar(known._counts(words))) for words in found)
        if len(known.words) < MIN_COMMON_WORDS or refused > MAX_REFUSED_SHARE * len(different):
            return cls(scripts, [], [])
        return known

    @property
    def settings(self) -> dict[str, Any]:
        """As a model stores them."""
        other_words = self.words.tokens[len(MARKERS) + len(self.function_words) :]
        words = [" ".join(self.function_words), " ".join(other_words)]
        return {"scripts": self.scripts, "common_words": words}

    def complaints(self, *sides: tf.Tensor) -> list[tf.Tensor]:
        """For each side of some rows, why the model cannot read each text, or `""`.

        Texts that are too short to judge alone are judged by all the words of their row.
        """
        texts = tf.concat(sides, axis=0)
        complaint = tf.zeros_like(texts)
        if self.function_words:
            counts = self._counts(_lower_case_words(texts))
            by_row = tf.tile(tf.add_n(tf.split(counts, len(sides))), [len(sides), 1])
            unfamiliar = self._is_unfamiliar(counts) | self._is_unfamiliar(by_row)
            language = "seems to be in a language that the model was not trained on"
            complaint = tf.where(unfamiliar, language, "")
        known = ", ".join(self.scripts)
        script = f"is mostly in a script that the model was not trained on (it knows {known})"
        return tf.split(tf.where(is_foreign(texts, self.scripts), script, complaint), len(sides))

    def _counts(self, words: tf.RaggedTensor) -> tf.Tensor:
        """`[texts, 3]`: how many words each has; how many are common; how many function words."""
        ids = self.words.table.lookup(words.values)
        is_common = ids != self.words.unknown_id
        is_function = is_common & (ids < len(MARKERS) + len(self.function_words))
        kinds = tf.cast(tf.stack([ids >= 0, is_common, is_function], axis=1), tf.float32)
        return tf.math.unsorted_segment_sum(kinds, row_ids(words), words.nrows())

    def _is_unfamiliar(self, counts: tf.Tensor) -> tf.Tensor:
        words, common, function = tf.unstack(counts, 3, axis=1)
        function_share = MAX_FUNCTION_SHARE * min(len(self.words) / COMMON_WORDS, 1)
        is_rare = (common <= MAX_COMMON_SHARE * words) & (function <= function_share * words)
        return is_rare & (words >= MIN_WORDS)


def _lower_case_words(text: tf.Tensor) -> tf.RaggedTensor:
    """Names, which any language may borrow, are left out, and so are scripts without case."""
    words = tf.strings.split(tf.strings.regex_replace(text, r"[^\pL\pM\pN ]+", " "))
    return masked(words, tf.strings.regex_full_match(words.values, r"\p{Ll}+"))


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
