"""What the tasks share: batching, the model folder and the export."""

import abc
import functools
import importlib.resources
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf

from nli_layers.data.cells import cell_text
from nli_layers.data.columns import Columns
from nli_layers.data.results import Result
from nli_layers.errors import InputError, reading_stored
from nli_layers.serving.batching import Tensors, run_in_batches
from nli_layers.serving.export import export_version
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.text.vocabulary import Vocabulary
from nli_layers.training.precision import without_tf32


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
    columns: ClassVar[Columns]
    # What a classifier chooses among.
    labels: Sequence[str] = ()

    def __init__(
        self, model: keras.Model, vocabularies: Mapping[str, Vocabulary], settings: dict[str, Any]
    ) -> None:
        self.model = model
        self.vocabularies = dict(vocabularies)
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.vocabularies, self.settings)

    @classmethod
    def load(cls, folder: str | PathLike[str] | None = None) -> Self:
        """The model in `folder` or, by default, the preset that ships with the apps."""
        preset = Path(str(importlib.resources.files("nli_apps")), "presets", cls.name)
        folder = preset if folder is None else Path(folder)
        stored = ModelFolder.read(folder, cls.name)
        with reading_stored(folder / "config.json"):
            task = cls(stored.model, stored.vocabularies, stored.settings)
            sizes = task.vocabulary_sizes()
            found = {name: len(task.vocabularies[name]) for name in sizes}
        for name, allowed in sizes.items():
            if found[name] not in allowed:
                raise InputError(
                    f"{folder / name}.txt is damaged: it has {found[name]:,} tokens, "
                    f"and the model {allowed[-1]:,}."
                )
        return task

    def save(self, folder: str | PathLike[str]) -> None:
        ModelFolder(self.name, self.settings, self.vocabularies, self.model).write(Path(folder))

    def export(self, export_dir: str | PathLike[str]) -> Path:
        """Writes the next numbered SavedModel under `export_dir`, and returns its folder."""
        tables = [vocabulary.table for vocabulary in self.vocabularies.values()]
        signatures = {"serve": _without_error(self.serve), "explain": _without_error(self.explain)}
        return export_version(Path(export_dir), self.model, tables, signatures, self.example)

    @abc.abstractmethod
    def vocabulary_sizes(self) -> dict[str, range]:
        """For each vocabulary, the sizes that fit the model."""

    @abc.abstractmethod
    def serve(self, first: tf.Tensor, second: tf.Tensor) -> Tensors:
        """The outputs of `serving_default`, for two string vectors; and each row's `error`."""

    @abc.abstractmethod
    def explain(self, first: tf.Tensor, second: tf.Tensor) -> Tensors:
        """The outputs of `serve`, with the tokens and the attention."""

    def predict(self, first: Collection[Any], second: Collection[Any]) -> list[Result]:
        """One result for each pair of texts, in order, with the keys of the serving outputs.

        A row that cannot be answered has `error` too. None and NaN are empty texts.
        """
        return self._run(self._traced_serve, first, second)

    def attention(self, first: Collection[Any], second: Collection[Any]) -> list[Result]:
        """As `predict`, with the keys of the `explain` signature. Tokens are padded with `""`."""
        return self._run(_traced(self.explain), first, second)

    def _run(
        self, function: Callable[..., Tensors], first: Collection[Any], second: Collection[Any]
    ) -> list[Result]:
        if isinstance(first, str) or isinstance(second, str) or len(first) != len(second):
            raise ValueError(
                "Expected two lists of strings of the same length. Received: "
                + ", ".join(
                    f"a {type(texts).__name__} of {len(texts)}" for texts in (first, second)
                )
            )
        texts = (
            [cell_text(field, value, self.columns) for value in values]
            for field, values in zip(self.example, (first, second), strict=True)
        )
        with without_tf32():
            results = run_in_batches(function, list(zip(*texts, strict=True)), self.batch_size)
        return [{k: x for k, x in result.items() if x or k != "error"} for result in results]

    @functools.cached_property
    def _traced_serve(self) -> Callable[..., Tensors]:
        return _traced(self.serve)


def _traced(function: Callable[..., Tensors]) -> Callable[..., Tensors]:
    strings = tf.TensorSpec([None], tf.string)
    return tf.function(function, input_signature=[strings, strings], autograph=False)


def _without_error(function: Callable[..., Tensors]) -> Callable[..., Tensors]:
    return lambda *texts: {key: x for key, x in function(*texts).items() if key != "error"}
