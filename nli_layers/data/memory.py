"""Rows in memory, as tuples, dictionaries or a DataFrame; and single columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Protocol, runtime_checkable

import numpy as np

from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns
from nli_layers.data.objects import Item, object_records, rows_of_columns


@runtime_checkable
class _DataFrame(Protocol):
    columns: Any

    def itertuples(self, index: bool, name: None) -> Iterable[tuple[Any, ...]]: ...


@runtime_checkable
class _Array(Protocol):
    shape: Any


def column_values(column: Iterable[Any]) -> list[Any]:
    """The items of a list, an array or a Series; or of a DataFrame's only column."""
    shape = tuple(column.shape) if isinstance(column, _Array) else ()
    if shape[1:] == (1,):
        return list(np.asarray(column)[:, 0])
    if shape[1:] or isinstance(column, str | bytes | Mapping | Set):
        received = type(column).__name__ + (f" of shape {shape}" if shape else "")
        raise ValueError(f"Expected a list of texts, or one column. Received: one {received}")
    return list(column)


def memory_records(name: str, rows: Iterable[Any], columns: Columns) -> Iterator[Record]:
    if isinstance(rows, _DataFrame):
        header, cells = list(rows.columns), rows.itertuples(index=False, name=None)
        is_named = header != list(range(len(header))) or columns.chosen
        rows = (dict(zip(header, row, strict=True)) for row in cells) if is_named else cells
    elif isinstance(rows, Mapping):
        rows = rows_of_columns(rows) or [dict(rows)]
    items = (_item(f"{name}, row {n}", row, columns) for n, row in enumerate(rows, start=1))
    return object_records(items, columns)


def _item(location: str, row: Any, columns: Columns) -> Item:
    if isinstance(row, Mapping):
        return location, {str(key): value for key, value in row.items()}
    if isinstance(row, (Sequence, np.ndarray)) and not isinstance(row, (str, bytes)):
        if columns.numbers:
            return location, {str(number): cell for number, cell in enumerate(row, start=1)}
        if 2 <= len(row) <= len(columns.order):
            return location, dict(zip(columns.order, row, strict=False))
    return Record(location, fault=f"expected a dictionary, or ({', '.join(columns.order)})")
