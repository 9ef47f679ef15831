"""A user's file as bytes and as text, out of any gzip or zip around it."""

import contextlib
import gzip
import io
import math
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import charset_normalizer

from nli_layers.errors import InputError

MAX_UNPACKED_BYTES = 2**30
BLOCK_BYTES = 2**23
ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
# Where an archive holds the same rows in several forms, the earliest of these is read.
DATA_SUFFIXES = (".jsonl", ".json", ".parquet", ".csv", ".tsv", ".txt")
SPLIT_WORDS = {"train": {"train"}, "dev": {"dev", "val", "valid", "validation"}, "test": {"test"}}


@contextlib.contextmanager
def opened(path: Path, split: str = "test") -> Iterator[tuple[str, IO[bytes]]]:
    """The name to cite, and the unpacked content, which can be rewound.

    `split` chooses among a zip's files.
    """
    with path.open("rb") as file, tempfile.TemporaryFile() as copy:
        start = file.peek(4)
        name = str(path)
        content: IO[bytes] = file
        try:
            if start.startswith(b"\x1f\x8b"):
                content = _unpack(gzip.GzipFile(fileobj=file), copy, path)
            elif start.startswith(b"PK\x03\x04"):
                archive = zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read()))
                member = _only_member(archive, path, split)
                name, content = f"{path}/{member}", _unpack(archive.open(member), copy, path)
            elif not file.seekable():
                shutil.copyfileobj(file, content := copy)
        except (EOFError, RuntimeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: cannot unpack it; it may be cut off ({error}).") from error
        content.seek(0)
        yield name, content


def has_split(path: Path, split: str) -> bool:
    """Whether `path` is a zip that, like SNLI's, holds a file for `split` beside others."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        members = _data_members(archive)
    return len(members) > 1 and len(_named_for(split, members)) == 1


class Text:
    """A file's text, which can be read from its start any number of times."""

    def __init__(self, name: str, content: IO[bytes], encoding: str | None) -> None:
        self.name = name
        encoding = encoding or _encoding_of(name, content)
        try:
            # Unlike `str.splitlines`, this leaves U+2028 and its kin inside the line.
            self._stream = io.TextIOWrapper(content, encoding, newline="")
        except LookupError as error:
            raise InputError(f"{name}: cannot read it as {encoding}: {error}.") from error

    def lines(self) -> Iterator[str]:
        self._stream.seek(0)
        try:
            lines = iter(self._stream.readline, "")
            yield next(lines, "").removeprefix("\ufeff")
            yield from lines
        except UnicodeError as error:
            raise InputError(
                f"{self.name}: cannot read it as {self._stream.encoding}: {error}. "
                "If it has another encoding, name that with --encoding."
            ) from error


def _encoding_of(name: str, content: IO[bytes]) -> str:
    """Judged by the first block that is more than ASCII, taken up to the end of a line."""
    content.seek(0)
    blocks = iter(lambda: content.read(BLOCK_BYTES), b"")
    sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    sample += b"" if b"\0" in sample else content.readline()
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(
            f"{name}: not text in UTF-8, UTF-16, GB18030 or cp1252. It may be cut off in the "
            "middle of a character; if it has another encoding, name that with --encoding."
        )
    # Valid UTF-8 is UTF-8, even where an emoji makes another reading look tidier.
    return (
        "utf_8" if any("utf_8" in m.could_be_from_charset for m in matches) else matches[0].encoding
    )


def _unpack(packed: IO[bytes] | gzip.GzipFile, copy: IO[bytes], path: Path) -> IO[bytes]:
    with packed:
        while copy.write(packed.read(BLOCK_BYTES)):
            if copy.tell() > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path}: unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Unpack it."
                )
    return copy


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
