"""Which of a file's columns means what, and a row's cells as text."""

import ast
import contextlib
import dataclasses
import functools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

# A hyphen that joins words, and any space or underscore that does not stand between two digits.
_SEPARATOR = re.compile(r"(?<=[^\W\d_])(?:-|\s+-\s+)(?=[^\W_])|(?<!\d)[\s_]|[\s_](?!\d)|\ufeff")

MAX_FIELD_CHARACTERS = 1_000_000
# How Python, NumPy and pandas show a missing value.
_MISSING = ("None", "nan", "NaT", "<NA>")


@functools.lru_cache(1024)
def canonical(name: str) -> str:
    """`Gold Label`, `gold-label` and `goldLabel` are one name. A sign, as in `A-`, stays."""
    name = re.sub("[\u2010-\u2014\u2212]", "-", unicodedata.normalize("NFKC", name))
    return _SEPARATOR.sub("", name).casefold()


@dataclasses.dataclass(frozen=True)
class Columns:
    """The fields that a task reads.

    Attributes:
        names: Each field's usual column names, the preferred one first.
        only_beside: Usual names that count only if the file has this other column too.
        texts: The fields without which a row cannot be read.
        order: The fields of a row that is a tuple: two texts, and the target.
        lists: For each field that may hold a list, how the list becomes text.
        prefixes: A column that starts with one of these is a field, under its `canonical` name.
        reads_lines: Whether a plain text file holds a row on each line.
        chosen: The user's own names for some fields, which must then exist.
        required: Further fields that must exist this time.
        ignored: Fields that are not read this time.
    """

    names: Mapping[str, Sequence[str]]
    texts: tuple[str, ...]
    order: tuple[str, ...] = ()
    lists: Mapping[str, Callable[[Sequence[Any]], str]] = dataclasses.field(default_factory=dict)
    prefixes: tuple[str, ...] = ()
    only_beside: Mapping[str, str] = dataclasses.field(default_factory=dict)
    reads_lines: bool = False
    chosen: Mapping[str, str] = dataclasses.field(default_factory=dict)
    required: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    def renamed(self, chosen: Mapping[str, str | None]) -> Self:
        return dataclasses.replace(self, chosen={f: name for f, name in chosen.items() if name})

    def requiring(self, field: str) -> Self:
        return dataclasses.replace(self, required=(*self.required, field))

    def without(self, field: str) -> Self:
        return dataclasses.replace(self, ignored=(*self.ignored, field))

    @property
    def target(self) -> str:
        return self.order[-1]

    @property
    def needed(self) -> list[str]:
        fields = dict.fromkeys([*self.texts, *self.required, *self.chosen])
        return [field for field in fields if field not in self.ignored]

    @property
    def numbers(self) -> list[int]:
        """The chosen names that may be positions."""
        chosen = (self.chosen.get(field, "") for field in self.needed)
        return [int(name) for name in chosen if name.isdecimal()]

    def knows(self, name: str) -> bool:
        """Whether `name`, unless it is a number, is one that some field goes by."""
        known = (*self.chosen.values(), *(each for names in self.names.values() for each in names))
        return not name.strip().isdecimal() and canonical(name) in map(canonical, known)

    def locate(self, header: Iterable[str]) -> dict[str, int]:
        """The position in `header` of each field that is there."""
        present = [canonical(name) for name in header]
        found = {name: at for at, name in enumerate(present) if name.startswith(self.prefixes)}
        for field, names in self._wanted.items():
            if field not in self.chosen:
                names = [x for x in names if canonical(self.only_beside.get(x, x)) in present]
            if matches := [name for name in map(canonical, names) if name in present]:
                found[field] = present.index(matches[0])
        return found

    def complaint(self, header: Sequence[str]) -> str | None:
        """Why rows with these column names cannot be read, if they cannot."""
        found = self.locate(header)
        present = [canonical(name) for name in header]
        if not found and not self.needed:
            return f"none of the columns {', '.join(self.names)}"
        for field in self.needed:
            if field not in found:
                shown = ", ".join(name[:40] for name in header[:20])
                names = self._wanted[field]
                names = [x for x in names if x not in self.only_beside] or names
                return (
                    f"no {field} column ({' or '.join(names)}) among: {shown}. "
                    f"Give its name or its position with `{field}_column`"
                )
        for position in found.values():
            if present.count(present[position]) > 1:
                return f'two columns are called "{header[position]}"'
        return None

    @functools.cached_property
    def _wanted(self) -> dict[str, list[str]]:
        """The names to look for. One that the user has chosen serves no other field."""
        taken = set(map(canonical, self.chosen.values()))
        usual = {
            field: [name for name in names if canonical(name) not in taken]
            for field, names in self.names.items()
        }
        wanted = usual | {field: [name] for field, name in self.chosen.items()}
        return {field: names for field, names in wanted.items() if field not in self.ignored}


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
