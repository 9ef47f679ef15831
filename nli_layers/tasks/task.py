"""What the tasks share: batching, the model folder and the export."""

import abc
import functools
import importlib.resources
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from nli_layers.data.results import Result
from nli_layers.serving.export import export_version
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.text.vocabulary import Vocabulary

Tensors = dict[str, tf.Tensor]


class Task(abc.ABC):
    """A model with its text handling.

    `serve` is the one path from text to result: `predict` calls it, and the export holds it.

    Args:
        model: A float32 model from ids to logits or log-probabilities.
        vocabularies: By the names of their files.
        settings: What else `config.json` stores.
    """

    name: ClassVar[str]
    # The serving inputs, in order, with rows to warm a server up on.
    example: ClassVar[dict[str, list[str]]]
    batch_size: ClassVar[int]

    def __init__(
        self, model: keras.Model, vocabularies: Mapping[str, Vocabulary], settings: dict[str, Any]
    ) -> None:
        self.model = model
        self.vocabularies = dict(vocabularies)
        self.settings = settings

    @classmethod
    def load(cls, folder: str | PathLike[str] | None = None) -> Self:
        """The model in `folder` or, by default, the preset that ships with the apps."""
        preset = Path(str(importlib.resources.files("nli_apps")), "presets", cls.name)
        stored = ModelFolder.read(preset if folder is None else Path(folder), cls.name)
        return cls(stored.model, stored.vocabularies, stored.settings)

    def save(self, folder: str | PathLike[str]) -> None:
        ModelFolder(self.name, self.settings, self.vocabularies, self.model).write(Path(folder))

    def export(self, export_dir: str | PathLike[str]) -> Path:
        """Writes the next numbered SavedModel under `export_dir`, and returns its folder."""
        tables = [vocabulary.table for vocabulary in self.vocabularies.values()]
        signatures = {"serve": self.serve, "explain": self.explain}
        return export_version(Path(export_dir), self.model, tables, signatures, self.example)

    @abc.abstractmethod
    def serve(self, first: tf.Tensor, second: tf.Tensor) -> Tensors:
        """The outputs of `serving_default`, for two string vectors."""

    @abc.abstractmethod
    def explain(self, first: tf.Tensor, second: tf.Tensor) -> Tensors:
        """The outputs of `serve`, with the tokens and the attention."""

    def predict(self, first: Sequence[str], second: Sequence[str]) -> list[Result]:
        """One result for each pair of texts, in order, with the keys of the serving outputs."""
        return self._run(self._traced_serve, first, second)

    def attention(self, first: Sequence[str], second: Sequence[str]) -> list[Result]:
        """As `predict`, with the keys of the `explain` signature. Tokens are padded with `""`."""
        return self._run(_traced(self.explain), first, second)

    def _run(
        self, function: Callable[..., Tensors], first: Sequence[str], second: Sequence[str]
    ) -> list[Result]:
        if isinstance(first, str) or isinstance(second, str) or len(first) != len(second):
            raise ValueError(
                "Expected two lists of strings of the same length. Received: "
                + ", ".join(
                    f"a {type(texts).__name__} of {len(texts)}" for texts in (first, second)
                )
            )
        pairs = list(zip(first, second, strict=True))
        order = sorted(range(len(pairs)), key=lambda row: sum(map(len, pairs[row])))
        results: list[Result] = [{} for _ in pairs]
        for start in range(0, len(order), self.batch_size):
            rows = order[start : start + self.batch_size]
            columns = zip(*(pairs[row] for row in rows), strict=True)
            outputs = function(*(tf.constant(texts, tf.string) for texts in columns))
            for key, values in outputs.items():
                for row, value in zip(rows, values.numpy(), strict=True):
                    results[row][key] = _plain(value)
        return results

    @functools.cached_property
    def _traced_serve(self) -> Callable[..., Tensors]:
        return _traced(self.serve)


def _traced(function: Callable[..., Tensors]) -> Callable[..., Tensors]:
    strings = tf.TensorSpec([None], tf.string)
    return tf.function(function, input_signature=[strings, strings], autograph=False)


def _plain(value: Any) -> Any:
    """As JSON takes it; a float32 by its shortest decimal form."""
    if isinstance(value, np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return float(str(value)) if isinstance(value, np.floating) else value.item()
