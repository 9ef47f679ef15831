"""Steps for keras-hub's language models, through the cached calls that their `generate` uses.

Those read one position for the whole batch. So all rows start at the end of the shortest prompt,
and the search feeds the longer ones their remaining tokens.
"""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import keras
from keras import ops

from nli_layers.layers.arguments import shared_config
from nli_layers.layers.indexing import left_aligned
from nli_layers.layers.masking import Tensor

Inputs = Tensor | Mapping[str, Tensor]

# Of a cache, `[batch, layers, 2, length, heads, width]`.
_LENGTH_AXIS = 3
_SEQ2SEQ_CACHE = ["encoder_token_ids", "encoder_padding_mask", "decoder_token_ids"]


class KerasHubStep(keras.layers.Layer):
    """A subclass's `start` gives the call arguments of the search."""

    def __init__(self, language_model: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.language_model = language_model
        self.max_positions = language_model.backbone.get_config().get("max_sequence_length")
        self.built = True

    def _within_reach(self, position: Tensor) -> Tensor:
        return ops.minimum(position, self.max_positions - 1) if self.max_positions else position

    def _nan_beyond_reach(self, logits: Tensor, position: Tensor) -> Tensor:
        if not self.max_positions:
            return logits
        nan = ops.where(position < self.max_positions, 0.0, float("nan"))
        return ops.cast(logits, "float32") + nan[:, None]

    def get_config(self) -> dict[str, Any]:
        model = shared_config(self.language_model)
        return super().get_config() | {"language_model": model}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model = keras.saving.deserialize_keras_object(config["language_model"])
        return cls(**config | {"language_model": model})


@keras.saving.register_keras_serializable(package="nli_layers")
class CausalStep(KerasHubStep):
    def start(self, inputs: Inputs, start_id: int, max_length: int) -> dict[str, Any]:
        refuse_wrong_cache(self.language_model)
        prefix, mask = ids_and_mask(inputs, "")
        ids, lengths = left_aligned(prefix, mask, start_id)
        _, cache = self.language_model._build_cache(ids)
        return _from_the_shortest(prefix, mask, lengths, cache, max_length)

    def call(self, ids: Tensor, state: Any, constants: None = None) -> tuple[Tensor, Any]:
        position, cache = state
        index = self._within_reach(ops.max(position, initial=0))
        logits, _, cache = self.language_model.call_with_cache(ids[:, None], cache, index)
        return self._nan_beyond_reach(logits[:, 0], position), (position + 1, cache)


@keras.saving.register_keras_serializable(package="nli_layers")
class Seq2SeqStep(KerasHubStep):
    def start(self, inputs: Inputs, start_id: int, max_length: int) -> dict[str, Any]:
        source, source_lengths = left_aligned(*ids_and_mask(inputs, "encoder_"), 0)
        source_mask = ops.arange(ops.shape(source)[1], dtype="int32") < source_lengths[:, None]
        if isinstance(inputs, Mapping) and "decoder_token_ids" in inputs:
            prefix, mask = ids_and_mask(inputs, "decoder_")
        else:
            prefix, mask = source[:, :1], ops.zeros_like(source_mask[:, :1])
        ids, lengths = left_aligned(prefix, mask, start_id)
        _, memory, cache, source_cache = self.language_model._build_cache(source, source_mask, ids)
        constants = {"constants": (memory, source_mask, source_cache)}
        return _from_the_shortest(prefix, mask, lengths, cache, max_length) | constants

    def call(self, ids: Tensor, state: Any, constants: Any) -> tuple[Tensor, Any]:
        (position, cache), (memory, source_mask, source_cache) = state, constants
        logits, _, cache, _ = self.language_model.call_decoder_with_cache(
            encoder_hidden_states=memory,
            encoder_padding_mask=source_mask,
            decoder_token_ids=ids[:, None],
            self_attention_cache=cache,
            self_attention_cache_update_index=self._within_reach(ops.max(position, initial=0)),
            cross_attention_cache=source_cache,
            cross_attention_cache_update_index=None,
        )
        return self._nan_beyond_reach(logits[:, 0], position), (position + 1, cache)


def step_class_of(language_model: keras.Model) -> type[CausalStep | Seq2SeqStep]:
    """keras-hub's models share no interface for their caches, but most follow one of two."""
    build_cache = getattr(language_model, "_build_cache", lambda: None)
    parameters = list(inspect.signature(build_cache).parameters)
    if parameters == ["token_ids"]:
        return CausalStep
    if parameters == _SEQ2SEQ_CACHE:
        return Seq2SeqStep
    raise ValueError(
        "`language_model` must be a keras-hub `CausalLM` or `Seq2SeqLM` that reads text alone, "
        "with a cache like Llama's or BART's. For another, give the search a step function. "
        f"Received: language_model={type(language_model).__name__}"
    )


def refuse_wrong_cache(language_model: keras.Model) -> None:
    if "GPTNeoX" in type(language_model.backbone).__name__:
        raise ValueError(
            "GPT-NeoX is not supported: keras-hub's cached call rotates each new token as if it "
            "were the first, so its scores would be wrong. "
            f"Received: language_model={type(language_model).__name__}"
        )


def ids_and_mask(inputs: Inputs, side: str) -> tuple[Tensor, Tensor | None]:
    if not isinstance(inputs, Mapping):
        return inputs, None
    if f"{side}token_ids" not in inputs:
        raise ValueError(f"`inputs` must hold `{side}token_ids`. Received: keys {list(inputs)}")
    return inputs[f"{side}token_ids"], inputs.get(f"{side}padding_mask")


def _from_the_shortest(
    prefix: Tensor, mask: Tensor | None, lengths: Tensor, cache: Tensor, max_length: int
) -> dict[str, Any]:
    read = ops.maximum(ops.min(lengths, initial=ops.shape(prefix)[1]) - 1, 0)
    room = [(0, max_length if axis == _LENGTH_AXIS else 0) for axis in range(len(cache.shape))]
    state = (ops.zeros_like(lengths) + read, ops.pad(cache, room))
    return {"state": state, "prefix": prefix, "prefix_mask": mask, "prefix_read": read}
