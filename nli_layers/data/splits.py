"""Training, dev and test rows. Parts that we make share no first text, so that nothing leaks."""

import collections
import hashlib
import json
import random
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nli_layers.data.files import has_split
from nli_layers.data.overlap import content_hash
from nli_layers.data.records import Source, path_of
from nli_layers.data.rows import Row
from nli_layers.errors import InputError

if TYPE_CHECKING:
    from nli_apps.settings.shared import Files


HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 5000

Group = tuple[str, str]


class Splits(NamedTuple):
    train: list[Row]
    dev: list[Row]
    test: list[Row]
    labels: list[str]

    def digests(self) -> dict[str, str]:
        """What tells these training and dev rows from any others."""
        return {"train rows": _digest(self.train), "dev rows": _digest(self.dev)}


def gather_splits(
    training: Sequence[list[Row]],
    labels: list[str],
    read: Callable[[Source, str], Iterable[Row]],
    files: "Files",
) -> Splits:
    """Weighs each source's `training` rows, and reads any dev and test rows.

    Test rows too are read before training, so that a bad one cannot spoil a finished run.
    """
    weights = map(float, files.train_weights or ["1"] * len(training))
    train = [
        row if weight == 1 else row._replace(weight=weight)
        for rows, weight in zip(training, weights, strict=True)
        for row in rows
    ]

    def rows_of(named: Source | None, split: str) -> list[Row]:
        archives = [x for x in map(path_of, files.train_data) if x and has_split(x, split)]
        sources = archives if named is None else [named]
        return [row for source in sources for row in read(source, split)]

    return Splits(train, rows_of(files.dev_data, "dev"), rows_of(files.test_data, "test"), labels)


def row_key(row: Row) -> str:
    """Tells a row from any with other texts."""
    return hashlib.blake2b(json.dumps(row.texts).encode(), digest_size=8).hexdigest()


def parted(rows: Sequence[Row], is_held: Sequence[bool]) -> tuple[list[Row], list[Row]]:
    train = [row for row, held in zip(rows, is_held, strict=True) if not held]
    return train, [row for row, held in zip(rows, is_held, strict=True) if held]


def hold_out(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The rows to train on, and the dev rows: those with the lowest hashes.

    So a row stays on its side when others are added, deleted or moved.
    """
    if len({row.unlabelled for row in rows}) > 1:
        raise InputError(
            "Some rows have only a teacher's label, and may be made from the others, so "
            "held-out rows could leak. Give `dev_data`."
        )
    groups = zip(row_groups(rows), rows, strict=True)
    hashes = [content_hash(group if group[0] else row.texts) for group, row in groups]
    sizes = collections.Counter(hashes)
    order = sorted(sizes)[:-1]  # One group is always left to train on.
    if not order:
        raise InputError("Too few different training rows to hold some out. Give `dev_data`.")
    enough = int(np.searchsorted(np.cumsum([sizes[x] for x in order]), MAX_HELD_OUT_ROWS)) + 1
    held = {group for group in order[:enough] if group < HELD_OUT_SHARE * 2**64} or {order[0]}
    return parted(rows, [group in held for group in hashes])


def fold_numbers(rows: Sequence[Row], folds: int, seed: int) -> list[int]:
    """Each row's fold, for cross-validation."""
    groups = row_groups(rows)
    order = shuffled_groups(groups, seed)
    if len(order) < 2 * folds:
        raise InputError(f"Too few different rows for {folds} folds.")
    fold_of = {group: number % folds for number, group in enumerate(order)}
    return [fold_of[group] for group in groups]


def row_groups(rows: Sequence[Row]) -> list[Group]:
    # A first text that most rows share, such as an empty question, tells no rows apart.
    commonest = max(collections.Counter(row.texts[0] for row in rows).values())
    return [(row.texts[0], "") if commonest <= len(rows) / 2 else row.texts for row in rows]


def shuffled_groups(groups: Sequence[Group], seed: int) -> list[Group]:
    order = list(dict.fromkeys(groups))
    random.Random(seed).shuffle(order)
    return order


def _digest(rows: Sequence[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps([*row.texts, row.target, *row.teacher]).encode())
    return f"{len(rows)} rows, digest {digest.hexdigest()[:16]}"
