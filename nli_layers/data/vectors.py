"""Embeddings to start from: a pretrained encoder's table, or a GloVe or fastText file's vectors."""

import gzip
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from nli_layers.errors import InputError
from nli_layers.hub.encoders import load_encoder
from nli_layers.text.vocabulary import Vocabulary

# Every word piece gets this length. Training starts more slowly from unit rows.
ROW_LENGTH = 8.0
# Of the numbers in a table that is then trained further.
FITTED_DEVIATION = 0.2
# With the table alone there are no pretrained layers to agree with, so these tokenisers give way to
# those that read look-alikes, such as curly and straight quotes, as one.
_TOKENIZERS = {"uncased_bert": "uncased_word_pieces", "cased_bert": "cased_word_pieces"}


class WordPieces(NamedTuple):
    """A pretrained encoder's vocabulary and embeddings, with a name for `make_tokenizer`."""

    vocabulary: Vocabulary
    tokenizer: str
    table: np.ndarray

    @classmethod
    def load(cls, source: str) -> Self:
        encoder = load_encoder(source, "embeddings")
        tokenizer = _TOKENIZERS.get(encoder.tokenizer, encoder.tokenizer)
        if tokenizer not in _TOKENIZERS.values():
            raise InputError(
                f"`embeddings` takes an encoder with BERT's word pieces, not {source}."
            )
        return cls(encoder.vocabulary, tokenizer, encoder.table())

    def scaled(self) -> np.ndarray:
        """The table, centred, with rows of equal length."""
        table = self.table - self.table.mean(axis=0)
        return table * (ROW_LENGTH / np.linalg.norm(table, axis=1, keepdims=True))

    def fitted_to(self, tokens: Sequence[str], table: np.ndarray) -> np.ndarray:
        """`table`, with the main components of this encoder's rows for the `tokens` it knows."""
        ids = {token: number for number, token in enumerate(self.vocabulary.tokens)}
        found = {n: ids.get(token, ids.get(token.lower())) for n, token in enumerate(tokens)}
        rows = {number: own for number, own in found.items() if own is not None}
        vectors = self.table[list(rows.values())]
        vectors -= vectors.mean(axis=0)
        vectors = vectors @ np.linalg.svd(vectors, full_matrices=False).Vh[: table.shape[1]].T
        fitted = table.copy()
        fitted[list(rows), : vectors.shape[1]] = vectors * (FITTED_DEVIATION / vectors.std())
        return fitted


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
