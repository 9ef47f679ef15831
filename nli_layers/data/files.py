"""A user's file as bytes and as text, out of any gzip or zip around it."""

import gzip
import io
import math
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

import charset_normalizer

from nli_layers.errors import InputError

MAX_UNPACKED_BYTES = 2**30
ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
# Where an archive holds the same rows in several forms, the earliest of these is read.
DATA_SUFFIXES = (".jsonl", ".json", ".parquet", ".csv", ".tsv", ".txt")
SPLIT_WORDS = {"train": {"train"}, "dev": {"dev", "val", "valid", "validation"}, "test": {"test"}}


def read_bytes(path: Path, split: str = "test") -> tuple[str, bytes]:
    """The name to cite and the unpacked content. `split` chooses among a zip's files."""
    data = path.read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
                return str(path), _unpack(stream, path)
        if data.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                member = _only_member(archive, path, split)
                with archive.open(member) as packed:
                    return f"{path}/{member}", _unpack(packed, path)
    except (EOFError, RuntimeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot unpack it; it may be cut off ({error}).") from error
    return str(path), data


def has_split(path: Path, split: str) -> bool:
    """Whether `path` is a zip that, like SNLI's, holds a file for `split` beside others."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        members = _data_members(archive)
    return len(members) > 1 and len(_named_for(split, members)) == 1


def decode(name: str, data: bytes, encoding: str | None = None) -> str:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeDecodeError) as error:
            raise InputError(f"{name}: cannot read it as {encoding}: {error}.") from error
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Valid UTF-8 is UTF-8, even where an emoji makes another reading look tidier.
    match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
    if match is None:
        raise InputError(
            f"{name}: not text in UTF-8, UTF-16, GB18030 or cp1252. It may be cut off in the "
            "middle of a character; if it has another encoding, name that with --encoding."
        )
    return str(match)


def _unpack(stream: IO[bytes] | gzip.GzipFile, path: Path) -> bytes:
    data = stream.read(MAX_UNPACKED_BYTES + 1)
    if len(data) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Split it.")
    return data


def _data_members(archive: zipfile.ZipFile) -> list[PurePosixPath]:
    """One member for each set of rows, without folders, read-mes and a Mac's hidden files."""
    members = [
        member
        for member in map(PurePosixPath, archive.namelist())
        if member.suffix.lower() in DATA_SUFFIXES
        and not member.name.lower().startswith((".", "readme", "licen"))
    ]
    members.sort(key=lambda member: -DATA_SUFFIXES.index(member.suffix.lower()))
    return sorted({member.with_suffix(""): member for member in members}.values())


def _named_for(split: str, members: list[PurePosixPath]) -> list[PurePosixPath]:
    return [m for m in members if SPLIT_WORDS[split] & set(re.split("[^a-z]", m.stem.lower()))]


def _only_member(archive: zipfile.ZipFile, path: Path, split: str) -> str:
    if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
        raise InputError(f"{path}: this is a workbook or a document. Save the sheet as CSV.")
    members = _data_members(archive)
    chosen = members if len(members) == 1 else _named_for(split, members)
    if len(chosen) != 1:
        raise InputError(
            f"{path}: cannot tell which file holds the {split} rows. Unpack it and name one. "
            f"Data files in it: {', '.join(map(str, members)) or 'none'}."
        )
    return str(chosen[0])
