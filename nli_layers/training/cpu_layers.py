"""Puts faster layers in the place of stock ones, where no GPU is."""

from typing import Any

import keras
import tensorflow as tf

from nli_layers.layers.cross_encoder import CrossEncoder
from nli_layers.training.recurrence import CpuBidirectional
from nli_layers.training.transformer import CpuBertBlock


def with_cpu_layers(model: keras.Model) -> keras.Model:
    """A model with the same weights and outputs. What these layers do not handle, Keras does.

    It lists its variables in an order of its own, so it is `model` that is stored.
    """
    if tf.config.list_physical_devices("GPU"):
        return model
    faster = {layer: own for layer in model.layers if (own := _faster(layer)) is not layer}
    if not faster:
        return model
    return keras.models.clone_model(model, clone_function=lambda layer: faster.get(layer, layer))


def _faster(layer: Any) -> Any:
    if type(layer) is CrossEncoder:
        backbone = with_cpu_layers(layer.backbone)
        return layer if backbone is layer.backbone else CrossEncoder(backbone, name=layer.name)
    kinds = (CpuBidirectional, CpuBertBlock)
    return next((kind(layer) for kind in kinds if kind.handles(layer)), layer)
