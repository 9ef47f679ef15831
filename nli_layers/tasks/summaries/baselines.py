"""Summaries that need no learning, for a model to beat."""

import re
from collections.abc import Sequence

from nli_layers.data.batches import columns
from nli_layers.data.rows import Row
from nli_layers.tasks.summaries.chats import ChatFormat, read_turns
from nli_layers.tasks.summaries.extracts import attributed_question
from nli_layers.tasks.summaries.roles import ANSWERER, OWNER
from nli_layers.tasks.summaries.sentences import read_sentences

LONGEST_TURN_CHARACTERS = 80


def baseline_summaries(
    rows: Sequence[Row], form: ChatFormat, max_length: int
) -> dict[str, list[str]]:
    """Each rule's summary of each row, from the answerer's turns without tags or placeholders.

    Where the answerer said nothing, the rules quote the question, as the model does.
    """
    chats = []
    for question, answer, _ in columns(rows):
        quoted, _ = attributed_question(read_sentences(question, answer, form), max_length)
        marked = read_turns(answer, form.for_quoting()).marked
        for fallback, text in zip(quoted.numpy(), marked.numpy(), strict=True):
            turns = re.findall(f"{ANSWERER}([^{ANSWERER}{OWNER}]*)", text.decode())
            chats.append([fallback.decode()] if fallback else turns)
    return {
        "longest_turn": [max(t, key=len, default="")[:LONGEST_TURN_CHARACTERS] for t in chats],
        "three_longest_turns": [" ".join(_longest(turns, 3)) for turns in chats],
        "first_three_turns": [" ".join(turns[:3]) for turns in chats],
    }


def _longest(turns: Sequence[str], count: int) -> list[str]:
    """In the order in which they were said."""
    chosen = sorted(range(len(turns)), key=lambda turn: -len(turns[turn]))[:count]
    return [turns[turn] for turn in sorted(chosen)]
