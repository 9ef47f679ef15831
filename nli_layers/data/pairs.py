"""Sentence pairs and their labels."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Sequence

from nli_layers.data.columns import Columns, canonical
from nli_layers.data.records import Record
from nli_layers.data.rows import Row
from nli_layers.errors import InputError

NLI_LABELS = ("entailment", "neutral", "contradiction")
# SNLI's own files, and Hugging Face's copy.
NO_GOLD_LABEL = ("-", "-1")
IS_MINUS_ONE_A_CLASS = (
    "the label -1 may be a class, or mean no gold label. List the classes, as in "
    "--label_names=-1,0,1 or --label_names=entailment,neutral,contradiction"
)
PAIR_COLUMNS = Columns(
    {
        "premise": ["premise", "sentence1", "sentence_a", "text_a", "text1", "前提"],
        "hypothesis": ["hypothesis", "sentence2", "sentence_b", "text_b", "text2", "假设"],
        "label": ["gold_label", "label", "labels", "class", "标签"],
        "id": ["id", "pair_id", "uid", "idx", "index"],
    },
    required=("premise", "hypothesis"),
)


def pair_row(record: Record, label_names: Sequence[str] = ()) -> Row:
    """`label_names` are the names of the labels 0, 1, 2 and so on."""
    fields = record.fields
    # A spreadsheet or pandas may have turned 1 into 1.0.
    label = fields.get("label", "")
    if label.endswith("0"):
        label = re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)
    # Where -1 is a class, as in -1 and 1, it must be listed to count as one.
    unlabelled = label in NO_GOLD_LABEL and label not in label_names
    if label_names and label not in label_names:
        label = {str(number): name for number, name in enumerate(label_names)}.get(label, label)
    empty = [side for side in ("premise", "hypothesis") if not fields[side]]
    return Row(
        (fields["premise"], fields["hypothesis"]),
        label,
        record.id,
        record.place,
        fault=f"the {empty[0]} is empty" if empty else None,
        unlabelled=unlabelled,
        doubt=IS_MINUS_ONE_A_CLASS if label == "-1" and not label_names else None,
    )


@functools.lru_cache(1024)
def label_key(label: str) -> str:
    """Case and inner spacing do not make a different label; a sign does."""
    return "-" * label.startswith("-") + canonical(label)


def find_labels(used: Sequence[str]) -> list[str]:
    """The different labels in `used`, each in its commonest spelling.

    Beside NLI's three, any other is taken for a slip, to be refused by `label_check`.
    """
    spellings: dict[str, str] = {}
    for label, _ in collections.Counter(used).most_common():
        spellings.setdefault(label_key(label), label)
    if set(NLI_LABELS) <= set(spellings):
        return list(NLI_LABELS)
    if not spellings:
        raise InputError("No training row has a label. List the labels with --label_names.")
    if len(spellings) < 2:
        raise InputError(f'Every training row has the label "{used[0]}". Two are needed.')
    standard = [label for label in NLI_LABELS if label in spellings]
    return standard + [spellings[key] for key in sorted(spellings) if key not in NLI_LABELS]


def label_check(labels: Sequence[str]) -> Callable[[Row], Row]:
    """A check that gives a row's label the spelling in `labels`, or the row a fault."""
    known = {label_key(label): label for label in labels}

    def check(row: Row) -> Row:
        if label := known.get(label_key(row.target)):
            return row if label == row.target else dataclasses.replace(row, target=label)
        fault = f'unknown label "{row.target[:50]}". Known labels: {", ".join(labels)}'
        if row.target.isdigit():
            fault += ". Say what 0, 1 and so on mean with --label_names"
        return dataclasses.replace(row, fault=fault)

    return check
