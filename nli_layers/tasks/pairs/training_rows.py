"""The pairs to train on: several files, each with gold labels, a teacher's, or both."""

import collections
import logging
from collections.abc import Iterable, Sequence

from nli_layers.data.columns import canonical
from nli_layers.data.records import Source
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import DataSettings, Splits, complete_splits
from nli_layers.errors import InputError
from nli_layers.tasks.pairs.labels import (
    FEVER_LABELS,
    NO_GOLD_MARKS,
    FileLabels,
    find_labels,
    labels_as_spelled,
)
from nli_layers.tasks.pairs.rows import scored_pairs
from nli_layers.tasks.pairs.teacher import TeacherFile
from nli_layers.training.run_folder import RUN_VERSION

log = logging.getLogger(__name__)


def read_pair_splits(
    reader: RowReader,
    data: DataSettings,
    teachers: Sequence[Source | None],
    label_names: Sequence[str],
    start_labels: Sequence[str],
    run_format: int,
) -> Splits:
    training, labels = read_training_pairs(
        reader, data.train_data, teachers, label_names, start_labels, run_format
    )

    def read(source: Source, split: str) -> Iterable[Row]:
        return scored_pairs(reader, source, split, labels, label_names)

    return complete_splits(training, labels, read, data, run_format)


def read_training_pairs(
    reader: RowReader,
    sources: Sequence[Source],
    teachers: Sequence[Source | None],
    label_names: Sequence[str],
    start_labels: Sequence[str] = (),
    run_format: int = RUN_VERSION,
) -> tuple[list[list[Row]], list[str]]:
    """Each file's rows, and the labels.

    A row that has only a teacher takes its likeliest label as target, and stays `unlabelled`.

    Args:
        teachers: One for each source, or None.
        start_labels: Those of the model that training starts from.
        run_format: A stored run keeps its labels: in format 1 all are as they were spelled, and
            in format 2 FEVER's are.
    """
    taught_by = [
        None if teacher is None else TeacherFile.read(teacher, source, reader.encoding)
        for source, teacher in zip(sources, teachers or [None] * len(sources), strict=True)
    ]
    files = [
        list(reader.everything(source, "train", needs_target=not teacher))
        for source, teacher in zip(sources, taught_by, strict=True)
    ]
    listed = bool(label_names) or run_format == 1
    known = label_names if listed else start_labels
    counts = [FileLabels.count(rows, known, listed=listed) for rows in files]
    used = collections.Counter[str]()
    for each in counts:
        used.update(each.rows)
    used.update(label for teacher in taught_by if teacher for label in teacher.verdicts())
    as_spelled = run_format == 1 or (
        run_format == 2 and set(map(canonical, used)) <= {*FEVER_LABELS}
    )
    labels = list(label_names) or (labels_as_spelled if as_spelled else find_labels)(used)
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
