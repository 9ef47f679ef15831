"""Two sequences, read together by a BERT-style encoder."""

from typing import Any, Self

import keras
from keras import ops

from nli_layers.layers.arguments import shared_config
from nli_layers.layers.indexing import choose, left_aligned
from nli_layers.layers.masking import Tensor, real_before, with_mask, zero_padding
from nli_layers.migrations.configs import upgraded_cross_encoder


@keras.saving.register_keras_serializable(package="nli_layers")
class CrossEncoder(keras.layers.Layer):
    """Joins `[CLS] a [SEP]` and `[CLS] b [SEP]` as `[CLS] a [SEP] b [SEP]`, and parts the result.

    No padding stands between the two, so a token's position does not depend on the batch.

    Args:
        backbone: A model such as keras-hub's `BertBackbone`. It takes a dictionary of
            `token_ids`, `padding_mask` and, if it wants them, `segment_ids`; it gives a sequence,
            or a dictionary with `sequence_output`.
        pad_id: The id of padding. The default is BERT's, 0. keras-hub's RoBERTa backbones, whose
            `<s>` is 0 and whose padding is 1, must be given it.
        separator_id: A token to put in the place of `b`'s first marker, which is otherwise left
            out. RoBERTa reads `<s> a </s> </s> b </s>`, so it takes the id of `</s>`, 2.
        pooled: Whether to give the backbone's `pooled_output`, and not the sequences.

    Call arguments:
        a_ids, b_ids: `[batch, length]`, each with its markers.

    Returns:
        `(a, b)`, each `[batch, length, width]`, zero at padding and with its mask. Both start
        with the state of the one `[CLS]`. With `pooled`, one tensor `[batch, width]`.

    Example:
        >>> ids = keras.Input((None,), dtype="int32", name="token_ids")
        >>> backbone = keras.Model({"token_ids": ids}, keras.layers.Embedding(9, 4)(ids))
        >>> a, b = keras.ops.ones((2, 5), "int32"), keras.ops.ones((2, 3), "int32")
        >>> [tuple(states.shape) for states in CrossEncoder(backbone)(a, b)]
        [(2, 5, 4), (2, 3, 4)]
    """

    def __init__(
        self,
        backbone: keras.Model,
        pad_id: int | None = None,
        separator_id: int | None = None,
        pooled: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if pad_id is None and "Roberta" in type(backbone).__name__:
            raise ValueError(
                "RoBERTa's special ids are not BERT's. Give `pad_id=1, separator_id=2`. "
                f"Received: backbone={type(backbone).__name__}, pad_id=None"
            )
        self.backbone = backbone
        self.pad_id = pad_id or 0
        self.separator_id = separator_id
        self.pooled = pooled
        self.built = True

    def call(self, a_ids: Tensor, b_ids: Tensor, training: bool = False) -> Any:
        a_mask, b_mask = ops.not_equal(a_ids, self.pad_id), ops.not_equal(b_ids, self.pad_id)
        a_ids, a_length = left_aligned(a_ids, a_mask, self.pad_id)
        b_ids, a_length = left_aligned(b_ids, b_mask, self.pad_id)[0], a_length[:, None]
        outputs = self.backbone(self._joined(a_ids, b_ids, a_length), training=training)
        if self.pooled:
            return ops.cast(outputs["pooled_output"], self.compute_dtype)

        states = ops.cast(_sequence(outputs), self.compute_dtype)
        b_start = ops.maximum(a_length - 1, 0) if self.separator_id is None else a_length
        own_position = real_before(b_mask)
        b_position = ops.where(ops.logical_and(b_mask, own_position > 0), b_start + own_position, 0)
        return (
            with_mask(zero_padding(choose(states, real_before(a_mask)), a_mask), a_mask),
            with_mask(zero_padding(choose(states, b_position), b_mask), b_mask),
        )

    def _joined(self, a_ids: Tensor, b_ids: Tensor, a_length: Tensor) -> dict[str, Tensor]:
        """The backbone's inputs."""
        second = b_ids[:, 1:]
        if self.separator_id is not None:
            separator = ops.where(b_ids[:, :1] == self.pad_id, b_ids[:, :1], self.separator_id)
            second = ops.concatenate([separator, second], axis=1)
        a_size = ops.shape(a_ids)[1]
        position = ops.arange(a_size + ops.shape(second)[1], dtype="int32")[None]
        in_b = position >= a_length
        both = ops.concatenate([a_ids, second, ops.zeros_like(a_ids) + self.pad_id], axis=1)
        ids = choose(both, ops.where(in_b, position - a_length + a_size, position))
        is_real = ops.not_equal(ids, self.pad_id)
        inputs = {"token_ids": ids, "padding_mask": is_real, "segment_ids": in_b}
        return {name: ops.cast(inputs[name], "int32") for name in self.backbone.input}

    def compute_output_spec(self, a_ids: Tensor, b_ids: Tensor, training: bool = False) -> Any:
        outputs, dtype = self.backbone.output, self.compute_dtype
        if self.pooled:
            return keras.KerasTensor((a_ids.shape[0], outputs["pooled_output"].shape[-1]), dtype)
        width = _sequence(outputs).shape[-1]
        return tuple(
            with_mask(
                keras.KerasTensor((*ids.shape, width), dtype), ops.not_equal(ids, self.pad_id)
            )
            for ids in (a_ids, b_ids)
        )

    def get_config(self) -> dict[str, Any]:
        backbone = shared_config(self.backbone)
        own = {"pad_id": self.pad_id, "separator_id": self.separator_id, "pooled": self.pooled}
        return super().get_config() | own | {"backbone": backbone}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**upgraded_cross_encoder(config) | {"backbone": backbone})


def _sequence(outputs: Any) -> Tensor:
    return outputs["sequence_output"] if isinstance(outputs, dict) else outputs
