"""Parts of the training rows that share no first text, so that nothing leaks between them."""

import collections
import hashlib
import random
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from nli_layers.data.rows import Row
from nli_layers.errors import InputError

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 5000

Group = tuple[str, str]
Key = TypeVar("Key")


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


def hold_out_shuffled(rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """The split that a run of format 1 was started with, and must be resumed with."""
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
        raise InputError("Too few different training rows to hold some out. Give --dev_data.")
    totals = np.cumsum([sizes[group] for group in order[:-1]])
    return set(order[:-1][: int(np.searchsorted(totals, wanted)) + 1])


def _parted(rows: Sequence[Row], is_held: Sequence[bool]) -> tuple[list[Row], list[Row]]:
    train = [row for row, held in zip(rows, is_held, strict=True) if not held]
    return train, [row for row, held in zip(rows, is_held, strict=True) if held]
