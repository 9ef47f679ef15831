"""Sentence pairs, from a file's records."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns, canonical
from nli_layers.data.labels import FileLabels
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.spool import Spool

log = logging.getLogger(__name__)

PAIR_COLUMNS = Columns(
    {
        "premise": ["premise", "sentence1", "sentence_a", "text_a", "text1", "前提", "context"],
        "hypothesis": ["hypothesis", "sentence2", "sentence_b", "text_b", "text2", "假设", "hypo"],
        "label": [
            *("gold_label", "label", "labels", "class", "标签"),
            *("gold", "entailment_judgment", "entailment_label"),
        ],
        "id": ["id", "pair_id", "uid", "idx", "index"],
    },
    texts=("premise", "hypothesis"),
)


def renamings(label_names: Sequence[str], label_map: Sequence[str]) -> dict[str, str]:
    """`label_names` name the labels 0, 1 and so on. `label_map` holds `FROM:TO` entries."""
    are_numbers = any(name.isdecimal() for name in label_names)
    numbered = {} if are_numbers else {str(n): name for n, name in enumerate(label_names)}
    entries = (entry.rpartition(":") for entry in label_map)
    return numbered | {canonical(old): new.strip() for old, _, new in entries}


def pair_row(record: Record, renamed: Mapping[str, str] | None = None) -> Row:
    """`renamed` comes from `renamings`."""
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
    reader: RowReader, path: Path, split: str, labels: Sequence[str], label_names: Sequence[str]
) -> Iterator[Row]:
    """A dev or test file's rows, to score a model with `labels` on."""
    rows = Spool(reader.everything(path, split, needs_target=True))
    used = FileLabels.count(rows, [*labels, *label_names], listed=bool(label_names))
    two_way = used.is_two_way(labels, label_names)
    match = used.matcher(labels, two_way=two_way)
    if two_way:
        log.info("%s has two classes: neutral and contradiction count as not_entailment.", path)
    return reader.accepted(map(match, rows), path, split)
