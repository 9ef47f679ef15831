"""A decoder's methods as layers, which is how a functional model can hold them."""

from typing import Any, Self

import keras

from nli_layers.layers.masking import Tensor
from nli_layers.layers.sharing import shared_config


class _Method(keras.layers.Layer):
    def __init__(self, decoder: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.decoder = decoder
        self.supports_masking = True
        self.built = True

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """The source's mask ends here."""

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"decoder": shared_config(self.decoder)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"decoder": keras.saving.deserialize_keras_object(config["decoder"])})


@keras.saving.register_keras_serializable(package="nli_layers")
class DecoderStart(_Method):
    """`Decoder.start`."""

    def call(
        self,
        memory: Tensor,
        source_ids: Tensor | None = None,
        summary: Tensor | None = None,
        memory_mask: Tensor | None = None,
        max_length: int = 0,
    ) -> tuple[Any, Any]:
        return self.decoder.start((memory, source_ids, summary), max_length, memory_mask)


@keras.saving.register_keras_serializable(package="nli_layers")
class DecoderLogLikelihood(_Method):
    """`Decoder.log_likelihood`."""

    def call(
        self,
        ids: Tensor,
        memory: Tensor,
        source_ids: Tensor | None = None,
        summary: Tensor | None = None,
        use_truth: Tensor | None = None,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        source = (memory, source_ids, summary)
        return self.decoder.log_likelihood(ids, source, use_truth, training, memory_mask)

    def compute_output_spec(
        self, ids: Tensor, memory: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        shape = (ids.shape[0], ids.shape[1] and ids.shape[1] - 1)
        attention = keras.KerasTensor((*shape, memory.shape[1]), "float32")
        return keras.KerasTensor(shape, "float32"), attention
