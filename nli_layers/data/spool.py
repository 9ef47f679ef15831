"""More rows than fit in memory."""

import itertools
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")

CHUNK_ITEMS = 8192


class Spool(Generic[ItemT]):
    """Takes all of `items` at once, so that any error comes before the first is used.

    They wait in a private file with no name, and can be read any number of times.
    """

    def __init__(self, items: Iterable[ItemT]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)
        self._starts, self._count = [], 0
        for chunk in in_chunks(items):
            self._starts.append(self._file.tell())
            pickle.dump(chunk, self._file)
            self._count += len(chunk)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[ItemT]:
        for start in self._starts:
            self._file.seek(start)
            yield from pickle.load(self._file)


def in_chunks(items: Iterable[ItemT]) -> Iterator[list[ItemT]]:
    unread = iter(items)
    while chunk := list(itertools.islice(unread, CHUNK_ITEMS)):
        yield chunk
