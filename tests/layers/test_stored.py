"""A user's model with every layer, saved by release 0.3.0. Never regenerate it."""

from pathlib import Path

import keras
import numpy as np
import pytest
from packaging.version import Version

from tests.layers.arrays import assert_close
from tests.layers.test_conformance import IDS

STORED = Path(__file__).with_name("stored")


@pytest.mark.skipif(Version(keras.version()) < Version("3.15"), reason="saved by Keras 3.15")
def test_a_stored_keras_file_gives_the_outputs_that_it_gave_then():
    model = keras.saving.load_model(STORED / "every_layer.keras")
    then = list(np.load(STORED / "every_layer_outputs.npz").values())
    assert_close(model.predict_on_batch(IDS), then, 1e-4)
