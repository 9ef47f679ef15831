"""New sentence pairs, made from training rows for a teacher to label."""

import collections
import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nli_layers.tasks.pairs import edits

Pair = tuple[str, str]

_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+")
KINDS = (
    "edited",
    "other",
    "swapped",
    "one_word",
    "negated",
    "number",
    "role",
    "shortened",
    "joined",
)
# Teachers take most swapped roles for entailment, since every word still matches.
RULE_LABELS = {"role": "contradiction"}
NEIGHBOURS = 12
# Of so many hypotheses that share a word with a premise, the one that shares most is taken.
RIVALS = 6
# A kind is used up after this many tries in a row that give nothing new.
MAX_MISSES = 1000


class PairMaker:
    """Makes pairs of the `KINDS`, each with a method of its name.

    Args:
        pairs: The training rows' texts.
        tokens, table: A model's vocabulary and embeddings, which say what may replace a word.
    """

    def __init__(self, pairs: Sequence[Pair], tokens: Sequence[str], table: np.ndarray) -> None:
        self.pairs = pairs
        self._counts = collections.Counter(w for p in pairs for text in p for w in _words(text))
        self._neighbours = _neighbours(self._counts, tokens, table)
        self._by_word: dict[str, list[str]] = collections.defaultdict(list)
        self._by_premise: dict[str, list[str]] = collections.defaultdict(list)
        for premise, hypothesis in pairs:
            self._by_premise[premise].append(hypothesis)
            for word in _words(hypothesis):
                self._by_word[word].append(hypothesis)

    def new_pairs(self, kind: str, count: int, seed: int) -> Iterator[Pair]:
        """Up to `count` different pairs that are not training rows. More only adds to the end."""
        make: Callable[[Pair, random.Random], Pair] = getattr(self, kind)
        rng = random.Random(f"{kind} {seed}")
        seen = set(self.pairs)
        wanted, misses = len(seen) + count, 0
        for pair in itertools.cycle(rng.sample(self.pairs, len(self.pairs))):
            if len(seen) == wanted or misses == MAX_MISSES:
                return
            new = make(pair, rng)
            if new in seen or new[0] == new[1]:
                misses += 1
            else:
                seen.add(new)
                misses = 0
                yield new

    def edited(self, pair: Pair, rng: random.Random) -> Pair:
        """A word is replaced: in the hypothesis, in the premise, or wherever both have it."""
        premise, hypothesis = pair
        side = rng.randrange(3)
        shared = [word for word in _words(hypothesis) if word in _words(premise)]
        old, new = self._replacement([_words(hypothesis), _words(premise), shared][side], rng)
        return (
            premise if side == 0 else _replaced(premise, old, new),
            hypothesis if side == 1 else _replaced(hypothesis, old, new),
        )

    def one_word(self, pair: Pair, rng: random.Random) -> Pair:
        """The premise and a copy with one word replaced, in either order."""
        premise = pair[0]
        copy = _replaced(premise, *self._replacement(_words(premise), rng))
        return (premise, copy) if rng.random() < 0.7 else (copy, premise)

    def other(self, pair: Pair, rng: random.Random) -> Pair:
        """The premise, and another row's hypothesis on the same subject."""
        words = [word for word in _words(pair[0]) if word in self._by_word]
        if not words:
            return pair[0], rng.choice(self.pairs)[1]
        own, known = self._by_premise[pair[0]], set(words)
        drawn = (rng.choice(self._by_word[self._rare(words, rng)]) for _ in range(RIVALS))
        rivals = [hypothesis for hypothesis in drawn if hypothesis not in own]

        def overlap(hypothesis: str) -> float:
            return len(known.intersection(_words(hypothesis))) / len(_words(hypothesis))

        return pair[0], max(rivals, key=overlap, default=pair[1])

    def swapped(self, pair: Pair, rng: random.Random) -> Pair:
        """The hypothesis comes first, before its premise or another of that premise's."""
        return pair[1], rng.choice([pair[0], *self._by_premise[pair[0]]])

    def negated(self, pair: Pair, rng: random.Random) -> Pair:
        return _contrast(pair, edits.negated, rng)

    def number(self, pair: Pair, rng: random.Random) -> Pair:
        return _contrast(pair, edits.renumbered, rng)

    def role(self, pair: Pair, rng: random.Random) -> Pair:
        """A sentence, and all of it or its beginning with two names or nouns swapped."""
        text = rng.choice(pair)
        claim = _claim(text, rng)
        new = edits.with_roles_swapped(claim, rng)
        return pair if new == claim else (text, new)

    def shortened(self, pair: Pair, rng: random.Random) -> Pair:
        """A sentence and its beginning, in either order. Half of them are first negated."""
        text = edits.negated(pair[0], rng) if rng.random() < 0.5 else rng.choice(pair)
        short = edits.shortened(text, rng)
        return (text, short) if rng.random() < 0.8 else (short, text)

    def joined(self, pair: Pair, rng: random.Random) -> Pair:
        """The row, with another row's sentence before or after its premise."""
        sentences = [pair[0], rng.choice(rng.choice(self.pairs))]
        return " ".join(rng.sample(sentences, 2)), pair[1]

    def _replacement(self, words: Sequence[str], rng: random.Random) -> tuple[str, str]:
        if not (words := [word for word in words if self._neighbours.get(word)]):
            return "", ""
        old = self._rare(words, rng)
        return old, rng.choice(self._neighbours[old])

    def _rare(self, words: Sequence[str], rng: random.Random) -> str:
        """Favours rare words, which carry the meaning."""
        return rng.choices(words, [self._counts[word] ** -0.4 for word in words])[0]


def _contrast(pair: Pair, edit: edits.Edit, rng: random.Random) -> Pair:
    """The row, or one of its sentences beside its own beginning, with `edit` made on one side."""
    if rng.random() < 0.5:
        text = rng.choice(pair)
        original = text, _claim(text, rng)
    else:
        original = pair
    premise, hypothesis = original
    if rng.random() < 0.6:
        new = premise, edit(hypothesis, rng)
    else:
        new = edit(premise, rng), hypothesis
    return pair if new == original else new


def _claim(text: str, rng: random.Random) -> str:
    """Something that follows from `text`, as a rule."""
    return edits.shortened(text, rng) if rng.random() < 0.6 else text


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _replaced(text: str, old: str, new: str) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[0].lower() != old:
            return match[0]
        return new.capitalize() if match[0][0].isupper() else new

    return _WORD.sub(replace, text)


def _neighbours(
    counts: collections.Counter[str], tokens: Sequence[str], table: np.ndarray
) -> dict[str, list[str]]:
    """For each word of the rows, their nearest other words, leaving out its own inflections."""
    ids = [number for number, token in enumerate(tokens) if token in counts]
    words = [tokens[number] for number in ids]
    vectors = table[ids] / np.linalg.norm(table[ids], axis=1, keepdims=True)
    found = {}
    for start in range(0, len(words), 1024):
        ranked = np.argsort(-vectors[start : start + 1024] @ vectors.T)[:, : 2 * NEIGHBOURS]
        for word, nearest in zip(words[start : start + 1024], ranked, strict=True):
            others = [words[n] for n in nearest]
            unrelated = (
                w for w in others if not (w.startswith(word[:4]) or word.startswith(w[:4]))
            )
            found[word] = list(unrelated)[:NEIGHBOURS]
    return found
