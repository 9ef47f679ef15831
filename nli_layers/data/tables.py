"""Rows of cells, from a text file or a sheet: where their header is, and their records."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nli_layers.data.columns import Columns, Record, canonical, to_record
from nli_layers.errors import InputError

log = logging.getLogger(__name__)

# The header must stand within these, so twenty lines of titles may come first.
TOP_LINES = 21

# What looks like a column's name: up to three plain words, or up to four letters of any script.
_NAME = r"[A-Za-z_][!-~]*( [A-Za-z\d]+){0,2}|(?!\d)\w{0,4}"

# A table's first lines, each split into its cells.
Top = Sequence[list[str]]


class Header(NamedTuple):
    """In a table without one, `line` is 0, and the columns are named 1, 2 and so on."""

    line: int
    cells: list[str]
    # `cells`, with a number in place of each that the user chose by its position.
    names: list[str]


def find_header(name: str, top: Top, columns: Columns, width: int) -> Header | None:
    """`width` is the usual number of cells in a row."""
    if not columns.numbers:
        found = (_header(line, cells) for line, cells in enumerate(top, start=1))
        return next((header for header in found if not columns.complaint(header.names)), None)
    rows = [(line, cells) for line, cells in enumerate(top, start=1) if len(cells) >= width]
    # A title fills one cell.
    rows = [row for row in rows if sum(map(bool, row[1])) > 1] or rows or [(0, [])]
    header = _header(*rows[0])
    if _is_numbered(header.cells) or min(columns.numbers) > width:
        return None if columns.complaint(header.names) else header
    names = [str(n) if n in columns.numbers else x for n, x in enumerate(header.cells, start=1)]
    texts = [at for field, at in columns.locate(names).items() if field in columns.texts]
    if _is_header(f"{name}, line {header.line}", [cells for _, cells in rows], texts, columns):
        header = header._replace(names=names)
    else:
        header = Header(0, [], [str(number + 1) for number in range(width)])
    return None if columns.complaint(header.names) else header


def _is_header(location: str, rows: Top, texts: Sequence[int], columns: Columns) -> bool:
    """Whether the first of `rows` names the columns. Its cells at `texts` decide most of it."""
    first, *rest = ([cells[at].strip() for at in texts] for cells in rows)
    if any(map(columns.knows, first)):
        return True
    has_sign = any(map(columns.knows, rows[0])) or _heads_numbers(rows)
    if not has_sign or not all(re.fullmatch(_NAME, cell) for cell in first):
        return False
    if all(map(_is_one_word, first)) and not all(_is_one_word(x) for row in rest for x in row):
        return True
    raise InputError(
        f"{location}: cannot tell whether this is a header or a row: {', '.join(rows[0])[:100]}. "
        "Give the columns by name, and add a header if there is none."
    )


def _is_one_word(cell: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z\d_-]+|\w{0,4}", cell))


def header_complaint(top: Top, columns: Columns, width: int) -> tuple[int, str]:
    """Where `find_header` found none: the likeliest line, and what is wrong with it."""
    line, cells = max(
        enumerate(top, start=1),
        key=lambda row: (len(columns.locate(row[1])), sum(map(bool, row[1])) > 1, any(row[1])),
    )
    if outside := [number for number in columns.numbers if not 1 <= number <= width]:
        return line, f"there is no column {outside[0]}. They count from 1 to {width}"
    are_names = all(re.fullmatch(_NAME, cell.strip()) for cell in cells)
    if are_names or any(map(columns.knows, cells)):
        return line, columns.complaint(cells) or "this is not a header"
    # These may be one text's lines, such as a chat's turns, and a position would make each a row.
    if len(columns.needed) == 1 or width < len(columns.needed):
        wanted = ", ".join(columns.needed)
        return line, (
            f"there seems to be no header. The file needs a first line that names its columns "
            f"({wanted}), and then a row for each whole {columns.texts[0]}, in quotes if it has "
            "several lines"
        )
    example = " ".join(f"`{field}_column={n}`" for field, n in _guess(top, columns, width).items())
    return line, (
        f"there seems to be no header, since no column has a usual name among: "
        f"{', '.join(cell[:40] for cell in cells[:20])}. Give the columns by position, as in "
        f"{example}, or by name"
    )


def fits(cells: Sequence[str], width: int) -> bool:
    return len(cells) >= width and not any(cell.strip() for cell in cells[width:])


def table_records(
    name: str, rows: Iterable[tuple[str, list[str]] | Record], header: Header, columns: Columns
) -> Iterator[Record]:
    """`rows` are those below the header, each with its location; or a record with a fault."""
    if not header.line:
        log.info("%s is read as %d columns without a header.", name, len(header.names))
    elif columns.numbers:
        log.info("%s: line %d is read as the header.", name, header.line)
    positions, width = columns.locate(header.names), len(header.names)
    names = [canonical(cell) for cell in header.cells]
    # GLUE gives a row up to five annotators' labels, and then the gold label.
    glue = names[-1:] == ["goldlabel"] and "label1" in names

    for row in rows:
        if isinstance(row, Record):
            yield row
            continue
        location, cells = row
        if not any(cell.strip() for cell in cells) or _repeats(cells, names):
            continue
        if glue and len(cells) > names.index("label1") + 1:
            cells = (cells[:-1] + [""] * width)[: width - 1] + cells[-1:]
        if fits(cells, width):
            yield to_record(
                location, {field: cells[at] for field, at in positions.items()}, columns
            )
        else:
            cause = "it may be cut off" if len(cells) < width else "a cell may need quotes"
            others = "the header has" if header.line else "the other rows have"
            yield Record(location, fault=f"{len(cells)} fields, {others} {width}; {cause}")


def _header(line: int, cells: list[str]) -> Header:
    filled = max((n for n, cell in enumerate(cells, start=1) if cell.strip()), default=0)
    return Header(line, cells[:filled], cells[:filled])


def _repeats(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Files that were joined end to end have their header more than once."""
    # The lengths settle it for nearly every row, and cost far less to compare.
    if not 0 < len(names) <= len(cells) or len(cells[0]) > len(names[0]) + 10:
        return False
    return all(canonical(cell) == name for cell, name in zip(cells, names, strict=False))


def _is_numbered(cells: Sequence[str]) -> bool:
    """Whether these are the names that pandas gives to columns: 0, 1 and so on."""
    names = [cell.strip() for cell in cells if cell.strip()]
    return len(names) > 1 and names in ([str(n + x) for n in range(len(names))] for x in (0, 1))


def _heads_numbers(rows: Top) -> bool:
    """Whether the first row has a word over a column of numbers."""
    return len(rows) > 2 and any(
        any(map(str.isalpha, first)) and all(cell.strip().isdecimal() for cell in rest)
        for first, *rest in zip(*rows, strict=False)
    )


def _guess(top: Top, columns: Columns, width: int) -> dict[str, int]:
    """Positions for an example: the longest columns for the texts, and the last for the rest."""
    lengths = [sum(len(cells[n]) for cells in top if n < len(cells)) for n in range(width)]
    longest = sorted(range(width), key=lambda n: -lengths[n])[: len(columns.texts)]
    rest = [n for n in reversed(range(width)) if n not in longest]
    return {f: n + 1 for f, n in zip(columns.needed, sorted(longest) + rest, strict=False)}
