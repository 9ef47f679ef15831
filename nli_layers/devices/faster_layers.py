"""Puts faster layers in the place of stock ones, for the device that is there."""

import functools
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from nli_layers.devices.recurrence import CpuBidirectional
from nli_layers.layers.alignment.conv_pair_encoder import ConvPairEncoder

BYTES = 4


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
    return {x: CpuBidirectional(x) for x in model.layers if CpuBidirectional.handles(x)}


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


class GpuEmbedding(keras.Layer):
    """Gives what `stock` gives.

    TensorFlow cannot gather 8-bit integers on a GPU, and copies the whole table to the host for
    it. This gathers the same bytes four at a time.
    """

    def __init__(self, stock: keras.layers.Embedding) -> None:
        super().__init__(name=stock.name, dtype=stock.compute_dtype, autocast=False)
        self.stock = stock
        self.built = True

    @staticmethod
    def handles(layer: keras.Layer) -> bool:
        return (
            type(layer) is keras.layers.Embedding
            and layer.quantization_mode == "int8"
            and layer.output_dim % BYTES == 0
            and not layer.lora_enabled
        )

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        stock, dtype = self.stock, self.compute_dtype
        words = tf.bitcast(tf.reshape(stock.embeddings, [stock.input_dim, -1, BYTES]), tf.float32)
        rows = tf.bitcast(tf.gather(words, ids), tf.int8)
        rows = tf.reshape(rows, [*tf.unstack(tf.shape(ids)), stock.output_dim])
        scales = tf.gather(stock.embeddings_scale, ids)
        return tf.cast(rows, dtype) / tf.cast(scales, dtype)[..., None]

    def compute_mask(self, ids: tf.Tensor, previous_mask: Any) -> Any:
        return self.stock.compute_mask(ids)

    def compute_output_spec(self, ids: Any) -> keras.KerasTensor:
        return keras.KerasTensor((*ids.shape, self.stock.output_dim), self.compute_dtype)


class GpuConvPairEncoder(keras.Layer):
    """`stock`, reading its table through a `GpuEmbedding`."""

    def __init__(self, stock: ConvPairEncoder) -> None:
        super().__init__(name=stock.name, dtype=stock.dtype_policy)
        self.stock, self.embedding = stock, GpuEmbedding(stock.embedding)
        self.built = True

    @staticmethod
    def handles(layer: keras.Layer) -> bool:
        return type(layer) is ConvPairEncoder and GpuEmbedding.handles(layer.embedding)

    def call(
        self,
        a_ids: tf.Tensor,
        b_ids: tf.Tensor,
        return_weights: bool = False,
        training: bool = False,
    ) -> Any:
        outputs = self.stock.encode(self.embedding, a_ids, b_ids, training)
        return outputs if return_weights else outputs[0]

    def compute_output_spec(self, *arguments: Any, **keywords: Any) -> Any:
        return self.stock.compute_output_spec(*arguments, **keywords)
