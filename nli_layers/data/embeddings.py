"""Pretrained embedding tables."""

import gzip
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from nli_layers.errors import InputError

# Every word piece gets this length. Training starts more slowly from unit rows.
ROW_LENGTH = 8.0


def read_word_vectors(path: Path, words: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
    """The vectors of lower-case `words` in a GloVe or fastText text file, and their width.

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
    return vectors, width


def read_word_pieces(preset: str) -> tuple[list[str], bool, np.ndarray]:
    """An encoder's word pieces, whether it lower-cases, and its table, centred, rows equally long.

    `preset` is a keras-hub preset, an `hf://` name or a folder.
    """
    import keras_hub  # Slow to import, and only this needs it.

    try:
        tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
        backbone = keras_hub.models.Backbone.from_preset(preset, dtype="float32")
    except Exception as error:  # The hubs' clients share no narrower class.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"Cannot load the encoder {preset}: {cause}\n"
            "--embeddings also takes a folder with a copy of it, or `random`."
        ) from error
    if not isinstance(tokenizer, keras_hub.tokenizers.WordPieceTokenizer):
        raise InputError(f"{preset} has no word-piece tokeniser. Choose a BERT-style encoder.")
    tokens = list(tokenizer.get_vocabulary())
    table = backbone.token_embedding.get_weights()[0][: len(tokens)]
    table = table - table.mean(axis=0)
    table *= ROW_LENGTH / np.linalg.norm(table, axis=1, keepdims=True)
    return tokens, tokenizer.lowercase, table
