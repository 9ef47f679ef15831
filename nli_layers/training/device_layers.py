"""Puts faster layers in the place of stock ones, for the device that is there."""

import functools
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from nli_layers.layers.cross_encoder import CrossEncoder
from nli_layers.training.int8_lookup import GpuConvPairEncoder, GpuEmbedding
from nli_layers.training.recurrence import CpuBidirectional
from nli_layers.training.transformer import CpuBertBlock


def with_device_layers(model: keras.Model) -> keras.Model:
    """A model with the same weights and outputs. What these layers do not handle, Keras does.

    It lists its variables in an order of its own, so it is `model` that is stored.
    """
    faster = _for_gpu(model) if tf.config.list_physical_devices("GPU") else _for_cpu(model)
    return _replaced(model, faster) if faster else model


def _for_gpu(model: keras.Model) -> dict[keras.Layer, keras.Layer]:
    kinds = (GpuEmbedding, GpuConvPairEncoder)
    return {x: kind(x) for x in model.layers for kind in kinds if kind.handles(x)}


def _for_cpu(model: keras.Model) -> dict[keras.Layer, keras.Layer]:
    faster = {x: CpuBidirectional(x) for x in model.layers if CpuBidirectional.handles(x)}
    for layer in model.layers:
        if type(layer) is CrossEncoder and (blocks := CpuBertBlock.for_each_in(layer.backbone)):
            faster[layer] = CrossEncoder(
                _replaced(layer.backbone, blocks),
                pad_id=layer.pad_id,
                separator_id=layer.separator_id,
                pooled=layer.pooled,
                name=layer.name,
                dtype=layer.dtype_policy,
            )
    return faster


def _replaced(model: keras.Model, layers: Mapping[keras.Layer, keras.Layer]) -> keras.Model:
    # For each output of an embedding: that layer, and the ids that it was given.
    lookups: dict[keras.KerasTensor, tuple[keras.layers.Embedding, keras.KerasTensor]] = {}
    from_ids = functools.cache(CpuBidirectional)

    def call(layer: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(layer) is CpuBidirectional and arguments[0] in lookups:
            embedding, ids = lookups[arguments[0]]
            return from_ids(layer.stock, embedding)(ids, *arguments[1:], **keywords)
        outputs = layer(*arguments, **keywords)
        if type(layer) is keras.layers.Embedding and layer.compute_dtype == "float32":
            lookups[outputs] = layer, arguments[0]
        return outputs

    return keras.models.clone_model(
        model, clone_function=lambda layer: layers.get(layer, layer), call_function=call
    )
