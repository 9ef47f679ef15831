"""A chat, turn by turn, with each sentence's score."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

from nli_layers.evaluation.table import Table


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
