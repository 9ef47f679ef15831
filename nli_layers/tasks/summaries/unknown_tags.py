"""Names that open many turns as a speaker's tag would, but that nobody has given a role."""

import collections
import re
from collections.abc import Sequence

from nli_layers.data.batches import columns
from nli_layers.data.rows import Row
from nli_layers.tasks.summaries.chats import ChatFormat, marked_turns
from nli_layers.tasks.summaries.roles import ANSWERER, OWNER

# A word with a colon that is rarer than this is more likely a heading, such as "Note:".
LEAST_SHARE, LEAST_ROWS = 0.02, 3
MOST_NAMES = 5
_TAG = re.compile(rf"[{ANSWERER}{OWNER}]([^\W\d]{{1,24}}?)[ _#]?\d* ?[:：](?!//)")


def unknown_tags(rows: Sequence[Row], form: ChatFormat) -> dict[str, int]:
    """How many rows have each, from the commonest."""
    counts: collections.Counter[str] = collections.Counter()
    for _, answer, _ in columns(rows):
        for chat in marked_turns(answer, form.for_quoting()).numpy():
            counts.update(sorted(set(_TAG.findall(chat.decode()))))
    least = max(LEAST_SHARE * len(rows), LEAST_ROWS)
    return {name: count for name, count in counts.most_common(MOST_NAMES) if count >= least}
