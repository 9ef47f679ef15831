"""Which rows are also training rows, since those inflate a score."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nli_layers.data.rows import Row
from nli_layers.errors import reading_stored

TRAINING_ROWS = "training_rows.npy"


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


def training_rows_of(model: Path | None) -> np.ndarray:
    """The sorted hashes of the rows that a model was trained on. Only its run folder has them."""
    model = model and model.resolve()
    if not model or model.name != "model" or not (path := model.with_name(TRAINING_ROWS)).exists():
        return np.empty(0, "uint64")
    with reading_stored(path):
        return np.load(path)
