"""Which of a zip's files, a workbook's sheets or a JSON object's lists holds a split's rows."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath

from nli_layers.errors import InputError

log = logging.getLogger(__name__)

_WORDS = {
    "train": "train|training|训练|訓練",
    "dev": "dev|development|val|valid|validation|验证|驗證",
    "test": "test|testing|测试|測試",
}
# Rows to predict, which are not scored. Among several parts, they are the test rows.
INPUT = "input"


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
