"""The one reader of users' rows. It tells the formats of files apart by their content."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from nli_layers.data import files
from nli_layers.data.columns import Columns, Record, to_record
from nli_layers.data.delimited import delimited_records
from nli_layers.data.objects import is_json, json_records, memory_records
from nli_layers.data.workbooks import workbook_records
from nli_layers.errors import InputError

# A file's path, or rows in memory.
Source = str | os.PathLike[str] | Iterable[Any]


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, (str, os.PathLike)) else None


def name_of(source: Source, split: str) -> str:
    return str(path_of(source) or f"the {split} data")


def read_records(
    source: Source, columns: Columns, split: str = "test", encoding: str | None = None
) -> Iterator[Record]:
    """Every row that is not blank, in order. `split` chooses among files, sheets or lists."""
    if isinstance(source, (str, os.PathLike)):
        return _file_records(Path(source), columns, split, encoding)
    return memory_records(name_of(source, split), source, columns)


def _file_records(
    path: Path, columns: Columns, split: str, encoding: str | None
) -> Iterator[Record]:
    with files.opened(path, split) as (name, content):
        if files.starts_with(content, b"PAR1"):
            yield from _parquet_records(name, content, columns)
        elif files.is_workbook(name, content):
            yield from workbook_records(name, content, columns, split)
        elif files.starts_with(content, b"version https://git-lfs"):
            raise InputError(f"{name}: this is a Git LFS pointer. `git lfs pull` fetches the data.")
        else:
            text = files.Text(name, content, encoding)
            top = list(itertools.islice(filter(None, map(str.strip, text.lines())), 2))
            if not top:
                raise InputError(f"{name}: the file is empty.")
            if is_json(top):
                yield from json_records(text, top, columns, split)
            else:
                yield from delimited_records(text, columns)


def _parquet_records(name: str, content: IO[bytes], columns: Columns) -> Iterator[Record]:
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
        names = {
            c: dict(enumerate(kind["names"])) for c, kind in features.items() if "names" in kind
        }
        batches = file.iter_batches(4096, columns=list(set(wanted.values())))
        for number, row in enumerate((row for each in batches for row in each.to_pylist()), 1):
            cells = {c: names[c].get(x, x) if c in names else x for c, x in row.items()}
            fields = {field: cells[column] for field, column in wanted.items()}
            yield to_record(f"{name}, row {number}", fields, columns)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name}: not a whole Parquet file ({error}).") from error
