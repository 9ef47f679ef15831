"""Rows of an 8-bit embedding, looked up without leaving a GPU."""

from typing import Any

import keras
import tensorflow as tf

from nli_layers.layers.conv_pair_encoder import ConvPairEncoder

BYTES = 4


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
