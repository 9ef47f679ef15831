"""Records from a workbook of Excel's or LibreOffice's."""

from collections.abc import Iterator
from typing import IO, Any

import python_calamine

from nli_layers.data import files
from nli_layers.data.cells import Record
from nli_layers.data.columns import Columns
from nli_layers.data.tables import TOP_LINES, find_header, header_complaint, table_records
from nli_layers.errors import InputError


def workbook_records(
    name: str, content: IO[bytes], columns: Columns, split: str
) -> Iterator[Record]:
    """Those of the one sheet that has the columns or, of several, is named for `split`."""
    sheets = _sheets(name, content)
    headers = {
        title: header
        for title, rows in sheets.items()
        if (header := find_header(rows[:TOP_LINES], columns, len(rows[0])))
    }
    if not headers:
        title, rows = max(sheets.items(), key=lambda sheet: len(sheet[1]))
        line, complaint = header_complaint(rows[:TOP_LINES], columns, len(rows[0]))
        raise InputError(f"{name}, sheet {title}, row {line}: {complaint}.")
    chosen = [title for title in headers if files.is_named_for(split, title)] or list(headers)
    if len(chosen) > 1:
        raise InputError(
            f"{name}: cannot tell which sheet holds the {split} rows: {', '.join(chosen)}. "
            f'Put "{split}" in the name of one, or save it on its own.'
        )
    [title] = chosen
    header, name = headers[title], f"{name}, sheet {title}"
    # Unlike a text file's, these cells cannot have shifted: any beyond the header are notes.
    located = (
        (f"{name}, row {number}", cells[: len(header.names)])
        for number, cells in enumerate(sheets[title][header.line :], start=header.line + 1)
    )
    return table_records(name, located, header, columns)


def _sheets(name: str, content: IO[bytes]) -> dict[str, list[list[str]]]:
    """The rows of each sheet that is visible and holds anything."""
    content.seek(0)
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(content)
        sheets = {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.visible == python_calamine.SheetVisibleEnum.Visible
            and sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
        }
    except python_calamine.CalamineError as error:
        raise InputError(f"{name}: cannot read it as a workbook ({error}).") from error
    if not any(sheets.values()):
        raise InputError(f"{name}: the workbook is empty.")
    return {
        title: [list(map(_shown, row)) for row in rows] for title, rows in sheets.items() if rows
    }


def _shown(cell: Any) -> str:
    """A workbook stores a whole number as a float."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
