"""What a file holds, before any training."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from nli_layers.data.rows import Row
from nli_layers.data.splits import content_hash
from nli_layers.evaluation.table import Table, percent

# Counts are integers and shares are floats.
Facts = dict[str, int | float | None]


def sound(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not row.fault]


def row_facts(rows: Sequence[Row], training: Sequence[Row] | None) -> Facts:
    """`training` are the rows to compare with."""

    def key(row: Row) -> int:
        return content_hash(row.texts)

    good = sound(rows)
    targets = collections.defaultdict(set)
    for row in good:
        targets[key(row)].update(
            [row.target.casefold()] if row.target and not row.unlabelled else []
        )
    facts: Facts = {
        "rows": len(rows),
        "bad rows": len(rows) - len(good),
        "rows without a target": sum(row.unlabelled or not row.target for row in good),
        "duplicate rows": len(good) - len(targets),
        "texts with several targets": sum(len(found) > 1 for found in targets.values()),
    }
    if training is not None:
        seen = set(map(key, sound(training)))
        facts["rows also in training"] = sum(key(row) in seen for row in good)
    return facts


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
    return Table("Tokens are counted as --model reads them.", ["", *files], rows)
