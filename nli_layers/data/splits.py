"""Parts of the training rows that share no first text, so that nothing leaks between them."""

import collections
import random
from collections.abc import Sequence

from nli_layers.data.rows import Row
from nli_layers.errors import InputError

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 5000

Group = tuple[str, str]


def hold_out(rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """The rows to train on, and the dev rows."""
    wanted = max(min(int(len(rows) * HELD_OUT_SHARE), MAX_HELD_OUT_ROWS), 1)
    groups, order = _grouped(rows, seed)
    if len(order) < 2:
        raise InputError("Too few different training rows to hold some out. Give --dev_data.")
    sizes, held = collections.Counter(groups), set()
    while wanted > 0 and len(order) > 1:
        held.add(chosen := order.pop())
        wanted -= sizes[chosen]
    train = [row for row, group in zip(rows, groups, strict=True) if group not in held]
    return train, [row for row, group in zip(rows, groups, strict=True) if group in held]


def fold_numbers(rows: Sequence[Row], folds: int, seed: int) -> list[int]:
    """Each row's fold, for cross-validation."""
    groups, order = _grouped(rows, seed)
    if len(order) < 2 * folds:
        raise InputError(f"Too few different rows for {folds} folds.")
    fold_of = {group: number % folds for number, group in enumerate(order)}
    return [fold_of[group] for group in groups]


def _grouped(rows: Sequence[Row], seed: int) -> tuple[list[Group], list[Group]]:
    """Each row's group, and the different groups in random order."""
    # A first text that most rows share, such as an empty question, tells no rows apart.
    commonest = max(collections.Counter(row.texts[0] for row in rows).values())
    groups = [(row.texts[0], "") if commonest <= len(rows) / 2 else row.texts for row in rows]
    order = list(dict.fromkeys(groups))
    random.Random(seed).shuffle(order)
    return groups, order
