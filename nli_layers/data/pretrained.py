"""Pretrained vectors: a BERT-style encoder's, through keras-hub, or a GloVe or fastText file's."""

import dataclasses
import gzip
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from nli_layers.errors import InputError
from nli_layers.hub.files import HUB, ModelFiles

# Every word piece gets this length. Training starts more slowly from unit rows.
ROW_LENGTH = 8.0
# Of the numbers in a table that is then trained further.
FITTED_DEVIATION = 0.2


@dataclasses.dataclass(frozen=True)
class Pretrained:
    tokens: list[str]
    # A name for `make_tokenizer`.
    tokenizer: str
    backbone: Any

    @classmethod
    def load(cls, preset: str, setting: str) -> Self:
        """`preset` is a keras-hub preset, an `hf://` name or a folder, as `setting` gave it."""
        # Slow to import, and only this needs them.
        import huggingface_hub
        import keras_hub
        import requests

        advice = f"`{setting}` also takes a folder with a copy of it."
        if preset.startswith(HUB):
            # keras-hub would report a hub that it cannot reach as a missing file.
            ModelFiles(preset).path("config.json")
        try:
            tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
            backbone = keras_hub.models.Backbone.from_preset(preset, dtype="float32")
        except (huggingface_hub.errors.LocalEntryNotFoundError, requests.ConnectionError) as error:
            raise InputError(
                f"Cannot download the encoder {preset}: its hub cannot be reached over the "
                f"network, and the cache has no copy.\n{advice}"
            ) from error
        except Exception as error:  # The hubs' clients share no narrower class.
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"Cannot load the encoder {preset}: {cause}\n{advice}") from error
        if not isinstance(tokenizer, keras_hub.tokenizers.WordPieceTokenizer):
            raise InputError(f"{preset} has no word-piece tokeniser. Choose a BERT-style encoder.")
        name = "uncased_word_pieces" if tokenizer.lowercase else "cased_word_pieces"
        return cls(list(tokenizer.get_vocabulary()), name, backbone)

    def table(self) -> np.ndarray:
        """The word pieces' embeddings, centred, with rows of equal length."""
        table = self.backbone.token_embedding.get_weights()[0][: len(self.tokens)]
        table = table - table.mean(axis=0)
        return table * (ROW_LENGTH / np.linalg.norm(table, axis=1, keepdims=True))

    def fitted_to(self, tokens: Sequence[str], table: np.ndarray) -> np.ndarray:
        """`table`, with the main components of this encoder's rows for the `tokens` it knows."""
        ids = {token: number for number, token in enumerate(self.tokens)}
        found = {n: ids.get(token, ids.get(token.lower())) for n, token in enumerate(tokens)}
        rows = {number: own for number, own in found.items() if own is not None}
        vectors = self.backbone.token_embedding.get_weights()[0][list(rows.values())]
        vectors -= vectors.mean(axis=0)
        vectors = vectors @ np.linalg.svd(vectors, full_matrices=False).Vh[: table.shape[1]].T
        fitted = table.copy()
        fitted[list(rows), : vectors.shape[1]] = vectors * (FITTED_DEVIATION / vectors.std())
        return fitted

    def config(self, layers: int, dropout: float) -> dict[str, Any]:
        """For the first `layers` layers, or for 0 all, under whatever precision builds it."""
        if layers > self.backbone.num_layers:
            raise InputError(f"`encoder_layers`: the encoder has only {self.backbone.num_layers}.")
        stored = keras.saving.serialize_keras_object(self.backbone)
        stored["config"].pop("dtype", None)
        # Keras numbers the models of a process, and a resumed run must store the same config.
        stored["config"]["name"] = re.sub(r"_\d+$", "", self.backbone.name)
        stored["config"] |= {"num_layers": layers or self.backbone.num_layers, "dropout": dropout}
        return {key: stored[key] for key in ("module", "class_name", "config", "registered_name")}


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
