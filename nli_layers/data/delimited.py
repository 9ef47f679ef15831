"""Records from CSV and TSV, in which a stray quote costs no other row; and from plain lines."""

import collections
import csv
import dataclasses
import enum
import itertools
import logging
import re
from collections.abc import Iterator, Sequence

from nli_layers.data import files
from nli_layers.data.columns import MAX_FIELD_CHARACTERS, Columns, Record, canonical, to_record
from nli_layers.data.tables import (
    TOP_LINES,
    Header,
    find_header,
    fits,
    header_complaint,
    table_records,
)
from nli_layers.errors import InputError

# Those that are rarer in prose come first, and win a tie.
DELIMITERS = "\t;,|"
# A header, whatever its names: single words, with no space after the delimiter.
_NAMES = re.compile(r'[\w"-]*(?:[,;|\t][\w"-]+)+', re.ASCII)

log = logging.getLogger(__name__)


class _Quoting(enum.Enum):
    """What a row's quotes turned out to be. The value of a bad kind is the row's fault."""

    WITHIN_A_LINE = enum.auto()
    OVER_LINES = enum.auto()
    BROKEN = "a quote is unclosed or misplaced, or a field is too long"
    STRAY = "a quote is unclosed, and would take in other cells or rows"


_BAD_QUOTING = (_Quoting.BROKEN, _Quoting.STRAY)


@dataclasses.dataclass(frozen=True)
class _Table:
    text: files.Text
    header: Header
    delimiter: str
    # What parts two cells in a line. In most files, a comma that a space follows is prose.
    boundary: str

    def rows(
        self, *, quoted: bool = True, trusted: bool = False
    ) -> Iterator[tuple[int, list[str], _Quoting]]:
        """Each row with the line that it starts on. After a bad quote, the next line is a row.

        If the quotes are `trusted`, a row with the right number of cells is never doubted.
        """
        unread = itertools.islice(self.text.lines(), self.header.line, None)
        put_back: collections.deque[str] = collections.deque()
        lines: list[str] = []

        def next_line() -> str | None:
            line = put_back.popleft() if put_back else next(unread, None)
            if line is not None:
                lines.append(line)
            return line

        def new_reader() -> Iterator[list[str]]:
            return csv.reader(
                iter(next_line, None),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=True,
            )

        number, reader = self.header.line + 1, new_reader()
        while True:
            # The limit is the whole process's, so it is raised for one row at a time.
            limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
            try:
                cells = next(reader)
                quoting = self._judge(cells, lines, trusted)
            except StopIteration:
                return
            except csv.Error:
                cells, quoting = [], _Quoting.BROKEN
            finally:
                csv.field_size_limit(limit)
            if quoting in _BAD_QUOTING:
                put_back.extendleft(reversed(lines[1:]))
                del lines[1:]
                reader = new_reader()
            yield number, cells, quoting
            number += len(lines)
            lines.clear()

    def _judge(self, cells: Sequence[str], lines: Sequence[str], trusted: bool) -> _Quoting:
        """Quotes are stray if most of the lines that they join are whole rows without them."""
        width = len(self.header.names)
        if len(lines) == 1 and (len(cells) >= width or '"' not in lines[0]):
            return _Quoting.WITHIN_A_LINE
        if width > 1 and not (trusted and fits(cells, width)):
            filled = [line for line in lines if line.strip()]
            whole = sum(fits(re.split(self.boundary, line), width) for line in filled)
            # Rows that were typed may have spaces after their commas, like prose.
            typed = width > 2 and all(fits(line.split(self.delimiter), width) for line in filled)
            if whole > len(filled) / 2 or typed:
                return _Quoting.STRAY
        return _Quoting.OVER_LINES if len(lines) > 1 else _Quoting.WITHIN_A_LINE


def delimited_records(text: files.Text, columns: Columns) -> Iterator[Record]:
    top = [line[:100_000] for line in itertools.islice(text.lines(), TOP_LINES)]
    if _is_plain_text(text.name, top, columns):
        return _line_records(text, columns)
    table = _find_table(text, top, columns)
    kinds = collections.Counter(quoting for *_, quoting in table.rows())
    bad = sum(kinds[kind] for kind in _BAD_QUOTING)
    # Only a program that quotes with care writes cells of several lines.
    trusted = kinds[_Quoting.OVER_LINES] > bad
    # Spreadsheets quote their tab-separated files; most scripts do not.
    has_parse_trees = "sentence1binaryparse" in map(canonical, table.header.cells)
    quoted = table.delimiter != "\t" or (not has_parse_trees and (trusted or not bad))

    def located() -> Iterator[tuple[str, list[str]] | Record]:
        for number, cells, quoting in table.rows(quoted=quoted, trusted=trusted):
            location = f"{text.name}, line {number}"
            is_bad = quoting in _BAD_QUOTING
            yield Record(location, fault=str(quoting.value)) if is_bad else (location, cells)

    return table_records(text.name, located(), table.header, columns)


def _is_plain_text(name: str, top: Sequence[str], columns: Columns) -> bool:
    """Whether each line is one text, commas and all: one is wanted, and nothing shows a table."""
    if not (columns.reads_lines or columns.numbers) or len(columns.needed) > 1:
        return False
    if set(columns.chosen.values()) - {"1"} or re.search(r"\.[ct]sv(\.gz)?$", name.lower()):
        return False
    lines = [line.strip() for line in top if line.strip()]
    first = re.split("[,;|\t]", lines[0]) if lines else []
    has_header = any(columns.knows(cell.strip('"')) for cell in first)
    has_tabs = sum("\t" in line for line in lines) > len(lines) / 2
    return not (has_header or has_tabs or any(map(_NAMES.fullmatch, lines)))


def _line_records(text: files.Text, columns: Columns) -> Iterator[Record]:
    [field] = columns.needed
    log.info("%s is read as one %s on each line.", text.name, field)
    for number, line in enumerate(text.lines(), start=1):
        if line.strip():
            yield to_record(f"{text.name}, line {number}", {field: line}, columns)


def _find_table(text: files.Text, lines: Sequence[str], columns: Columns) -> _Table:
    tops = {
        delimiter: [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
        for delimiter in DELIMITERS
    }
    likeliest, width = _likeliest(lines, max(columns.numbers, default=0))
    tried = [likeliest] if columns.numbers else DELIMITERS
    found = {
        delimiter: find_header(text.name, tops[delimiter], columns, width) for delimiter in tried
    }
    if headers := {delimiter: header for delimiter, header in found.items() if header}:
        delimiter = min(
            headers, key=lambda d: (headers[d].line, -len(columns.locate(headers[d].names)))
        )
        header = headers[delimiter]
        spaced = delimiter == "\t" or f"{delimiter} " in lines[max(header.line - 1, 0)]
        return _Table(text, header, delimiter, re.escape(delimiter) + ("" if spaced else "(?! )"))
    if re.search(r"^\s*(\{|\[\s*\{)\s*\"", "".join(lines), flags=re.MULTILINE):
        raise InputError(f"{text.name}, line 1: remove the text that stands before the JSON.")
    closest = max(
        [tops[likeliest], *tops.values()],
        key=lambda top: max(sum(map(columns.knows, cells)) for cells in top),
    )
    line, complaint = header_complaint(closest, columns, width)
    raise InputError(f"{text.name}, line {line}: {complaint}.")


def _likeliest(lines: Sequence[str], last_wanted: int) -> tuple[str, int]:
    """The delimiter that splits the most lines into equally many cells, and their number."""
    # If only the first column is wanted, a bar is far likelier to part a chat's turns, and a
    # comma that a space follows to be prose.
    no_delimiter = '"[^"]*"' + (r"|\||[,;] " if last_wanted == 1 else "")
    bare = list(filter(str.strip, re.split("[\r\n]", re.sub(no_delimiter, "x", "".join(lines)))))
    counts = collections.Counter(
        (delimiter, line.count(delimiter) + 1)
        for delimiter in DELIMITERS
        for line in bare
        if delimiter in line
    )
    agreed = [found for found, count in counts.most_common() if count >= len(bare) / 2]
    return min(agreed, key=lambda found: found[1] < last_wanted, default=("\t", 1))
