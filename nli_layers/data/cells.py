"""A row's cells as text, whatever they were stored as."""

import ast
import contextlib
import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from nli_layers.data.columns import Columns

MAX_FIELD_CHARACTERS = 1_000_000
# How Python, NumPy and pandas show a missing value.
_MISSING = ("None", "nan", "NaT", "<NA>")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """A row's fields as text or, in `fault`, why it could not be read."""

    location: str
    fields: dict[str, str] = dataclasses.field(default_factory=dict)
    id: str | int | None = None
    fault: str | None = None


def to_record(location: str, values: Mapping[str, Any], columns: Columns) -> Record:
    try:
        fields = {field: cell_text(field, x, columns) for field, x in values.items()}
    except ValueError as error:
        return Record(location, fault=str(error))
    for field, text in fields.items():
        if len(text) > MAX_FIELD_CHARACTERS:
            fault = f"the {field} has over {MAX_FIELD_CHARACTERS:,} characters"
            return Record(location, fault=fault)
    row_id = fields.pop("id", None)
    return Record(location, fields, values["id"] if type(values.get("id")) is int else row_id)


def cell_text(field: str, value: Any, columns: Columns) -> str:
    """A missing value is empty, and a number is its digits. Raises `ValueError` for the rest."""
    if isinstance(value, str):
        text = _unprinted(value, columns.lists[field]) if field in columns.lists else value
    elif isinstance(value, bytes):
        text = value.decode(errors="replace")
    elif not isinstance(value, Iterable):
        text = "" if str(value) in _MISSING else str(value)
    elif field in columns.lists and not isinstance(value, (Mapping, set)):
        text = columns.lists[field](list(value))
    else:
        raise ValueError(f"the {field} is a {type(value).__name__}, not text")
    # JSON and Python can spell half of a surrogate pair, which no encoding can write.
    return (text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)).strip()


def _unprinted(text: str, join: Callable[[Sequence[Any]], str]) -> str:
    """Reads a list that JSON or pandas wrote into a cell. Any other text stays as it is."""
    if re.match(r"""\[\s*["'{]""", text):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(
                SyntaxError, TypeError, ValueError, MemoryError, RecursionError
            ):
                return join(parse(text))
    return text
