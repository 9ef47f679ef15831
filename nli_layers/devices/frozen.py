"""A copy of a model's pretrained encoder that only predicts, and so can prepare its weights once.

It keeps DeBERTa's projected distances. In half precision it also keeps rounded kernels, which mixed
precision would otherwise cast at every call. Whatever needs no preparing, it shares with the model.
"""

from typing import Any

import keras
import tensorflow as tf

from nli_layers.layers.pretrained.blocks import BertBlock
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.layers.pretrained.deberta import DebertaEncoder


def can_freeze(model: keras.Model) -> bool:
    """Whether one of our pretrained encoders is among its layers, or a `CrossEncoder`'s."""
    return any(
        can_freeze(layer.backbone) if isinstance(layer, CrossEncoder) else _is_encoder(layer)
        for layer in model.layers
    )


def _is_encoder(layer: keras.Operation) -> bool:
    parts = layer._flatten_layers(False, recursive=False) if isinstance(layer, keras.Layer) else []
    return any(isinstance(part, BertBlock) for part in parts)


def frozen(model: keras.Model, precision: str) -> keras.Model:
    """`model`, with encoders that compute in `precision`. It is valid until the weights change."""

    def clone(layer: keras.Operation) -> keras.Operation:
        if isinstance(layer, CrossEncoder) and can_freeze(layer.backbone):
            backbone = frozen(layer.backbone, precision)
            return CrossEncoder(
                backbone, layer.pad_id, layer.separator_id, layer.pooled, name=layer.name
            )
        return _copy(layer, keras.DTypePolicy(precision)) if _is_encoder(layer) else layer

    return keras.models.clone_model(model, clone_function=clone)


def _copy(stock: Any, policy: keras.DTypePolicy) -> keras.Layer:
    if isinstance(stock, keras.layers.Dense):
        return stock if policy.compute_dtype == "float32" else HalfDense(stock, policy)
    copy = type(stock).from_config(stock.get_config() | {"dtype": policy})
    # The copy is never built. It gets the stock layer's variables, and copies of its layers.
    for name, part in vars(stock).items():
        if name.startswith("_"):
            continue
        if isinstance(part, keras.Variable):
            setattr(copy, name, part)
        elif isinstance(part, keras.Layer):
            setattr(copy, name, _copy(part, policy))
        elif isinstance(part, list) and part and isinstance(part[0], keras.Layer):
            setattr(copy, name, [_copy(each, policy) for each in part])
    if isinstance(stock, DebertaEncoder):
        buckets = tf.range(2 * stock.num_buckets)
        copy.projected = keras.tree.map_structure(
            lambda x: _constant(x, policy), stock.project_distances(buckets, buckets)
        )
    copy.built = True
    return copy


def _constant(values: tf.Tensor, policy: keras.DTypePolicy) -> tf.Variable:
    """A variable, since an export would hold a tensor in its graph, where it is copied often."""
    return tf.Variable(tf.cast(values, policy.compute_dtype), trainable=False)


class HalfDense(keras.Layer):
    """`stock`, with its kernel rounded and transposed, in which form oneDNN reads it faster."""

    def __init__(self, stock: keras.layers.Dense, policy: keras.DTypePolicy) -> None:
        super().__init__(dtype=policy)
        self.kernel = _constant(tf.transpose(stock.kernel), policy)
        self.bias, self.activation = _constant(stock.bias, policy), stock.activation
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.activation(
            tf.nn.bias_add(tf.matmul(x, self.kernel, transpose_b=True), self.bias)
        )
