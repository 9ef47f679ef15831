"""Configs for a layer that another layer holds, and that a model may use elsewhere too."""

from typing import Any

import keras


def shared_config(layer: Any) -> Any:
    """As `serialize_keras_object`, but a loaded model has one such layer, and not copies of it.

    While it saves, Keras marks a layer as shared when it meets it again. The mark does not reach
    a first config that stands inside another layer's, so this returns the second.
    """
    keras.saving.serialize_keras_object(layer)
    return keras.saving.serialize_keras_object(layer)
