"""What `inspect` says of a file's rows, before any training."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from nli_layers.data.batches import chunks, columns
from nli_layers.data.columns import canonical
from nli_layers.data.overlap import content_hash
from nli_layers.data.rows import Row, sides
from nli_layers.evaluation.table import Table, percent
from nli_layers.tasks.pairs.classifier import PairClassifier
from nli_layers.tasks.pairs.labels import with_no_gold_marked
from nli_layers.tasks.summaries.chats import read_chat, read_turns
from nli_layers.tasks.summaries.metrics import reference_bigrams
from nli_layers.tasks.summaries.reading import summary_tokens
from nli_layers.tasks.summaries.summarizer import Summarizer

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


def chat_facts(task: Summarizer, rows: Sequence[Row]) -> Facts:
    facts = row_facts(rows)
    if not (rows := valid(rows)):
        return facts
    form, summaries = task.strategy.format, summary_tokens(rows)
    source_vocabulary = task.generator.source_vocabulary
    sources = [read_chat(question, answer, form) for question, answer, _ in columns(rows)]
    source_ids = (source_vocabulary.ids(source.tokens) for source in sources)
    bigrams = reference_bigrams(rows, form)
    return {
        **facts,
        **token_facts("source", source_ids, source_vocabulary.unknown_id),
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
