"""Rows as both tasks see them: two texts and, for training, a target."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from nli_layers.data.columns import Columns
from nli_layers.data.records import Record, read_records
from nli_layers.errors import InputError

log = logging.getLogger(__name__)

MAX_DOUBTFUL_SHARE = 0.1


@dataclasses.dataclass(frozen=True, slots=True)
class Row:
    texts: tuple[str, str]
    target: str = ""
    id: str | int | None = None
    place: str = ""
    fault: str | None = None
    # Not a fault: the file itself says that this row has no target.
    unlabelled: bool = False
    # What to tell the user if so many rows are unlabelled in this way that it may be a mistake.
    doubt: str | None = None
    # A teacher's probability for each label.
    teacher: tuple[float, ...] = ()
    # How often an epoch shows this row, on average.
    weight: float = 1.0


# May amend a sound row, or give it a fault.
Check = Callable[[Row], Row]


@dataclasses.dataclass
class _Noted:
    """How many rows have something wrong with them, and the first."""

    count: int = 0
    place: str = ""
    cause: str = ""

    def note(self, place: str, cause: str | None) -> None:
        if cause:
            self.count, self.place, self.cause = (
                self.count + 1,
                self.place or place,
                self.cause or cause,
            )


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

    def labelled(
        self, paths: Sequence[Path], split: str, check: Check = lambda row: row
    ) -> list[Row]:
        return [row for path in paths for row in self.each_labelled(path, split, check)]

    def each_labelled(self, path: Path, split: str, check: Check) -> Iterator[Row]:
        """The rows to train or evaluate on. What is wrong with the file is raised at its end."""
        doubtful, bad, dropped, kept = _Noted(), _Noted(), 0, 0
        columns = self.columns.requiring(self.target)
        for row in map(self._row, read_records(path, columns, split, self.encoding)):
            doubtful.note(row.place, row.doubt)
            if row.unlabelled:
                dropped += 1
                continue
            if not row.fault:
                row = check(row) if row.target else self._bare(row)
            bad.note(row.place, row.fault)
            if not row.fault:
                kept += 1
                yield row
        if doubtful.count > max(MAX_DOUBTFUL_SHARE * (kept + dropped + bad.count), 1):
            raise InputError(f"{doubtful.place} and {doubtful.count - 1:,} more: {doubtful.cause}.")
        self._refuse(bad)
        told = f"; {dropped:,} without a gold label dropped" if dropped else ""
        if not kept:
            raise InputError(f"{path}: no usable rows{told}.")
        log.info("%s: %s %s rows%s.", path, f"{kept:,}", split, told)

    def checked(self, rows: Sequence[Row], check: Check) -> list[Row]:
        """The sound rows, as `check` leaves them. A bad row is an error, or skipped and counted."""
        rows, bad = [row if row.fault else check(row) for row in rows], _Noted()
        for row in rows:
            bad.note(row.place, row.fault)
        self._refuse(bad)
        return [row for row in rows if not row.fault]

    def unlabelled(self, path: Path) -> Iterator[Row]:
        """Every row, to predict. One that is skipped as bad keeps its place, with no text."""
        bad = _Noted()
        for record in read_records(path, self.columns.without(self.target), "test", self.encoding):
            bad.note(record.place, record.fault)
            yield self._row(record)
        self._refuse(bad)

    def everything(self, path: Path, split: str) -> list[Row]:
        """Every row, good or bad, with its target if it has one."""
        return [self._row(r) for r in read_records(path, self.columns, split, self.encoding)]

    def _row(self, record: Record) -> Row:
        if record.fault:
            return Row(("", ""), place=record.place, fault=record.fault)
        return self.to_row(record)

    def _bare(self, row: Row) -> Row:
        return dataclasses.replace(row, fault=f"the {self.target} is empty")

    def _refuse(self, bad: _Noted) -> None:
        if not bad.count:
            return
        first = f"{bad.place}: {bad.cause}"
        if not self.skip_bad_rows:
            raise InputError(f"{first}. --skip_bad_rows skips bad rows ({bad.count:,} here).")
        log.info("Bad rows skipped: %s. The first: %s.", f"{bad.count:,}", first)
