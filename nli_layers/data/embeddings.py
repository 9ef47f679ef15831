"""Word vectors in GloVe's and fastText's text format."""

import gzip
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from nli_layers.errors import InputError


def read_word_vectors(path: Path, words: Collection[str]) -> dict[str, np.ndarray]:
    """The vectors of lower-case `words` in a GloVe or fastText text file.

    A word that the file has only with capitals takes the first such vector.
    """
    vectors: dict[str, np.ndarray] = {}
    width = 0
    # The real files run to several gigabytes, so they are streamed.
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for number, line in enumerate(lines, start=1):
            line = line.rstrip()
            if not line or (number == 1 and re.fullmatch(r"\d+ \d+", line)):
                continue
            width = width or line.count(" ")
            # From the right, since some of GloVe's tokens hold spaces.
            token, *numbers = line.rsplit(" ", width)
            try:
                if not width or len(numbers) != width:
                    raise ValueError(f"found {len(numbers)}")
                if token in words or (token.lower() in words and token.lower() not in vectors):
                    vectors[token.lower()] = np.array(numbers, "float32")
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: expected a word and {width or 'its'} numbers, "
                    f"as in GloVe's and fastText's text files ({error})."
                ) from error
    if not vectors:
        raise InputError(f"{path}: none of the training data's words is in it.")
    return vectors
