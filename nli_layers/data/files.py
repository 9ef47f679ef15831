"""A user's file as bytes and as text, out of any gzip or zip; and which part holds a split."""

import contextlib
import gzip
import io
import itertools
import logging
import posixpath
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

import chardet

from nli_layers.errors import InputError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_UNPACKED_BYTES = 2**30
BLOCK_BYTES = 2**23
ZIP = b"PK\x03\x04"
UNPACKING_ERRORS = (EOFError, RuntimeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error)
# Unicode, and the code pages in which Windows saves Western, Russian and East Asian text.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
]
SAMPLE_LINES = 1000
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
# Where an archive holds the same rows in several forms, the earliest of these is read.
DATA_SUFFIXES = (".jsonl", ".json", ".parquet", ".csv", ".tsv", ".txt", ".xlsx")

_WORDS = {
    "train": "train|training|训练|訓練",
    "dev": "dev|development|val|valid|validation|验证|驗證",
    "test": "test|testing|测试|測試",
}
# Rows to predict, which are not scored. Among several parts, they are the test rows.
INPUT = "input"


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
                members = _data_members(archive)
                member = members[choose_part(name, "file", list(members), split)]
                name, packed = f"{name}/{member}", archive.open(member)
            if packed:
                content = _unpack(packed, stack.enter_context(tempfile.TemporaryFile()), name)
        except UNPACKING_ERRORS as error:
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


def has_split(path: Path, split: str) -> bool:
    """Whether `path` is a zip that holds a file for `split` beside others."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        members = _data_members(archive)
    return len(members) > 1 and len(named_for(split, list(members))) == 1


class Text:
    """A file's text, which can be read from its start any number of times."""

    def __init__(self, name: str, content: IO[bytes], encoding: str | None) -> None:
        self.name = name
        encoding = encoding or _encoding_of(name, content)
        try:
            # Unlike `str.splitlines`, this leaves U+2028 and its kin inside the line.
            self._stream = io.TextIOWrapper(content, encoding, "surrogateescape", newline="")
        except LookupError as error:
            raise InputError(f"{name}: cannot read it as {encoding}: {error}.") from error

    def lines(self) -> Iterator[str]:
        self._stream.seek(0)
        number = 0
        try:
            for number, line in enumerate(iter(self._stream.readline, ""), start=1):
                if not line.isascii() and (bad := _ESCAPED_BYTE.search(line)):
                    byte = ord(bad[0]) - 0xDC00
                    raise self._unreadable(f"line {number}", f"byte {byte:#x} is not valid")
                yield line.removeprefix("\ufeff") if number == 1 else line
        except UnicodeError as error:
            raise self._unreadable(f"after line {number}", str(error)) from error

    def _unreadable(self, line: str, cause: str) -> InputError:
        return InputError(
            f"{self.name}, {line}: cannot read it as {self._stream.encoding}: {cause}. Mend that "
            "line or, if the file has another encoding, name that with `encoding`."
        )


def _encoding_of(name: str, content: IO[bytes]) -> str:
    content.seek(0)
    # Plain ASCII lines tell nothing, and may fill the first gigabyte.
    telling = (line for line in content if not line.isascii() or b"\0" in line)
    sample = b"".join(itertools.islice(telling, SAMPLE_LINES))
    encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf") and _is_mostly_utf8(sample):
        return "utf-8"
    if not encoding.lower().startswith("utf-8"):
        log.info("%s is not UTF-8, and is read as %s. `encoding` names another.", name, encoding)
    return encoding


def _is_mostly_utf8(sample: bytes) -> bool:
    """For one bad byte chardet rules UTF-8 out, and a code page would garble the good rows."""
    text = sample.decode(errors="replace")
    return 2 * text.count("\ufffd") <= sum(not character.isascii() for character in text)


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


def _data_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """One member for each set of rows, by its path below their common folder, without a suffix.

    Folders, read-mes and a Mac's hidden files are left out.
    """
    names = {PurePosixPath("/", name): name for name in sorted(archive.namelist())}
    members = [
        member
        for member in names
        if member.suffix.lower() in DATA_SUFFIXES
        and not member.name.lower().startswith((".", "readme", "licen"))
    ]
    members.sort(key=lambda member: -DATA_SUFFIXES.index(member.suffix.lower()))
    folder = posixpath.commonpath([str(member.parent) for member in members] or ["/"])
    return {str(member.relative_to(folder).with_suffix("")): names[member] for member in members}


def splits_named_in(name: str) -> set[str]:
    """As in `pairs_1.0_dev`, `AutoMaster_TrainSet` and `测试集`."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return {
        split
        for split, words in _WORDS.items()
        if re.search(f"(?<![a-z])(?:{words})(?:set|data)?(?![a-z])", name)
    }


def named_for(split: str, parts: Sequence[str]) -> list[str]:
    wanted = "test" if split == INPUT else split
    named = [part for part in parts if wanted in splits_named_in(part)]
    return [part for part in named if wanted == "train" or "train" not in splits_named_in(part)]


def choose_part(
    file: str,
    kind: str,
    parts: Sequence[str],
    split: str,
    has_columns: Callable[[str], bool] = lambda _: True,
) -> str:
    """The part that is named for `split`, or else the one whose name says no split.

    Columns only decide among parts whose names do not. A part that is named for another split
    is taken only if it is alone, and training rows are then scored only if `file` says so too.
    """
    found = named_for(split, parts) or [part for part in parts if not splits_named_in(part)]
    found = [part for part in found if has_columns(part)] or found
    if not found and len(parts) == 1:
        is_scored = split in ("dev", "test") and splits_named_in(PurePath(file).name) != {"train"}
        if is_scored and "train" in splits_named_in(parts[0]):
            raise InputError(
                f"{file}: its only {kind}, {parts[0]}, is named for training, so it is not "
                f"scored. If it holds the {split} rows, rename it."
            )
        return parts[0]
    if len(found) != 1:
        raise InputError(
            f"{file}: cannot tell which {kind} holds the {split} rows: "
            f"{', '.join(found or parts) or 'there is none'}. Save them in a file of their own."
        )
    if len(parts) > 1:
        log.info("%s: the %s rows are read from its %s %s.", file, split, kind, found[0])
    return found[0]
