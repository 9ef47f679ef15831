"""The error for mistakes that the user can mend, and text that is safe to show in a terminal."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path


class InputError(ValueError):
    """A file, folder or setting is at fault. The apps print the message without a traceback."""


@contextlib.contextmanager
def reading_stored(path: Path | str) -> Iterator[None]:
    """Whatever goes wrong in this block is blamed, in one line, on a file that we once wrote."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        cause = f"{cause} is missing" if isinstance(error, KeyError) else cause
        raise InputError(f"{path} is damaged or unreadable: {cause.rstrip('.')}.") from error


def printable(text: str) -> str:
    """`text` with control characters, other than the line break, spelled out."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)
