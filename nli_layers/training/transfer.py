"""Weights carried from a trained model into a larger one."""

from collections.abc import Collection

import keras
import numpy as np


def transfer_weights(source: keras.Model, target: keras.Model, skip: Collection[str] = ()) -> None:
    """Copies each layer's weights to the layer of the same name, but for the layers in `skip`.

    Where a vocabulary has grown, the old weights fill the start of the axis.
    """
    for layer in source.layers:
        if not layer.weights or layer.name in skip:
            continue
        for old, new in zip(layer.weights, target.get_layer(layer.name).weights, strict=True):
            values = np.array(new.numpy())
            values[tuple(map(slice, old.shape))] = old.numpy()
            new.assign(values)
