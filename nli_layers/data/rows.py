"""Rows as both tasks see them: two texts and, for training, a target."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns
from nli_layers.data.records import read_records
from nli_layers.errors import InputError

log = logging.getLogger(__name__)


class Row(NamedTuple):
    texts: tuple[str, str]
    target: str = ""
    id: str | int | None = None
    location: str = ""
    fault: str | None = None
    # Not a fault: the file itself says that this row has no target.
    unlabelled: bool = False
    # Whether its file tells only entailment from the rest, where the model has three labels.
    two_way: bool = False
    # A teacher's probability for each label.
    teacher: tuple[float, ...] = ()
    # How often an epoch shows this row, on average.
    weight: float = 1.0


@dataclasses.dataclass(frozen=True)
class RowReader:
    """Reads one task's rows from any supported file.

    Attributes:
        columns: The task's columns; `target` names the one that training needs too.
        to_row: Makes a row of a well-formed record, and says in `Row.fault` what is wrong with it.
    """

    columns: Columns
    target: str
    to_row: Callable[[Record], Row]
    encoding: str | None = None
    skip_bad_rows: bool = False

    def everything(self, path: Path, split: str, *, needs_target: bool = False) -> Iterator[Row]:
        """Every row, good or bad, with its target if it has one."""
        columns = self.columns.requiring(self.target) if needs_target else self.columns
        return map(self._row, read_records(path, columns, split, self.encoding))

    def labelled(self, path: Path, split: str) -> Iterator[Row]:
        """The rows to train or evaluate on. What is wrong with the file is raised at its end."""
        return self.accepted(self.everything(path, split, needs_target=True), path, split)

    def accepted(self, rows: Iterable[Row], path: Path, split: str) -> Iterator[Row]:
        """The valid `rows` that have a target. A bad row is an error, or skipped and counted."""
        bad, dropped, kept = _BadRows(), 0, 0
        for row in rows:
            if row.unlabelled and not row.teacher:
                dropped += 1
            elif row.fault or not row.target:
                bad.note(row.location, row.fault or f"the {self.target} is empty")
            else:
                kept += 1
                yield row
        self._refuse(bad)
        told = f"; {dropped:,} without a gold label dropped" if dropped else ""
        if not kept:
            raise InputError(f"{path}: no usable rows{told}.")
        log.info("%s: %s %s rows%s.", path, f"{kept:,}", split, told)

    def unlabelled(self, path: Path, split: str = "test") -> Iterator[Row]:
        """Every row, to predict. One that is skipped as bad keeps its place, with no text."""
        bad = _BadRows()
        for record in read_records(path, self.columns.without(self.target), split, self.encoding):
            if record.fault:
                bad.note(record.location, record.fault)
            yield self._row(record)
        self._refuse(bad)

    def _row(self, record: Record) -> Row:
        if record.fault:
            return Row(("", ""), location=record.location, fault=record.fault)
        return self.to_row(record)

    def _refuse(self, bad: "_BadRows") -> None:
        if not bad.count:
            return
        if not self.skip_bad_rows:
            raise InputError(f"{bad.first}. --skip_bad_rows skips bad rows ({bad.count:,} here).")
        log.info("Bad rows skipped: %s. The first: %s.", f"{bad.count:,}", bad.first)


@dataclasses.dataclass
class _BadRows:
    count: int = 0
    first: str = ""

    def note(self, location: str, cause: str) -> None:
        self.count += 1
        self.first = self.first or f"{location}: {cause}"
