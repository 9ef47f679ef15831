"""Sentence pairs, from a file's records."""

import functools
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nli_layers.data.columns import Columns, Record, canonical
from nli_layers.data.records import Source, name_of
from nli_layers.data.results import Result
from nli_layers.data.rows import Row, RowReader, Spool
from nli_layers.tasks.pairs.labels import FileLabels

log = logging.getLogger(__name__)


def joined_passages(passages: Sequence[Any]) -> str:
    if not all(isinstance(passage, str) for passage in passages):
        raise ValueError("the premise is a list of something other than texts")
    return "\n".join(passages)


PAIR_COLUMNS = Columns(
    {
        "premise": [
            *("premise", "sentence1", "sentence_a", "text_a", "text1", "前提"),
            *("evidence", "document", "context", "question1", "sentence"),
        ],
        "hypothesis": [
            *("hypothesis", "sentence2", "sentence_b", "text_b", "text2", "假设", "hypo"),
            *("claim", "question2", "question"),
        ],
        "label": [
            *("gold_label", "label", "labels", "class", "标签"),
            *("gold", "entailment_judgment", "entailment_label", "is_duplicate"),
        ],
        "id": ["id", "pair_id", "uid", "idx", "index"],
    },
    texts=("premise", "hypothesis"),
    order=("premise", "hypothesis", "label"),
    lists={"premise": joined_passages},
    # Elsewhere than in fact-checking files and QNLI, these names mean other things.
    only_beside={
        "evidence": "claim",
        "document": "claim",
        "sentence": "question",
        "question": "sentence",
    },
)
TEXT_COLUMNS = Columns(
    {
        "text": ["text", "sentence", "content", "message", "review", "body", "premise", "文本"],
        "id": PAIR_COLUMNS.names["id"],
    },
    texts=("text",),
    order=("text", "label"),
    reads_lines=True,
)


def text_reader(**reading: Any) -> RowReader:
    """For single texts to classify. The row's second text is empty."""

    def text_row(record: Record) -> Row:
        return Row((record.fields["text"], ""), id=record.id, location=record.location)

    return RowReader.of(TEXT_COLUMNS, text_row, **reading)


def pair_reader(
    label_names: Sequence[str] = (), label_map: Sequence[str] = (), **reading: Any
) -> RowReader:
    """`label_names` name the labels 0, 1 and so on. `label_map` holds `FROM:TO` entries."""
    are_numbers = any(name.isdecimal() for name in label_names)
    renamed = {} if are_numbers else {str(n): name for n, name in enumerate(label_names)}
    entries = (entry.rpartition(":") for entry in label_map)
    renamed |= {canonical(old): new.strip() for old, _, new in entries}
    return RowReader.of(PAIR_COLUMNS, functools.partial(_pair_row, renamed), **reading)


def _pair_row(renamed: Mapping[str, str], record: Record) -> Row:
    fields = record.fields
    label = fields.get("label", "")
    if label.endswith("0"):
        # A spreadsheet or pandas may have turned 1 into 1.0.
        label = re.sub(r"^([-+]?\d+)(\.0+|,00?)$", r"\1", label)
    empty = [side for side in ("premise", "hypothesis") if not fields[side]]
    return Row(
        (fields["premise"], fields["hypothesis"]),
        renamed.get(canonical(label), label) if renamed else label,
        record.id,
        record.location,
        fault=f"the {empty[0]} is empty" if empty else None,
    )


def scored_pairs(
    reader: RowReader, source: Source, split: str, labels: Sequence[str], label_names: Sequence[str]
) -> Iterator[Row]:
    """Dev or test rows, to score a model with `labels` on."""
    rows = Spool(reader.everything(source, split, needs_target=True))
    used = FileLabels.count(rows, [*labels, *label_names], listed=bool(label_names))
    two_way = used.is_two_way(labels, label_names)
    match = used.matcher(labels, two_way=two_way)
    if two_way:
        log.info(
            "%s has two classes: neutral and contradiction count as not_entailment.",
            name_of(source, split),
        )
    return reader.accepted(map(match, rows), source, split)


def csv_row(result: Result, labels: Sequence[str]) -> Result:
    """With a column for each label's probability and, from `classify`, for its entailment."""
    row = dict(result)
    if "labels" in row:
        row["labels"] = ", ".join(row["labels"])
    for key, prefix in (("probabilities", "probability"), ("entailment", "entailment")):
        if key in row:
            row.update(zip((f"{prefix}_{label}" for label in labels), row.pop(key), strict=True))
    return row
