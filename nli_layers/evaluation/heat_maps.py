"""What a model looked at: each token's attention, or a chat shaded by its sentences' scores."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nli_layers.evaluation.table import Table

# Weaker cells are left blank, which keeps a picture of a long chat small.
FAINTEST = 0.02
# A map of more columns than this shows only those near a notable weight.
WIDEST, NOTABLE = 60, 0.15


@dataclasses.dataclass(frozen=True)
class HeatMap:
    """`weights[row, column]` is how much the row's token attended to the column's."""

    title: str
    rows: list[str]
    columns: list[str]
    weights: np.ndarray

    @classmethod
    def unpadded(
        cls, title: str, rows: Sequence[str], columns: Sequence[str], weights: Sequence[object]
    ) -> Self:
        """From a row of the `explain` signature, where tokens are padded with empty strings."""
        rows, columns = list(filter(None, rows)), list(filter(None, columns))
        return cls(title, rows, columns, np.array(weights)[: len(rows), : len(columns)])

    def narrowed(self) -> Self:
        """A wide map with one `…` column for each stretch that got little attention."""
        if len(self.columns) <= WIDEST:
            return self
        attended = self.weights.max(axis=0, initial=0) >= NOTABLE
        shown = np.convolve(attended, np.ones(5), mode="same") > 0  # Two neighbours on each side.
        starts = np.flatnonzero(shown | np.append(True, shown[:-1]))
        columns = [self.columns[x] if shown[x] else "…" for x in starts]
        weights = np.add.reduceat(self.weights, starts, axis=1)
        return dataclasses.replace(self, columns=columns, weights=weights)

    def cells(self) -> list[tuple[int, int, float]]:
        return [(y, x, self.weights[y, x]) for y, x in np.argwhere(self.weights >= FAINTEST)]

    def table(self) -> Table:
        """Each token with the three that it attended to most."""
        rows = [
            [token, *(f"{self.columns[x]} {shares[x]:.0%}" for x in np.argsort(-shares)[:3])]
            for token, shares in zip(self.rows, self.weights, strict=True)
        ]
        return Table(self.title, ["token", "attends to", "", ""], rows, numeric=False)


class ScoredSentence(NamedTuple):
    text: str
    score: float
    chosen: bool


class Turn(NamedTuple):
    speaker: str
    sentences: list[ScoredSentence]


@dataclasses.dataclass(frozen=True)
class ShadedChat:
    title: str
    turns: list[Turn]

    @classmethod
    def unpadded(
        cls,
        title: str,
        speakers: Sequence[str],
        starts_turn: Sequence[bool],
        sentences: Sequence[str],
        scores: Sequence[float],
        chosen: Sequence[bool],
    ) -> Self:
        """From a row of the `explain` signature, where sentences are padded with empty strings."""
        turns: list[Turn] = []
        scored = map(ScoredSentence, sentences, scores, chosen)
        for speaker, starts, sentence in zip(speakers, starts_turn, scored, strict=True):
            if starts:
                turns.append(Turn(speaker, []))
            if sentence.text:
                turns[-1].sentences.append(sentence)
        return cls(title, turns)

    def table(self) -> Table:
        rows = [
            [
                "" if number else turn.speaker,
                f"{sentence.score:.0%}" if sentence.score else "",
                "yes" if sentence.chosen else "",
                sentence.text,
            ]
            for turn in self.turns
            for number, sentence in enumerate(turn.sentences)
        ]
        return Table(self.title, ["speaker", "score", "chosen", "sentence"], rows, numeric=False)
