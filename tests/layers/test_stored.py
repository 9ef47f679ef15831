"""Users' models with our layers, as releases saved them. Never regenerate one."""

from pathlib import Path

import keras
import numpy as np
import pytest
from packaging.version import Version

from tests.layers.arrays import assert_close
from tests.layers.test_conformance import IDS

STORED = Path(__file__).with_name("stored")


@pytest.mark.skipif(Version(keras.version()) < Version("3.15"), reason="saved by Keras 3.15")
@pytest.mark.parametrize(
    "name", ["every_layer", "later_layers", "ids_outside_the_vocabulary", "pretrained_layers"]
)
def test_a_stored_keras_file_gives_the_outputs_that_it_gave_then(name, tmp_path):
    model = keras.saving.load_model(STORED / f"{name}.keras")
    then = list(np.load(STORED / f"{name}_outputs.npz").values())
    assert_close(model.predict_on_batch(IDS), then, 1e-4)
    if name == "ids_outside_the_vocabulary":
        model.save(tmp_path / "again.keras")
        again = keras.saving.load_model(tmp_path / "again.keras")
        assert_close(again.predict_on_batch(IDS), then, 1e-4)
