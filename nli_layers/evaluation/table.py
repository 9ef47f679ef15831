"""A table of text, for the terminal and for the report."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import rich.box
import rich.console
import rich.table
from rich.text import Text

from nli_layers.errors import printable


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    # Whether the columns after the first are numbers, to be set flush right.
    numeric: bool = True


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def print_table(table: Table) -> None:
    """To standard output. No cell is read as markup or as an escape code."""
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for number, heading in enumerate(table.header):
        side: Literal["left", "right"] = "right" if number and table.numeric else "left"
        drawn.add_column(Text(printable(heading)), justify=side, overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    print(printable(table.title))
    rich.console.Console().print(drawn)
    if table.caption:
        print(printable(table.caption))
