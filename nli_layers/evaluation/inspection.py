"""What a file holds, before any training."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from nli_layers.data.columns import canonical
from nli_layers.data.rows import Row
from nli_layers.data.splits import content_hash
from nli_layers.evaluation.table import Table, percent

# Counts are integers and shares are floats.
Facts = dict[str, int | float | None]


def valid(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not row.fault]


def row_facts(rows: Sequence[Row]) -> Facts:
    good = valid(rows)
    targets = collections.defaultdict(set)
    for row in good:
        found = [canonical(row.target)] if row.target and not row.unlabelled else []
        targets[content_hash(row.texts)].update(found)
    return {
        "rows": len(rows),
        "bad rows": len(rows) - len(good),
        "rows without a target": sum(row.unlabelled or not row.target for row in good),
        "duplicate rows": len(good) - len(targets),
        "texts with several targets": sum(len(found) > 1 for found in targets.values()),
    }


def token_facts(name: str, batches: Iterable[tf.RaggedTensor], unknown_id: int) -> Facts:
    """Lengths, and the share of unknown tokens, of one column's ids."""
    ids = tf.concat(list(batches), axis=0)
    lengths = ids.row_lengths().numpy()
    marks = {"median": 50, "95th percentile": 95, "longest": 100}
    return {
        **{f"{name} tokens, {mark}": int(np.percentile(lengths, at)) for mark, at in marks.items()},
        f"{name} tokens unknown": float(np.sum(ids.values == unknown_id) / max(lengths.sum(), 1)),
    }


def facts_table(files: Mapping[str, Facts]) -> Table:
    def cell(value: int | float | None) -> str:
        return f"{value:,}" if isinstance(value, int) else percent(value)

    names = dict.fromkeys(name for facts in files.values() for name in facts)
    rows = [[name, *(cell(facts.get(name)) for facts in files.values())] for name in names]
    return Table("Tokens are counted as the model reads them.", ["", *files], rows)
