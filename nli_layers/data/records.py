"""The one reader: JSON Lines, JSON arrays, CSV, TSV and Parquet, told apart by their content."""

import csv
import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from nli_layers.data import files
from nli_layers.data.columns import Columns, canonical
from nli_layers.errors import InputError

MAX_FIELD_CHARACTERS = 1_000_000
MAX_LINES_ABOVE_HEADER = 20
_JSON = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None, strict=False)


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """A row's fields as text or, in `fault`, why it could not be read."""

    place: str
    fields: dict[str, str] = dataclasses.field(default_factory=dict)
    id: str | int | None = None
    fault: str | None = None


def read_records(
    path: Path, columns: Columns, split: str = "test", encoding: str | None = None
) -> Iterator[Record]:
    """Every row that is not blank, in order."""
    with files.opened(path, split) as (name, content):
        if content.read(4) == b"PAR1":
            yield from _parquet(name, content, columns)
            return
        text = files.Text(name, content, encoding)
        filled = filter(None, map(str.strip, text.lines()))
        start = "".join(line[:100] for line in itertools.islice(filled, 2))
        if not start:
            raise InputError(f"{name}: the file is empty.")
        if start.startswith("{"):
            yield from _objects(_json_lines(name, text), columns)
        elif re.match(r"\[\s*[\[{\]]", start):
            yield from _objects(_json_array(name, "".join(text.lines())), columns)
        else:
            yield from _table(name, text, columns)


def _record(place: str, values: dict[str, Any], columns: Columns) -> Record:
    fields = {}
    for field, value in values.items():
        if isinstance(value, list) and field in columns.lists:
            value = f"[{', '.join(map(str, value))}]"
        if isinstance(value, (list, dict, bytes)):
            return Record(place, fault=f"the {field} is a {type(value).__name__}, not text")
        text = "" if value is None or value != value else str(value).strip()
        if len(text) > MAX_FIELD_CHARACTERS:
            return Record(place, fault=f"the {field} has over {MAX_FIELD_CHARACTERS:,} characters")
        # JSON can spell half of a surrogate pair, which no encoding can write.
        fields[field] = text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)
    row_id = fields.pop("id", None)
    return Record(place, fields, values["id"] if type(values.get("id")) is int else row_id)


def _objects(rows: Iterable[tuple[str, Any] | Record], columns: Columns) -> Iterator[Record]:
    layout = functools.cache(lambda keys: (columns.complaint(keys), columns.locate(keys)))
    for row in rows:
        if isinstance(row, Record):
            yield row
            continue
        place, value = row
        if not isinstance(value, dict):
            yield Record(place, fault="expected a JSON object")
            continue
        complaint, positions = layout(tuple(value))
        if complaint:
            yield Record(place, fault=complaint)
        else:
            cells = list(value.values())
            yield _record(place, {field: cells[at] for field, at in positions.items()}, columns)


def _json_fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return "the JSON is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _json_lines(name: str, text: files.Text) -> Iterator[tuple[str, Any] | Record]:
    for number, line in enumerate(text.lines(), start=1):
        place = f"{name}, line {number}"
        # Files joined end to end carry a byte-order mark in the middle.
        if line := line.lstrip("\ufeff").strip():
            try:
                yield place, _JSON.decode(line)
            except (ValueError, RecursionError) as error:
                yield Record(place, fault=f"{_json_fault(error)}; expected one object a line")


def _json_array(name: str, text: str) -> Iterator[tuple[str, Any]]:
    try:
        items = _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise InputError(f"{name}, line {line}: {_json_fault(error)}.") from error
    return ((f"{name}, item {number}", item) for number, item in enumerate(items, start=1))


def _parquet(name: str, content: IO[bytes], columns: Columns) -> Iterator[Record]:
    import pyarrow.parquet  # Slow to import, and few files need it.

    try:
        file = pyarrow.parquet.ParquetFile(content, buffer_size=files.BLOCK_BYTES, pre_buffer=False)
        header = file.schema_arrow.names
        if complaint := columns.complaint(header):
            raise InputError(f"{name}: {complaint}.")
        wanted = {field: header[at] for field, at in columns.locate(header).items()}
        # Hugging Face stores a label as a number, and the names in the metadata.
        metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = metadata.get("info", {}).get("features", {})
        names = {c: dict(enumerate(features.get(c, {}).get("names", []))) for c in wanted.values()}
        batches = file.iter_batches(4096, columns=list(names))
        for number, row in enumerate((row for each in batches for row in each.to_pylist()), 1):
            cells = {c: names[c].get(x, x) if names[c] else x for c, x in row.items()}
            fields = {field: cells[column] for field, column in wanted.items()}
            yield _record(f"{name}, row {number}", fields, columns)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name}: not a whole Parquet file ({error}).") from error


def _find_header(name: str, text: files.Text, columns: Columns) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and names. Titles may stand above it."""
    top = [line[:100_000] for line in itertools.islice(text.lines(), MAX_LINES_ABOVE_HEADER + 1)]
    candidates = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter), []))
        for number, line in enumerate(top, start=1)
        for delimiter in "\t,;|"
    ]
    for number, delimiter, header in candidates:
        if not columns.complaint(header):
            while not header[-1].strip():
                header.pop()
            return number, delimiter, header
    if re.search(r"^\s*(\{|\[\s*\{)\s*\"", "".join(top), flags=re.MULTILINE):
        raise InputError(f"{name}, line 1: remove the text that stands before the JSON.")
    number, _, header = max(
        candidates, key=lambda found: (len(columns.locate(found[2])), len(found[2]) > 1, -found[0])
    )
    raise InputError(f"{name}, line {number}: {columns.complaint(header)}.")


def _cells(
    text: files.Text, header_line: int, delimiter: str, quoted: bool
) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Each row below the header, with the line that it starts on."""
    reader = csv.reader(
        itertools.islice(text.lines(), header_line, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        line = header_line + reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield line, error


def _table(name: str, text: files.Text, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    header_line, delimiter, header = _find_header(name, text, columns)
    positions = columns.locate(header)
    names = [canonical(column) for column in header]
    # Spreadsheets quote their tab-separated files; SNLI and most scripts do not.
    quoted = delimiter != "\t" or not (
        "sentence1binaryparse" in names
        or any(isinstance(row, csv.Error) for _, row in _cells(text, header_line, "\t", True))
    )
    # GLUE gives a row up to five annotators' labels, and then the gold label.
    glue = names[-1] == "goldlabel" and "label1" in names

    for line, cells in _cells(text, header_line, delimiter, quoted):
        place = f"{name}, line {line}"
        if isinstance(cells, csv.Error):
            yield Record(place, fault=f"a quote is unclosed or a field too long ({cells})")
            continue
        if not any(cell.strip() for cell in cells) or (
            canonical(cells[0]) == names[0] and [canonical(cell) for cell in cells] == names
        ):
            continue
        if glue and len(cells) > names.index("label1") + 1:
            cells = (cells[:-1] + [""] * len(header))[: len(header) - 1] + cells[-1:]
        if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
            cause = "it may be cut off" if len(cells) < len(header) else "a cell may need quotes"
            yield Record(place, fault=f"{len(cells)} fields, the header has {len(header)}; {cause}")
        else:
            yield _record(place, {field: cells[at] for field, at in positions.items()}, columns)
