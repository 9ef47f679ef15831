"""The pairs to train on: several files, each with gold labels, a teacher's, or both."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from nli_layers.data.pairs import find_labels, label_check
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.teacher import TeacherFile
from nli_layers.errors import InputError

log = logging.getLogger(__name__)


def read_training_pairs(
    reader: RowReader, paths: Sequence[Path], teachers: Sequence[str], label_names: Sequence[str]
) -> tuple[list[list[Row]], list[str]]:
    """Each file's rows, and the labels. `teachers` has a path for each file, or `""`.

    A row that has only a teacher takes its likeliest label as target, and stays `unlabelled`.
    """
    taught_by = [
        TeacherFile(Path(teacher), path.samefile(teacher), reader.encoding) if teacher else None
        for path, teacher in zip(paths, teachers or [""] * len(paths), strict=True)
    ]
    files = [
        reader.everything(path, "train") if teacher else reader.labelled([path], "train")
        for path, teacher in zip(paths, taught_by, strict=True)
    ]
    gold = [row.target for rows in files for row in rows if row.target and not row.unlabelled]
    verdicts = (teacher.verdicts() for teacher in taught_by if teacher)
    labels = list(label_names) or find_labels([*gold, *itertools.chain(*verdicts)])
    check_gold = label_check(labels)

    def check(row: Row) -> Row:
        if row.doubt:
            return dataclasses.replace(row, fault=row.doubt)
        if row.target and not row.unlabelled:
            return check_gold(row)
        likeliest = labels[row.teacher.index(max(row.teacher))]
        return dataclasses.replace(row, target=likeliest, unlabelled=True)

    for number, (path, teacher) in enumerate(zip(paths, taught_by, strict=True)):
        rows = teacher.taught(files[number], labels) if teacher else files[number]
        files[number] = reader.checked(rows, check)
        if not files[number]:
            raise InputError(f"{path}: no usable rows.")
        if teacher:
            log.info("%s: %s train rows, with %s.", path, f"{len(files[number]):,}", teacher.path)
    counts = collections.Counter(row.target for rows in files for row in rows)
    log.info("Labels: %s", ", ".join(f"{label} {counts[label]:,}" for label in labels))
    return files, labels
