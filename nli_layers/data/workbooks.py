"""Records from a workbook of Excel's or LibreOffice's."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import python_calamine

from nli_layers.data import files
from nli_layers.data.columns import Columns, Record
from nli_layers.data.files import choose_part
from nli_layers.data.tables import TOP_LINES, find_header, header_complaint, table_records
from nli_layers.errors import InputError

# calamine holds every cell from A1 to the last row and column, at 32 bytes each.
MAX_EMPTY_CELLS = 5_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


def workbook_records(
    name: str, content: IO[bytes], columns: Columns, split: str
) -> Iterator[Record]:
    """Those of the sheet that is named for `split`, or else of the one that has the columns."""
    sheets = _sheets(name, content)

    def has_columns(title: str) -> bool:
        rows = sheets[title]
        return find_header(name, rows[:TOP_LINES], columns, len(rows[0])) is not None

    title = choose_part(name, "sheet", list(sheets), split, has_columns)
    rows, name = sheets[title], f"{name}, sheet {title}"
    if not (header := find_header(name, rows[:TOP_LINES], columns, len(rows[0]))):
        line, complaint = header_complaint(rows[:TOP_LINES], columns, len(rows[0]))
        raise InputError(f"{name}, row {line}: {complaint}.")
    # Unlike a text file's, these cells cannot have shifted: any beyond the header are notes.
    located = (
        (f"{name}, row {number}", cells[: len(header.names)])
        for number, cells in enumerate(rows[header.line :], start=header.line + 1)
    )
    return table_records(name, located, header, columns)


def _sheets(name: str, content: IO[bytes]) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is visible and holds anything."""
    members = []
    try:
        if files.starts_with(content, files.ZIP):
            archive = zipfile.ZipFile(content)
            members = archive.namelist()
            for member in members:
                if "worksheets/" in member and member.endswith(".xml"):
                    _check_extent(name, archive.read(member))
        content.seek(0)
        book = python_calamine.CalamineWorkbook.from_filelike(content)
        # calamine cannot tell the merged cells of LibreOffice's own format.
        merged = "mimetype" not in members
        sheets = {
            sheet.name: _rows(book.get_sheet_by_name(sheet.name, load_merged_cells=merged), merged)
            for sheet in book.sheets_metadata
            if sheet.visible == python_calamine.SheetVisibleEnum.Visible
            and sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
        }
    except (python_calamine.CalamineError, *files.UNPACKING_ERRORS) as error:
        raise InputError(f"{name}: cannot read it as a workbook ({error}).") from error
    if not any(sheets.values()):
        raise InputError(f"{name}: the workbook is empty.")
    return {title: rows for title, rows in sheets.items() if rows}


def _check_extent(name: str, sheet_xml: bytes) -> None:
    """Refuses a sheet that one stray cell, far from the others, has made huge."""
    filled, height, columns = 0, 0, {b"A"}
    for cell in _FILLED_CELL.finditer(sheet_xml):
        filled, height = filled + 1, max(height, int(cell[2]))
        columns.add(cell[1])
    last = max(columns, key=lambda letters: (len(letters), letters)).decode()
    width = sum((ord(letter) - ord("A") + 1) * 26**n for n, letter in enumerate(reversed(last)))
    if height * width - filled > max(MAX_EMPTY_CELLS, 10 * filled):
        raise InputError(
            f"{name}: a sheet with only {filled:,} filled cells reaches to row {height:,} and "
            f"column {last}. Delete the stray cells there, or save the rows as CSV."
        )


def _rows(sheet: python_calamine.CalamineSheet, merged: bool) -> list[list[str]]:
    """A cell that is merged over several rows belongs to each of them."""
    rows = [list(map(_shown, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _shown(cell: Any) -> str:
    """A workbook stores a whole number as a float."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
