"""Rows as both tasks see them: two texts and, for training, a target."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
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
        """The rows to train or evaluate on."""
        columns = self.columns.requiring(self.target)
        rows = []
        for path in paths:
            found = [self._row(r) for r in read_records(path, columns, split, self.encoding)]
            doubtful = [row for row in found if row.doubt]
            if len(doubtful) > max(MAX_DOUBTFUL_SHARE * len(found), 1):
                raise InputError(
                    f"{doubtful[0].place} and {len(doubtful) - 1:,} more: {doubtful[0].doubt}."
                )
            labelled = [row for row in found if not row.unlabelled]
            kept = self.checked(labelled, lambda row: check(row) if row.target else self._bare(row))
            dropped = len(found) - len(labelled)
            told = f"; {dropped:,} without a gold label dropped" if dropped else ""
            if not kept:
                raise InputError(f"{path}: no usable rows{told}.")
            log.info("%s: %s %s rows%s.", path, f"{len(kept):,}", split, told)
            rows += kept
        return rows

    def checked(self, rows: Sequence[Row], check: Check) -> list[Row]:
        """The sound rows, as `check` leaves them. A bad row is an error, or skipped and counted."""
        rows = [row if row.fault else check(row) for row in rows]
        self._refuse([row for row in rows if row.fault])
        return [row for row in rows if not row.fault]

    def unlabelled(self, path: Path) -> list[Row]:
        """Every row, to predict. One that is skipped as bad keeps its place, with no text."""
        records = list(read_records(path, self.columns.without(self.target), "test", self.encoding))
        self._refuse([self._row(record) for record in records if record.fault])
        return [self._row(record) for record in records]

    def everything(self, path: Path, split: str) -> list[Row]:
        """Every row, good or bad, with its target if it has one."""
        return [self._row(r) for r in read_records(path, self.columns, split, self.encoding)]

    def _row(self, record: Record) -> Row:
        if record.fault:
            return Row(("", ""), place=record.place, fault=record.fault)
        return self.to_row(record)

    def _bare(self, row: Row) -> Row:
        return dataclasses.replace(row, fault=f"the {self.target} is empty")

    def _refuse(self, bad: Sequence[Row]) -> None:
        if not bad:
            return
        first = f"{bad[0].place}: {bad[0].fault}"
        if not self.skip_bad_rows:
            raise InputError(f"{first}. --skip_bad_rows skips bad rows ({len(bad):,} here).")
        log.info("Bad rows skipped: %s. The first: %s.", f"{len(bad):,}", first)
