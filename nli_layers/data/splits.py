"""Training, dev and test rows. Parts that we make share no first text, so that nothing leaks."""

import collections
import dataclasses
import hashlib
import logging
import random
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from nli_layers.data.files import has_split
from nli_layers.data.records import Source, path_of
from nli_layers.data.rows import Row
from nli_layers.errors import InputError

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 5000

Group = tuple[str, str]
Key = TypeVar("Key")


class Splits(NamedTuple):
    train: list[Row]
    dev: list[Row]
    test: list[Row]
    labels: list[str]


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """The apps' settings of these names explain."""

    train_data: Sequence[Source]
    train_weights: Sequence[str]
    dev_data: Source | None
    test_data: Source | None
    seed: int


def complete_splits(
    training: Sequence[list[Row]],
    labels: list[str],
    read: Callable[[Source, str], Iterable[Row]],
    data: DataSettings,
    run_format: int,
) -> Splits:
    """Weighs each source's `training` rows, and reads or holds out the others.

    Test rows too are read before training, so that a bad one cannot spoil a finished run.
    """
    weights = map(float, data.train_weights or ["1"] * len(training))
    train = [
        row if weight == 1 else row._replace(weight=weight)
        for rows, weight in zip(training, weights, strict=True)
        for row in rows
    ]

    def rows_of(named: Source | None, split: str) -> list[Row]:
        archives = (
            path for path in map(path_of, data.train_data) if path and has_split(path, split)
        )
        return [
            row
            for source in (archives if named is None else [named])
            for row in read(source, split)
        ]

    dev, test = rows_of(data.dev_data, "dev"), rows_of(data.test_data, "test")
    if not dev:
        if len({row.unlabelled for row in train}) > 1:
            raise InputError(
                "Some rows have only a teacher's label, and may be made from the others, so "
                "held-out rows could leak. Give `dev_data`."
            )
        train, dev = hold_out_for(run_format, train, data.seed)
        log.info("No `dev_data`, so %d training rows are held out.", len(dev))
    return Splits(train, dev, test, labels)


def content_hash(texts: Iterable[str]) -> int:
    """Sixty-four bits. Case, spacing and the style of quotes do not change them."""
    text = "\0".join(texts)
    if not text.isascii():
        text = re.sub("[‘’]", "'", re.sub("[“”]", '"', unicodedata.normalize("NFKC", text)))
    plain = "".join(text.casefold().split())
    return int.from_bytes(hashlib.blake2b(plain.encode(), digest_size=8).digest())


def row_hashes(rows: Iterable[Row]) -> np.ndarray:
    return np.fromiter((content_hash(row.texts) for row in rows), "uint64")


def count_among(rows: Iterable[Row], sorted_hashes: np.ndarray) -> int:
    if not sorted_hashes.size:
        return 0
    hashes = row_hashes(rows)
    nearest = sorted_hashes.take(np.searchsorted(sorted_hashes, hashes), mode="clip")
    return int(np.sum(nearest == hashes))


def hold_out(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The rows to train on, and the dev rows: those with the lowest hashes.

    So a row stays on its side when others are added, deleted or moved.
    """
    groups = zip(_groups(rows), rows, strict=True)
    hashes = [content_hash(group if group[0] else row.texts) for group, row in groups]
    sizes = collections.Counter(hashes)
    order = sorted(sizes)
    held = _first_groups(order, sizes, MAX_HELD_OUT_ROWS)
    held = {group for group in held if group < HELD_OUT_SHARE * 2**64} or {order[0]}
    return _parted(rows, [group in held for group in hashes])


def hold_out_for(run_format: int, rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """A run of format 1 held rows out by shuffling, and must be resumed with the same ones."""
    if run_format > 1:
        return hold_out(rows)
    groups = _groups(rows)
    wanted = max(min(int(len(rows) * HELD_OUT_SHARE), MAX_HELD_OUT_ROWS), 1)
    held = _first_groups(_shuffled(groups, seed)[::-1], collections.Counter(groups), wanted)
    return _parted(rows, [group in held for group in groups])


def fold_numbers(rows: Sequence[Row], folds: int, seed: int) -> list[int]:
    """Each row's fold, for cross-validation."""
    groups = _groups(rows)
    order = _shuffled(groups, seed)
    if len(order) < 2 * folds:
        raise InputError(f"Too few different rows for {folds} folds.")
    fold_of = {group: number % folds for number, group in enumerate(order)}
    return [fold_of[group] for group in groups]


def _groups(rows: Sequence[Row]) -> list[Group]:
    # A first text that most rows share, such as an empty question, tells no rows apart.
    commonest = max(collections.Counter(row.texts[0] for row in rows).values())
    return [(row.texts[0], "") if commonest <= len(rows) / 2 else row.texts for row in rows]


def _shuffled(groups: Sequence[Group], seed: int) -> list[Group]:
    order = list(dict.fromkeys(groups))
    random.Random(seed).shuffle(order)
    return order


def _first_groups(order: Sequence[Key], sizes: Mapping[Key, int], wanted: int) -> set[Key]:
    """As many groups as hold `wanted` rows, but never the last."""
    if len(order) < 2:
        raise InputError("Too few different training rows to hold some out. Give `dev_data`.")
    totals = np.cumsum([sizes[group] for group in order[:-1]])
    return set(order[:-1][: int(np.searchsorted(totals, wanted)) + 1])


def _parted(rows: Sequence[Row], is_held: Sequence[bool]) -> tuple[list[Row], list[Row]]:
    train = [row for row, held in zip(rows, is_held, strict=True) if not held]
    return train, [row for row, held in zip(rows, is_held, strict=True) if held]
