"""What `inspect` says of sentence pairs."""

import collections
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import chunks
from nli_layers.data.columns import canonical
from nli_layers.data.rows import Row, sides
from nli_layers.evaluation.inspection import Facts, row_facts, token_facts, valid
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.labels import with_no_gold_marked


def pair_facts(
    task: PairClassifier, rows: Sequence[Row], label_names: Sequence[str], max_train_tokens: int
) -> Facts:
    rows = with_no_gold_marked(rows, label_names)
    facts = row_facts(rows)
    if not (rows := valid(rows)):
        return facts
    counts = collections.Counter(canonical(r.target) for r in rows if r.target and not r.unlabelled)
    facts |= {f"label {label}": count for label, count in counts.most_common(50)}
    read = tf.function(lambda *texts: task.read(*texts).ids, reduce_retracing=True, autograph=False)
    judged = [read(*texts) for texts in zip(*map(chunks, sides(rows)), strict=True)]
    for side, (name, texts) in enumerate(zip(task.example, sides(rows), strict=True)):
        ids = [task.vocabulary.ids(task.tokenize(chunk)[0][:, 1:-1]) for chunk in chunks(texts)]
        # Of a long premise only the evidence counts, and of no sentence its two markers.
        lengths = np.concatenate([chunk[side].row_lengths() - 2 for chunk in judged])
        lost = np.maximum(lengths - max_train_tokens, 0)
        facts |= token_facts(name, ids, task.vocabulary.unknown_id)
        facts[f"{name} rows cut in training"] = int(np.count_nonzero(lost))
        facts[f"{name} tokens cut in training"] = float(lost.sum() / max(lengths.sum(), 1))
    return facts
