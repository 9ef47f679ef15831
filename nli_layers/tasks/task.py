"""What the tasks share: prediction, the model folder and the export."""

import abc
import functools
import importlib.resources
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import keras
import tensorflow as tf

from nli_layers.data.batches import Tensors
from nli_layers.data.columns import Columns, cell_text
from nli_layers.data.objects import column_values
from nli_layers.data.records import Source
from nli_layers.data.results import Result
from nli_layers.data.rows import Row
from nli_layers.devices.precision import without_tf32
from nli_layers.errors import InputError, reading_stored
from nli_layers.evaluation.heat_maps import HeatMap, ShadedChat
from nli_layers.evaluation.table import Table
from nli_layers.migrations.configs import upgraded_model_settings
from nli_layers.serving.batching import run_in_batches
from nli_layers.serving.export import Signature, export_version
from nli_layers.serving.model_folder import ModelFolder
from nli_layers.text.languages import Languages
from nli_layers.text.vocabulary import Vocabulary

StrPath = str | PathLike[str]
Metrics = dict[str, Any]


class Scorer(Protocol):
    """Sums a task's metrics up, some rows at a time."""

    def add(self, rows: Sequence[Row], results: Sequence[Result]) -> list[float]:
        """Gives each row's error too: zero for a right answer, and the larger, the worse."""

    def metrics(self) -> Metrics: ...

    def table(self, metrics: Metrics) -> Table: ...


class Task(abc.ABC):
    """A model with its text handling.

    `serve` is the one path from text to result: `predict` calls it, and the export holds it.

    Args:
        model: A float32 model from ids to logits or log-probabilities.
        vocabularies: By the names of their files.
        settings: What else `config.json` stores.
        folder: Where it was loaded from.
    """

    name: ClassVar[str]
    columns: ClassVar[Columns]
    # The serving inputs, in order, with rows to warm a server up on.
    example: ClassVar[dict[str, list[str]]]
    batch_size: ClassVar[int]
    # What a classifier chooses among.
    labels: Sequence[str] = ()

    def __init__(
        self,
        model: keras.Model,
        vocabularies: Mapping[str, Vocabulary],
        settings: dict[str, Any],
        folder: Path | None = None,
    ) -> None:
        if keras.backend.backend() != "tensorflow":
            raise InputError(
                "Tasks need Keras's TensorFlow back end: set KERAS_BACKEND=tensorflow."
            )
        self.model = model
        self.vocabularies = dict(vocabularies)
        self.settings = upgraded_model_settings(self.name, settings)
        self.folder = folder
        self.languages = Languages.of(settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.vocabularies, self.settings)

    @classmethod
    def load(cls, folder: StrPath | None = None) -> Self:
        """The model in `folder` or, by default, the preset that ships with the apps."""
        preset = Path(str(importlib.resources.files("nli_apps")), "presets", cls.name)
        source = os.fspath(preset if folder is None else folder)
        stored, folder = cls.read_stored(source), Path(source)
        with reading_stored(folder / "config.json"):
            task = cls(stored.model, stored.vocabularies, stored.settings, folder)
            sizes = task.vocabulary_sizes()
            found = {name: len(task.vocabularies[name]) for name in sizes}
        for name, allowed in sizes.items():
            if found[name] not in allowed:
                raise InputError(
                    f"{folder / name}.txt is damaged: it has {found[name]:,} tokens, "
                    f"and the model {allowed[-1]:,}."
                )
        return task

    @classmethod
    @abc.abstractmethod
    def read_stored(cls, source: str) -> ModelFolder:
        """What `load` makes the task of."""

    def save(self, folder: StrPath) -> None:
        stored = ModelFolder(self.name, self.settings, self.vocabularies, self.model)
        stored.write(Path(folder))

    def export(self, export_dir: StrPath) -> Path:
        """Writes the next numbered SavedModel under `export_dir`, and returns its folder."""
        task = self.for_export()
        vocabularies = (*task.vocabularies.values(), task.languages.words)
        resources = [each for vocabulary in vocabularies for each in vocabulary.resources]
        inputs = [tf.TensorSpec([None], tf.string, name=name) for name in task.example]
        signatures = {
            "serve": Signature(task.serve, inputs),
            "explain": Signature(task.explain, inputs),
        }
        signatures |= task.more_signatures()
        return export_version(Path(export_dir), task.model, resources, signatures, task.example)

    @abc.abstractmethod
    def for_export(self) -> Self:
        """This task, or a faster one that counts on its weights staying as they are."""

    @abc.abstractmethod
    def more_signatures(self) -> dict[str, Signature]:
        """Those of the export, beside `serve` and `explain`."""

    def predict(
        self,
        first: Collection[Any],
        second: Collection[Any],
        *,
        on_batch: Callable[[int], None] | None = None,
    ) -> list[Result]:
        """One result for each pair of texts, in order, with the keys of the serving outputs.

        A row that cannot be answered has `error` too. None and NaN are empty texts.
        `on_batch` is told how many rows each finished batch had.
        """
        return self._run(self._traced_serve, first, second, on_batch)

    def attention(self, first: Collection[Any], second: Collection[Any]) -> list[Result]:
        """As `predict`, with the keys of the `explain` signature. Tokens are padded with `""`."""
        return self._run(_traced(self.explain), first, second)

    @abc.abstractmethod
    def serve(self, first: tf.Tensor, second: tf.Tensor) -> Tensors:
        """The outputs of `serving_default`, for two string vectors; and each row's `error`."""

    @abc.abstractmethod
    def explain(self, first: tf.Tensor, second: tf.Tensor) -> Tensors:
        """The outputs of `serve`, with the tokens and the attention."""

    @abc.abstractmethod
    def evaluate(
        self, data: Source, *, report: StrPath | None = None, verbose: bool = False, **reading: Any
    ) -> Metrics:
        """The metrics on a file's rows, or on rows in memory.

        Args:
            report: Where to write an HTML report.
            verbose: Whether to print the metrics as a table.
            reading: The settings that say how rows are read, such as `skip_bad_rows`.
        """

    @abc.abstractmethod
    def scorer(self, rows: Iterable[Row]) -> Scorer:
        """A new one, that suits these rows."""

    @abc.abstractmethod
    def heat_maps(self, rows: Sequence[Row]) -> Sequence[HeatMap | ShadedChat]:
        """One for each row; none for a model without attention."""

    @abc.abstractmethod
    def vocabulary_sizes(self) -> dict[str, range]:
        """For each vocabulary, the sizes that fit the model."""

    def _run(
        self,
        function: Callable[..., Tensors],
        first: Collection[Any],
        second: Collection[Any],
        on_batch: Callable[[int], None] | None = None,
    ) -> list[Result]:
        first, second = column_values(first), column_values(second)
        if len(first) != len(second):
            raise ValueError(
                f"Expected two lists of the same length. Received: {len(first)} and {len(second)}"
            )
        texts = (
            [cell_text(field, value, self.columns) for value in values]
            for field, values in zip(self.example, (first, second), strict=True)
        )
        pairs = list(zip(*texts, strict=True))
        with without_tf32():
            results = run_in_batches(function, pairs, self.batch_size, on_batch)
        return [{k: x for k, x in result.items() if x or k != "error"} for result in results]

    @functools.cached_property
    def _traced_serve(self) -> Callable[..., Tensors]:
        return _traced(self.serve)


def named_layer(model: keras.Model, name: str) -> Any:
    if not has_layer(model, name):
        names = ", ".join(layer.name for layer in model.layers)
        raise InputError(f'The model needs a layer named "{name}". Its layers: {names}.')
    return model.get_layer(name)


def has_layer(model: keras.Model, name: str) -> bool:
    return any(layer.name == name for layer in model.layers)


def _traced(function: Callable[..., Tensors]) -> Callable[..., Tensors]:
    strings = tf.TensorSpec([None], tf.string)
    return tf.function(function, input_signature=[strings, strings], autograph=False)
