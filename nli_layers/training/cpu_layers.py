"""Puts faster layers in the place of stock ones, where no GPU is."""

from collections.abc import Mapping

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
    faster = {x: CpuBidirectional(x) for x in model.layers if CpuBidirectional.handles(x)}
    for layer in model.layers:
        if type(layer) is CrossEncoder and (blocks := CpuBertBlock.for_each_in(layer.backbone)):
            faster[layer] = CrossEncoder(_replaced(layer.backbone, blocks), name=layer.name)
    return _replaced(model, faster) if faster else model


def _replaced(model: keras.Model, layers: Mapping[keras.Layer, keras.Layer]) -> keras.Model:
    return keras.models.clone_model(model, clone_function=lambda layer: layers.get(layer, layer))
