"""The layers' examples, in their docstrings and in the docs, run."""

import doctest
import importlib
import sys
from pathlib import Path

import keras
import pytest

import nli_layers
from tests.manual import imports_of, python_blocks

LAYERS = [
    x for x in vars(nli_layers).values() if isinstance(x, type) and issubclass(x, keras.Layer)
]


# Its example downloads a model. The manual's twin of it runs with the pretrained models' tests.
LAYERS.remove(nli_layers.LanguageModelDecoder)


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.__name__)
def test_docstring_example(layer):
    result = doctest.testmod(importlib.import_module(layer.__module__))
    assert result.attempted and not result.failed


def test_the_readme_model_learns():
    scope = {}
    exec(python_blocks("README.md")[0], scope)
    ids = keras.ops.array([[1, 2, 0], [3, 4, 5], [6, 0, 0]])
    losses = scope["model"].fit([ids, ids[:, :2]], keras.ops.arange(3), epochs=20, verbose=0)
    assert losses.history["loss"][-1] < losses.history["loss"][0]


@pytest.mark.parametrize("block", range(2))
def test_the_beam_search_examples_give_sorted_hypotheses(block):
    scope = {}
    exec(python_blocks("docs/beam-search.md")[block], scope)
    ids, lengths, scores, _ = map(keras.ops.convert_to_numpy, scope["best"])
    assert ids.shape == (2, 3, 10) and (lengths > 0).all()
    assert (scores[:, :-1] >= scores[:, 1:]).all() and (scores > -100).all()


def test_the_manuals_way_to_join_a_feature_leaves_padding_out():
    scope = {}
    exec(python_blocks("docs/layers.md")[0], scope)
    inputs = [keras.ops.array([[3, 0]]), keras.ops.array([[[1.0], [9.0]]])]
    pooled = keras.ops.convert_to_numpy(scope["model"](inputs))
    assert pooled[0, 4] == pooled[0, 9] == 1


def test_the_layers_import_only_keras_and_the_standard_library():
    """By their source: Keras itself loads TensorFlow and NumPy, so `sys.modules` shows nothing."""
    package = Path(nli_layers.__file__).parent
    own = ("nli_layers.layers", "nli_layers.migrations.configs", "nli_layers.migrations.layers")
    paths = [package / x for x in ("__init__.py", "migrations/configs.py", "migrations/layers.py")]
    for path in [*paths, *package.glob("layers/**/*.py")]:
        outside = {x.split(".")[0] for x in imports_of(path) if not x.startswith(own)}
        assert outside <= {"keras", *sys.stdlib_module_names}, path
