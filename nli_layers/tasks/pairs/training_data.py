"""The pairs to train on: several files, each with gold labels, a teacher's, or both."""

import collections
import logging
from collections.abc import Sequence

from nli_layers.data.records import Source
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import Splits
from nli_layers.errors import InputError
from nli_layers.tasks.pairs.labels import (
    NO_GOLD_MARKS,
    FileLabels,
    find_labels,
    match_label,
)
from nli_layers.tasks.pairs.teacher import TeacherFile

log = logging.getLogger(__name__)


def read_training_pairs(
    reader: RowReader,
    sources: Sequence[Source],
    teachers: Sequence[Source | None],
    label_names: Sequence[str],
    start_labels: Sequence[str] = (),
) -> tuple[list[list[Row]], list[str]]:
    """Each file's rows, and the labels.

    A row that has only a teacher takes its likeliest label as target, and stays `unlabelled`.

    Args:
        teachers: One for each source, or None.
        start_labels: Those of the model that training starts from.
    """
    taught_by = [
        None if teacher is None else TeacherFile.read(teacher, source, reader.encoding)
        for source, teacher in zip(sources, teachers or [None] * len(sources), strict=True)
    ]
    files = [
        list(reader.everything(source, "train", needs_target=not teacher))
        for source, teacher in zip(sources, taught_by, strict=True)
    ]
    listed = bool(label_names)
    known = label_names if listed else start_labels
    counts = [FileLabels.count(rows, known, listed=listed) for rows in files]
    used = collections.Counter[str]()
    for each in counts:
        used.update(each.rows)
    used.update(label for teacher in taught_by if teacher for label in teacher.verdicts())
    labels = list(label_names) or find_labels(used)
    if not listed:
        _ask_about_numbers(labels, start_labels)

    for number, (source, teacher) in enumerate(zip(sources, taught_by, strict=True)):
        rows = list(map(counts[number].matcher(labels), files[number]))
        if teacher:
            rows = [_with_target(row, labels) for row in teacher.taught(rows, labels)]
        files[number] = list(reader.accepted(rows, source, "train"))
    kept = collections.Counter(row.target for rows in files for row in rows)
    log.info("Labels: %s", ", ".join(f"{label} {kept[label]:,}" for label in labels))
    return files, labels


def with_labels(splits: Splits, labels: list[str]) -> Splits:
    """With each training row's target as `labels` spell it."""
    rows = [x._replace(target=match_label(x.target, labels) or x.target) for x in splits.train]
    return splits._replace(train=rows, labels=labels)


def _with_target(row: Row, labels: Sequence[str]) -> Row:
    if row.fault:
        return row._replace(unlabelled=False)
    if row.target and not row.unlabelled:
        return row
    return row._replace(target=labels[row.teacher.index(max(row.teacher))], unlabelled=True)


def _ask_about_numbers(labels: Sequence[str], start_labels: Sequence[str]) -> None:
    """Data sets number the same labels differently, so no order can be taken for granted."""

    def are_numbers(names: Sequence[str]) -> bool:
        return all(name.lstrip("+-").isdecimal() or name in NO_GOLD_MARKS for name in names)

    if are_numbers(labels) and not are_numbers(start_labels):
        raise InputError(
            f"The labels are numbers, but those of `init_from` are {', '.join(start_labels)}. "
            "Say what 0, 1 and so on mean with `label_names`, or keep the numbers as new labels "
            f"with `label_names={','.join(labels)}`."
        )
