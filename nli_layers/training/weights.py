"""A model's first weights: drawn from a seed, or carried over from another model like it."""

import contextlib
import random
from collections.abc import Collection, Iterator

import keras
import numpy as np

from nli_layers.errors import InputError


def copy_weights(source: keras.Model, target: keras.Model) -> None:
    if source is not target:
        target.set_weights(source.get_weights())


def quantize_like(source: keras.Model, target: keras.Model) -> None:
    tables = _embeddings(target)
    for name, table in _embeddings(source).items():
        if table.quantization_mode:
            tables[name].quantize(table.quantization_mode)


def _embeddings(model: keras.Model) -> dict[str, keras.layers.Embedding]:
    """Those inside other layers too."""
    return {x.name: x for x in model._flatten_layers() if isinstance(x, keras.layers.Embedding)}


def transfer_weights(
    source: keras.Model,
    target: keras.Model,
    skip: Collection[keras.Layer] = (),
    added: Collection[str] = (),
) -> None:
    """Gives `target`'s layers, but for those in `skip`, the weights of their matches in `source`.

    Where a vocabulary has grown, the old weights fill the start of the axis. `added` names
    layers that have no match.
    """
    old_layers, layers = (
        [x for x in model.layers if x.weights and x.name not in added] for model in (source, target)
    )
    by_name = {layer.name: layer for layer in old_layers}
    # The names that Keras makes up differ from one build to the next, and then the order counts.
    if all(layer.name in by_name for layer in layers):
        old_layers = [by_name[layer.name] for layer in layers]
    try:
        for old_layer, layer in zip(old_layers, layers, strict=True):
            if layer not in skip:
                for old, new in zip(old_layer.weights, layer.weights, strict=True):
                    values = np.array(new.numpy())
                    values[tuple(map(slice, old.shape))] = old.numpy()
                    new.assign(values)
    except (IndexError, ValueError) as error:
        raise InputError(f"The starting model's layers do not fit this one ({error}).") from error


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fixes the weights and the dropout of the layers that are made in this block.

    Keras draws their seeds from Python's generator, which is left as it was found.
    """
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
