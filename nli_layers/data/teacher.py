"""A teacher's probabilities, as `predict` writes them, laid beside the rows that they are for."""

import dataclasses
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns, canonical
from nli_layers.data.labels import match_label
from nli_layers.data.pairs import PAIR_COLUMNS
from nli_layers.data.records import read_records
from nli_layers.data.rows import Row
from nli_layers.errors import InputError

# Rounded probabilities may miss a sum of one by this much.
SUM_TOLERANCE = 0.03


@dataclasses.dataclass(frozen=True)
class TeacherFile:
    """One result for each row of a training file, in order.

    Attributes:
        path: The results. It may be the training file itself.
        in_place: Whether it is. Its `label` is then the gold one, and not the teacher's.
    """

    path: Path
    in_place: bool
    records: list[Record]

    @classmethod
    def read(cls, path: Path, training_path: Path, encoding: str | None) -> Self:
        names = {"label": ["label"], "probabilities": ["probabilities"]}
        columns = Columns(
            names | {"id": list(PAIR_COLUMNS.names["id"])},
            texts=(),
            lists={"probabilities": _listed},
            prefixes=("probability",),
        )
        in_place = path.exists() and training_path.exists() and path.samefile(training_path)
        return cls(path, in_place, list(read_records(path, columns, "train", encoding)))

    def verdicts(self) -> list[str]:
        """The labels that the teacher chose."""
        found = (record.fields.get("label", "") for record in self.records)
        return [] if self.in_place else [label.removeprefix("'") for label in found if label]

    def taught(self, rows: Sequence[Row], labels: Sequence[str]) -> list[Row]:
        """`rows`, each with its `teacher` in the order of `labels`, or with a fault."""
        records, fields = self.records, [canonical(f"probability_{label}") for label in labels]
        if len(records) != len(rows):
            raise InputError(
                f"{self.path} has {len(records):,} results for {len(rows):,} training rows. "
                "A teacher's file needs one for each row, in order."
            )
        lists = [_numbers(record.fields.get("probabilities", "")) for record in records]
        order = self._order(records, lists, labels)
        taught = []
        for row, record, listed in zip(rows, records, lists, strict=True):
            ids = {str(each).removeprefix("'") for each in (row.id, record.id) if each is not None}
            if len(ids - {""}) > 1:
                raise InputError(
                    f"{record.location} is for id {record.id}, but {row.location} is not."
                )
            if len(listed) == len(labels):
                chances = [listed[position] for position in order]
            else:
                named = (record.fields.get(field, "nan") for field in fields)
                chances = listed or [chance for text in named for chance in _numbers(text)]
            taught.append(row if row.fault else _with_teacher(row, record, chances, labels))
        return taught

    def _order(
        self, records: Sequence[Record], lists: Sequence[list[float]], labels: Sequence[str]
    ) -> list[int]:
        """Where each label stands in `probabilities`, as the teacher's own choices show."""
        keys = list(labels)
        shown = {
            (record.fields["label"], chances.index(max(chances)))
            for record, chances in zip(records, lists, strict=True)
            if record.fields.get("label")
            and len(chances) == len(labels)
            and chances.count(max(chances)) == 1
        }
        shown = {(match_label(label, labels) or label, position) for label, position in shown}
        if self.in_place or shown <= set(zip(keys, range(len(keys)), strict=True)):
            return list(range(len(keys)))
        places = dict(shown)
        free = set(range(len(keys))) - set(places.values())
        unseen = set(keys) - set(places)
        if (
            len(places) != len(shown)
            or set(places) - set(keys)
            or len(free) != len(unseen)
            or len(free) > 1
        ):
            raise InputError(
                f"{self.path}: cannot tell which of its probabilities is for which of "
                f"{', '.join(labels)}. Give it a column probability_LABEL for each."
            )
        places |= dict(zip(unseen, free, strict=True))
        return [places[key] for key in keys]


def _listed(numbers: Sequence[object]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def _numbers(text: str) -> list[float]:
    """A list's numbers, or one number, which may have a decimal comma. NaN for what is none."""
    parts = re.findall(r"[^\s\[\],;]+", text) if "[" in text else text.replace(",", ".").split()
    try:
        return [float(part) for part in parts]
    except ValueError:
        return [math.nan]


def _with_teacher(row: Row, record: Record, chances: list[float], labels: Sequence[str]) -> Row:
    total = sum(chances)
    if len(chances) == len(labels) and min(chances) >= 0 and abs(total - 1) <= SUM_TOLERANCE:
        return row._replace(teacher=tuple(chance / total for chance in chances))
    fault = record.fault or (
        f"expected probabilities for {', '.join(labels)} that sum to 1, as a list `probabilities` "
        "or in columns probability_LABEL"
    )
    return row._replace(location=record.location, fault=fault)
