"""Predictions, written as JSON Lines or CSV."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nli_layers.atomic import staged
from nli_layers.data.rows import Spool

Result = dict[str, Any]


def json_line(result: Result) -> str:
    """Readable Chinese, but no raw control character for a terminal or a line splitter."""
    line = json.dumps(result, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)


def write_json_lines(path: Path, results: Iterable[Result]) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json_line(result) + "\n" for result in results)


def write_csv(path: Path, results: Iterable[Result]) -> None:
    """The columns are the keys of all results, so those are made before a line is written."""
    header: dict[str, None] = {}

    def noted(result: Result) -> Result:
        header.update(dict.fromkeys(result))
        return result

    results = Spool(map(noted, results))
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows([_inert(result.get(key)) for key in header] for result in results)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
