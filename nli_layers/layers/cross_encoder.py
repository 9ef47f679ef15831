"""Two sequences, read together by a BERT-style encoder."""

from typing import Any, Self

import keras
from keras import ops

from nli_layers.layers.masking import Tensor, with_mask, zero_padding


@keras.saving.register_keras_serializable(package="nli_layers")
class CrossEncoder(keras.layers.Layer):
    """Joins `[CLS] a [SEP]` and `[CLS] b [SEP]` as `[CLS] a [SEP] b [SEP]`, and parts the result.

    No padding stands between the two, so a token's position does not depend on the batch.

    Args:
        backbone: A model such as keras-hub's `BertBackbone`. It takes a dictionary of
            `token_ids`, `padding_mask` and, if it wants them, `segment_ids`; it gives a sequence,
            or a dictionary with `sequence_output`.

    Call arguments:
        a_ids, b_ids: `[batch, length]`, each with its markers, padded on the right with zeros.

    Returns:
        `(a, b)`, each `[batch, length, width]`, zero at padding and with its mask. Both start
        with the state of the one `[CLS]`.

    Example:
        >>> ids = keras.Input((None,), dtype="int32", name="token_ids")
        >>> backbone = keras.Model({"token_ids": ids}, keras.layers.Embedding(9, 4)(ids))
        >>> a, b = keras.ops.ones((2, 5), "int32"), keras.ops.ones((2, 3), "int32")
        >>> [tuple(states.shape) for states in CrossEncoder(backbone)(a, b)]
        [(2, 5, 4), (2, 3, 4)]
    """

    def __init__(self, backbone: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.built = True

    def call(self, a_ids: Tensor, b_ids: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        a_size, b_size = ops.shape(a_ids)[1], ops.shape(b_ids)[1]
        a_mask, b_mask = ops.not_equal(a_ids, 0), ops.not_equal(b_ids, 0)
        a_length = ops.sum(ops.cast(a_mask, "int32"), axis=1, keepdims=True)

        position = ops.arange(a_size + b_size - 1, dtype="int32")[None]
        in_b = position >= a_length
        both = ops.concatenate([a_ids, b_ids[:, 1:], ops.zeros_like(a_ids)], axis=1)
        ids = ops.take_along_axis(
            both, ops.where(in_b, position - a_length + a_size, position), axis=1
        )
        inputs = {"token_ids": ids, "padding_mask": ops.not_equal(ids, 0), "segment_ids": in_b}
        wanted = {name: ops.cast(inputs[name], "int32") for name in self.backbone.input}
        states = ops.cast(_sequence(self.backbone(wanted, training=training)), self.compute_dtype)

        own_position = ops.arange(b_size, dtype="int32")[None]
        b_position = ops.where(own_position > 0, ops.maximum(a_length - 1, 0) + own_position, 0)
        b = ops.take_along_axis(states, b_position[:, :, None], axis=1)
        return (
            with_mask(zero_padding(states[:, :a_size], a_mask), a_mask),
            with_mask(zero_padding(b, b_mask), b_mask),
        )

    def compute_output_spec(
        self, a_ids: Tensor, b_ids: Tensor, training: bool = False
    ) -> tuple[Tensor, ...]:
        width = _sequence(self.backbone.output).shape[-1]
        dtype = self.compute_dtype
        return tuple(
            with_mask(keras.KerasTensor((*ids.shape, width), dtype), ops.not_equal(ids, 0))
            for ids in (a_ids, b_ids)
        )

    def get_config(self) -> dict[str, Any]:
        backbone = keras.saving.serialize_keras_object(self.backbone)
        return super().get_config() | {"backbone": backbone}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**config | {"backbone": backbone})


def _sequence(outputs: Any) -> Tensor:
    return outputs["sequence_output"] if isinstance(outputs, dict) else outputs
