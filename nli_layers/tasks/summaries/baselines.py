"""Summaries that need no learning, for a model to beat."""

import re
from collections.abc import Sequence

from nli_layers.data.batches import chunks
from nli_layers.tasks.summaries.chats import marked_turns
from nli_layers.tasks.summaries.roles import ANSWERER, OWNER

LONGEST_TURN_CHARACTERS = 80


def baseline_summaries(answers: Sequence[str]) -> dict[str, list[str]]:
    """Each rule's summary of each answer. No rule keeps speaker tags or placeholders."""
    marked = [
        text.decode()
        for chunk in chunks(answers)
        for text in marked_turns(chunk, True, True).numpy()
    ]
    # Those of the technician, or all of them where the turns have no tags.
    chats = [re.findall(f"{ANSWERER}([^{ANSWERER}{OWNER}]*)", text) for text in marked]
    return {
        "longest_turn": [max(t, key=len, default="")[:LONGEST_TURN_CHARACTERS] for t in chats],
        "three_longest_turns": [" ".join(_longest(turns, 3)) for turns in chats],
        "first_three_turns": [" ".join(turns[:3]) for turns in chats],
    }


def _longest(turns: Sequence[str], count: int) -> list[str]:
    """In the order in which they were said."""
    chosen = sorted(range(len(turns)), key=lambda turn: -len(turns[turn]))[:count]
    return [turns[turn] for turn in sorted(chosen)]
