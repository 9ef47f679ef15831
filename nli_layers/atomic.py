"""Files and folders that appear whole or not at all."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

STAGING_PREFIX = ".unfinished-"


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder to, and renames it to `target` on success.

    A file replaces an older one and takes its permissions. A folder never replaces a
    folder that holds anything.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
        for path in (draft, *draft.rglob("*")):
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)


def write_json(target: Path, value: Any) -> None:
    with staged(target) as draft:
        draft.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
