"""Weights carried from a trained model into another like it."""

from collections.abc import Collection

import keras
import numpy as np


def transfer_weights(source: keras.Model, target: keras.Model, skip: Collection[str] = ()) -> None:
    """Gives each layer the weights of `source`'s of the same name, but for those in `skip`.

    Where a vocabulary has grown, the old weights fill the start of the axis.
    """
    for layer in target.layers:
        if not layer.weights or layer.name in skip:
            continue
        for old, new in zip(source.get_layer(layer.name).weights, layer.weights, strict=True):
            values = np.array(new.numpy())
            values[tuple(map(slice, old.shape))] = old.numpy()
            new.assign(values)
