"""Rows as both tasks see them, two texts and a target: read, checked, and kept on disk if many."""

import dataclasses
import itertools
import logging
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

from nli_layers.data.columns import Columns, Record
from nli_layers.data.files import INPUT
from nli_layers.data.records import Source, name_of, read_records
from nli_layers.errors import InputError

log = logging.getLogger(__name__)

ItemT = TypeVar("ItemT")

CHUNK_ITEMS = 8192


class Row(NamedTuple):
    texts: tuple[str, str]
    target: str = ""
    id: str | int | None = None
    location: str = ""
    fault: str | None = None
    # Not a fault: the file itself says that this row has no target.
    unlabelled: bool = False
    # A teacher's probability for each label.
    teacher: tuple[float, ...] = ()
    # How often an epoch shows this row, on average.
    weight: float = 1.0


def sides(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    return [row.texts[0] for row in rows], [row.texts[1] for row in rows]


@dataclasses.dataclass(frozen=True)
class RowReader:
    """Reads one task's rows from any supported file, or from memory.

    Attributes:
        to_row: Makes a row of a well-formed record, and says in `Row.fault` what is wrong with it.
    """

    columns: Columns
    to_row: Callable[[Record], Row]
    encoding: str | None
    skip_bad_rows: bool

    @classmethod
    def of(
        cls,
        columns: Columns,
        to_row: Callable[[Record], Row],
        *,
        encoding: str | None = None,
        skip_bad_rows: bool = False,
        **chosen: str | int | None,
    ) -> Self:
        """`chosen` has the user's names or positions for some columns, as `FIELD_column`."""
        fields = {f"{field}_column": field for field in columns.names}
        if unknown := chosen.keys() - fields.keys():
            raise TypeError(f"Not settings for reading rows: {', '.join(sorted(unknown))}")
        names = {fields[key]: str(name) for key, name in chosen.items() if name is not None}
        return cls(columns.renamed(names), to_row, encoding, skip_bad_rows)

    def everything(
        self, source: Source, split: str, *, needs_target: bool = False
    ) -> Iterator[Row]:
        """Every row, good or bad, with its target if it has one."""
        columns = self.columns.requiring(self.columns.target) if needs_target else self.columns
        return map(self._row, read_records(source, columns, split, self.encoding))

    def labelled(self, source: Source, split: str) -> Iterator[Row]:
        """The rows to train or evaluate on. What is wrong with them is raised at the end."""
        return self.accepted(self.everything(source, split, needs_target=True), source, split)

    def accepted(self, rows: Iterable[Row], source: Source, split: str) -> Iterator[Row]:
        """The valid `rows` that have a target. A bad row is an error, or skipped and counted."""
        bad, dropped, kept = _BadRows(), 0, 0
        for row in rows:
            if row.unlabelled and not row.teacher:
                dropped += 1
            elif row.fault or not row.target:
                bad.note(row.location, row.fault or f"the {self.columns.target} is empty")
            else:
                kept += 1
                yield row
        self._refuse(bad)
        told = f"; {dropped:,} without a gold label dropped" if dropped else ""
        if not kept:
            raise InputError(f"{name_of(source, split)}: no usable rows{told}.")
        log.info("%s: %s %s rows%s.", name_of(source, split), f"{kept:,}", split, told)

    def unlabelled(
        self, source: Source, split: str = INPUT, limit: int | None = None
    ) -> Iterator[Row]:
        """Every row, to predict. One that is skipped as bad stays, with no text."""
        bad, columns = _BadRows(), self.columns.without(self.columns.target)
        for record in itertools.islice(read_records(source, columns, split, self.encoding), limit):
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
            raise InputError(f"{bad.first}. `skip_bad_rows` skips bad rows ({bad.count:,} here).")
        log.info("Bad rows skipped: %s. The first: %s.", f"{bad.count:,}", bad.first)


@dataclasses.dataclass
class _BadRows:
    count: int = 0
    first: str = ""

    def note(self, location: str, cause: str) -> None:
        self.count += 1
        self.first = self.first or f"{location}: {cause}"


class Spool(Generic[ItemT]):
    """Takes all of `items` at once, so that any error comes before the first is used.

    They wait in a private file with no name, and can be read any number of times.
    """

    def __init__(self, items: Iterable[ItemT]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._starts, self._count = [], 0
        for chunk in in_chunks(items):
            self._starts.append(self._file.tell())
            pickle.dump(chunk, self._file)
            self._count += len(chunk)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[ItemT]:
        for start in self._starts:
            self._file.seek(start)
            yield from pickle.load(self._file)


def in_chunks(items: Iterable[ItemT]) -> Iterator[list[ItemT]]:
    unread = iter(items)
    while chunk := list(itertools.islice(unread, CHUNK_ITEMS)):
        yield chunk
