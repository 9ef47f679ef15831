"""What `inspect` says of chats and their summaries."""

import collections
from collections.abc import Sequence

import numpy as np

from nli_layers.data.batches import columns
from nli_layers.data.rows import Row
from nli_layers.evaluation.inspection import Facts, row_facts, token_facts, valid
from nli_layers.tasks.summaries.chats import read_chat, read_turns
from nli_layers.tasks.summaries.metrics import reference_bigrams
from nli_layers.tasks.summaries.start import summary_tokens
from nli_layers.tasks.summaries.summarizer import Summarizer


def chat_facts(task: Summarizer, rows: Sequence[Row]) -> Facts:
    facts = row_facts(rows)
    if not (rows := valid(rows)):
        return facts
    form, summaries = task.format_as_read, summary_tokens(rows)
    sources = [read_chat(question, answer, form) for question, answer, _ in columns(rows)]
    source_ids = (task.source_vocabulary.ids(source.tokens) for source in sources)
    bigrams = reference_bigrams(rows, form)
    return {
        **facts,
        **token_facts("source", source_ids, task.source_vocabulary.unknown_id),
        **token_facts("summary", map(task.vocabulary.ids, summaries), task.vocabulary.unknown_id),
        "rows cut": sum(int(np.sum(source.truncated)) for source in sources),
        **{
            f"rows with the unknown speaker {x.decode()}": n
            for x, n in _unknown_speakers(task, rows)
        },
        "summary bigrams in the whole source": bigrams["whole"],
        "summary bigrams in the cut source": bigrams["cut"],
    }


def _unknown_speakers(task: Summarizer, rows: Sequence[Row]) -> list[tuple[bytes, int]]:
    """The commonest names for which the model refuses a chat, with how many it refuses."""
    counts: collections.Counter[bytes] = collections.Counter()
    for _, answer, _ in columns(rows):
        turns = read_turns(answer, task.format.for_quoting())
        is_refused = turns.errors(task.format, quotes=task.quotes) != ""
        counts.update(turns.unknown_speaker[is_refused].numpy())
    return counts.most_common(10)
