"""A user's file as bytes and as text, out of any gzip or zip around it."""

import contextlib
import gzip
import io
import itertools
import logging
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import chardet

from nli_layers.errors import InputError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_UNPACKED_BYTES = 2**30
BLOCK_BYTES = 2**23
ZIP = b"PK\x03\x04"
# Unicode, and the code pages in which Windows saves Western, Russian and East Asian text.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
]
SAMPLE_LINES = 1000
# Where an archive holds the same rows in several forms, the earliest of these is read.
DATA_SUFFIXES = (".jsonl", ".json", ".parquet", ".csv", ".tsv", ".txt", ".xlsx")
SPLIT_WORDS = {"train": {"train"}, "dev": {"dev", "val", "valid", "validation"}, "test": {"test"}}


@contextlib.contextmanager
def opened(path: Path, split: str = "test") -> Iterator[tuple[str, IO[bytes]]]:
    """The name to cite, and the unpacked content, which can be rewound.

    `split` chooses among a zip's files.
    """
    with contextlib.ExitStack() as stack:
        content: IO[bytes]
        if path == STANDARD_INPUT:
            name, content = "standard input", sys.stdin.buffer
        else:
            name, content = str(path), stack.enter_context(path.open("rb"))
        if path == STANDARD_INPUT or not content.seekable():
            shutil.copyfileobj(content, content := stack.enter_context(tempfile.TemporaryFile()))
        try:
            packed: IO[bytes] | gzip.GzipFile | None = None
            if starts_with(content, b"\x1f\x8b"):
                packed = gzip.GzipFile(fileobj=content)
            elif starts_with(content, ZIP) and not is_workbook(name, content):
                archive = zipfile.ZipFile(content)
                member = _only_member(archive, name, split)
                name, packed = f"{name}/{member}", archive.open(member)
            if packed:
                content = _unpack(packed, stack.enter_context(tempfile.TemporaryFile()), name)
        except (EOFError, RuntimeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{name}: cannot unpack it; it may be cut off ({error}).") from error
        content.seek(0)
        yield name, content


def starts_with(content: IO[bytes], signature: bytes) -> bool:
    content.seek(0)
    start = content.read(len(signature))
    content.seek(0)
    return start == signature


def is_workbook(name: str, content: IO[bytes]) -> bool:
    """Whether it is a file of Excel's, old or new, or of LibreOffice's."""
    if not starts_with(content, ZIP) or not zipfile.is_zipfile(content):
        return starts_with(content, b"\xd0\xcf\x11\xe0")
    archive = zipfile.ZipFile(content)
    if {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist()):
        return False
    _check_size(name, sum(member.file_size for member in archive.infolist()))
    return True


def is_named_for(split: str, name: str) -> bool:
    return not SPLIT_WORDS[split].isdisjoint(re.split("[^a-z]", name.lower()))


def has_split(path: Path, split: str) -> bool:
    """Whether `path` is a zip that holds a file for `split` beside others."""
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
                "If it has another encoding, name that with `encoding`."
            ) from error


def _encoding_of(name: str, content: IO[bytes]) -> str:
    content.seek(0)
    # Plain ASCII lines tell nothing, and may fill the first gigabyte.
    telling = (line for line in content if not line.isascii() or b"\0" in line)
    sample = b"".join(itertools.islice(telling, SAMPLE_LINES))
    encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf-8"):
        log.info("%s is not UTF-8, and is read as %s. `encoding` names another.", name, encoding)
    return encoding


def _unpack(packed: IO[bytes] | gzip.GzipFile, copy: IO[bytes], name: str) -> IO[bytes]:
    with packed:
        while copy.write(packed.read(BLOCK_BYTES)):
            _check_size(name, copy.tell())
    return copy


def _check_size(name: str, unpacked_bytes: int) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name}: unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. "
            "Give its rows as a plain file."
        )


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
    return [m for m in members if is_named_for(split, m.stem)]


def _only_member(archive: zipfile.ZipFile, name: str, split: str) -> str:
    members = _data_members(archive)
    chosen = members if len(members) == 1 else _named_for(split, members)
    if len(chosen) != 1:
        raise InputError(
            f"{name}: cannot tell which file holds the {split} rows. Unpack it and name one. "
            f"Data files in it: {', '.join(map(str, members)) or 'none'}."
        )
    return str(chosen[0])
