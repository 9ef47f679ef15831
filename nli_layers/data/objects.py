"""Records from objects: JSON Lines, JSON documents, and rows or columns in memory."""

import functools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Protocol, runtime_checkable

import numpy as np

from nli_layers.data import files
from nli_layers.data.columns import Columns, Record, to_record
from nli_layers.data.files import choose_part
from nli_layers.errors import InputError

_JSON = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None, strict=False)

# A location and its value; or a record that has a fault already.
Item = tuple[str, Any] | Record


def is_json(top: Sequence[str]) -> bool:
    """`top` is a file's first two lines that are not blank."""
    return bool(re.match(r"\{|\[\s*[\[{\]]", "".join(line[:100] for line in top)))


def json_records(
    text: files.Text, top: Sequence[str], columns: Columns, split: str
) -> Iterator[Record]:
    first, second = (*top, "")[:2]
    closed, opens_list = first.endswith("}"), first.endswith("[")
    if first.startswith("{") and second and (closed or (second[0] == "{" and not opens_list)):
        return object_records(_lines(text), columns)
    try:
        document = _JSON.decode("".join(text.lines()))
    except (ValueError, RecursionError) as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else 1
        raise InputError(f"{text.name}, line {line}: {_fault(error)}.") from error
    name, rows = _rows_in(document, text.name, columns, split)
    return object_records(((f"{name}, item {n}", row) for n, row in enumerate(rows, 1)), columns)


def object_records(items: Iterable[Item], columns: Columns) -> Iterator[Record]:
    layout = functools.cache(lambda keys: (columns.complaint(keys), columns.locate(keys)))
    for item in items:
        if isinstance(item, Record):
            yield item
            continue
        location, value = item
        if not isinstance(value, dict):
            yield Record(location, fault="expected a JSON object")
            continue
        complaint, positions = layout(tuple(value))
        if complaint:
            yield Record(location, fault=complaint)
        else:
            cells = list(value.values())
            yield to_record(
                location, {field: cells[at] for field, at in positions.items()}, columns
            )


def _lines(text: files.Text) -> Iterator[Item]:
    for number, line in enumerate(text.lines(), start=1):
        location = f"{text.name}, line {number}"
        # Files joined end to end carry a byte-order mark in the middle.
        if line := line.lstrip("\ufeff").strip():
            try:
                yield location, _JSON.decode(line)
            except (ValueError, RecursionError) as error:
                yield Record(location, fault=f"{_fault(error)}; expected one object a line")


def _rows_in(document: Any, name: str, columns: Columns, split: str) -> tuple[str, list[Any]]:
    """The name to cite, and the rows.

    The document is a list of rows, a table in one of pandas's forms or one row; or it holds
    lists of rows under some keys.
    """
    if isinstance(document, list):
        return name, document
    if not columns.complaint(list(document)):
        return name, rows_of_columns(document) or [document]
    if isinstance(document.get("columns"), list) and _are_all(list, document.get("data")):
        header = list(map(str, document["columns"]))
        return name, [dict(zip(header, row, strict=False)) for row in document["data"]]
    lists = [key for key, x in document.items() if isinstance(x, list) and _are_all(dict, x[:1])]
    if lists:
        key = choose_part(
            name, "list", lists, split, lambda key: not columns.complaint(list(document[key][0]))
        )
        return f"{name}, list {key}", document[key]
    by_index = list(document.values())
    if _are_all(dict, by_index) and not columns.complaint(list(by_index[0])):
        return name, by_index
    return name, [document]


def rows_of_columns(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The rows of several equally long lists, or of pandas's objects from index to cell."""
    cells = list(document.values())
    if len(cells) > 1 and _are_all(dict, cells):
        index = dict.fromkeys(key for column in cells for key in column)
        return [{name: column.get(key) for name, column in document.items()} for key in index]
    are_columns = all(isinstance(x, Collection) and not isinstance(x, str | dict) for x in cells)
    if len(cells) < 2 or not are_columns or len(set(map(len, cells))) > 1:
        return []
    return [dict(zip(document, row, strict=True)) for row in zip(*cells, strict=True)]


def _are_all(kind: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(x, kind) for x in values)


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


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
