"""More rows than fit in memory."""

import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import TypeVar

ItemT = TypeVar("ItemT")

CHUNK_ITEMS = 8192


def spooled(items: Iterable[ItemT]) -> Iterator[list[ItemT]]:
    """`items` in chunks, once the last has been made, so that any error comes before the first.

    They wait in a private file with no name, which goes when the iterator does.
    """
    reading = _through_a_file(iter(items))
    next(reading)
    return reading


def _through_a_file(items: Iterator[ItemT]) -> Iterator[list[ItemT]]:
    with tempfile.TemporaryFile() as file:
        count = 0
        while chunk := list(itertools.islice(items, CHUNK_ITEMS)):
            pickle.dump(chunk, file)
            count += 1
        yield []
        file.seek(0)
        for _ in range(count):
            yield pickle.load(file)
