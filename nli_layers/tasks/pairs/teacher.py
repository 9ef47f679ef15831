"""A teacher's probabilities, as `predict` writes them, laid beside the rows that they are for."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Self

from nli_layers.data.columns import Columns, Record, canonical
from nli_layers.data.records import Source, name_of, path_of, read_records
from nli_layers.data.rows import Row
from nli_layers.errors import InputError
from nli_layers.tasks.pairs.labels import match_label
from nli_layers.tasks.pairs.reading import PAIR_COLUMNS

# Rounded probabilities may miss a sum of one by this much.
SUM_TOLERANCE = 0.03


@dataclasses.dataclass(frozen=True)
class TeacherFile:
    """One result for each row of a training file, in order.

    Attributes:
        name: Where the results are.
        in_place: Whether that is the training file itself. Its `label` is then the gold one.
    """

    name: str
    in_place: bool
    records: list[Record]

    @classmethod
    def read(cls, source: Source, training: Source, encoding: str | None) -> Self:
        names = {"label": ["label"], "probabilities": ["probabilities"]}
        columns = Columns(
            names | {"id": list(PAIR_COLUMNS.names["id"])},
            texts=(),
            lists={"probabilities": _listed},
            prefixes=("probability",),
        )
        paths = [path for path in map(path_of, (source, training)) if path and path.exists()]
        in_place = source is training or (len(paths) == 2 and paths[0].samefile(paths[1]))
        records = list(read_records(source, columns, "train", encoding))
        return cls(name_of(source, "teacher"), in_place, records)

    def verdicts(self) -> list[str]:
        """The labels that the teacher chose."""
        found = (record.fields.get("label", "") for record in self.records)
        return [] if self.in_place else [label.removeprefix("'") for label in found if label]

    def taught(self, rows: Sequence[Row], labels: Sequence[str]) -> list[Row]:
        """`rows`, each with its `teacher` in the order of `labels`, or with a fault."""
        records, fields = self.records, [canonical(f"probability_{label}") for label in labels]
        if len(records) != len(rows):
            raise InputError(
                f"{self.name} has {len(records):,} results for {len(rows):,} training rows. "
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
                probabilities = [listed[position] for position in order]
            else:
                named = (record.fields.get(field, "nan") for field in fields)
                probabilities = listed or [each for text in named for each in _numbers(text)]
            taught.append(row if row.fault else _with_teacher(row, record, probabilities, labels))
        return taught

    def _order(
        self, records: Sequence[Record], lists: Sequence[list[float]], labels: Sequence[str]
    ) -> list[int]:
        """Where each label stands in `probabilities`, as the teacher's own choices show."""
        keys = list(labels)
        shown = {
            (record.fields["label"], probabilities.index(max(probabilities)))
            for record, probabilities in zip(records, lists, strict=True)
            if record.fields.get("label")
            and len(probabilities) == len(labels)
            and probabilities.count(max(probabilities)) == 1
        }
        shown = {(match_label(label, labels) or label, position) for label, position in shown}
        if self.in_place or shown <= set(zip(keys, range(len(keys)), strict=True)):
            return list(range(len(keys)))
        positions = dict(shown)
        free = set(range(len(keys))) - set(positions.values())
        unseen = set(keys) - set(positions)
        if (
            len(positions) != len(shown)
            or set(positions) - set(keys)
            or len(free) != len(unseen)
            or len(free) > 1
        ):
            raise InputError(
                f"{self.name}: cannot tell which of its probabilities is for which of "
                f"{', '.join(labels)}. Give it a column probability_LABEL for each."
            )
        positions |= dict(zip(unseen, free, strict=True))
        return [positions[key] for key in keys]


def _listed(numbers: Sequence[object]) -> str:
    return f"[{', '.join(map(str, numbers))}]"


def _numbers(text: str) -> list[float]:
    """A list's numbers, or one number, which may have a decimal comma. NaN for what is none."""
    parts = re.findall(r"[^\s\[\],;]+", text) if "[" in text else text.replace(",", ".").split()
    try:
        return [float(part) for part in parts]
    except ValueError:
        return [math.nan]


def _with_teacher(
    row: Row, record: Record, probabilities: list[float], labels: Sequence[str]
) -> Row:
    total = sum(probabilities)
    if (
        len(probabilities) == len(labels)
        and min(probabilities) >= 0
        and abs(total - 1) <= SUM_TOLERANCE
    ):
        return row._replace(teacher=tuple(each / total for each in probabilities))
    fault = record.fault or (
        f"expected probabilities for {', '.join(labels)} that sum to 1, as a list `probabilities` "
        "or in columns probability_LABEL"
    )
    return row._replace(location=record.location, fault=fault)
