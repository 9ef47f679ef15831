"""Search and sampling for keras-hub's language models."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras

from nli_layers.layers.arguments import token_ids
from nli_layers.layers.masking import Tensor
from nli_layers.layers.pretrained.gpt2_step import GPT2Step, is_plain_gpt2
from nli_layers.layers.pretrained.keras_hub_steps import (
    KerasHubStep,
    Seq2SeqStep,
    refuse_wrong_cache,
    step_class_of,
)
from nli_layers.layers.search.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.search.hypotheses import Hypotheses
from nli_layers.layers.search.loop import Search


@keras.saving.register_keras_serializable(package="nli_layers")
class LanguageModelDecoder(keras.Model):
    """Goes on from prompts with a keras-hub `CausalLM` or `Seq2SeqLM`, and keeps its cache.

    It is a model, so `predict` runs it compiled. A row whose prompt and new tokens pass the
    backbone's `max_sequence_length` scores NaN.

    Args:
        language_model: A text model such as GPT-2, Llama, Mistral, Qwen, Gemma, BART or T5.
        end_id, max_length: See `Search`. `max_length` counts new tokens only.
        start_id: What an empty prompt stands for; by default the first `end_id`. A `Seq2SeqLM`
            needs it: it is the token that its decoder starts with, 2 for BART and 0 for T5.
        search: `BeamSearchDecoder` or `SamplingDecoder`.
        options: For `search`. A beam wider than one has `refill` on, as transformers' has.

    Call arguments:
        inputs: What the preprocessor's `generate_preprocess` gives. That is `token_ids` and
            `padding_mask` for a `CausalLM`. For a `Seq2SeqLM` it is `encoder_token_ids` and
            `encoder_padding_mask` and, if the targets have prompts, `decoder_token_ids` and
            `decoder_padding_mask`. Ids that have no padding may be given alone.

    Returns:
        `Hypotheses`, without the prompts.

    Example:
        >>> gpt2 = keras_hub.models.GPT2CausalLM.from_preset("gpt2_base_en")  # doctest: +SKIP
        >>> prompts = gpt2.preprocessor.generate_preprocess(["Once upon a"], 16)  # doctest: +SKIP
        >>> best = LanguageModelDecoder(gpt2, 50256, 20).predict(prompts)  # doctest: +SKIP
    """

    def __init__(
        self,
        language_model: keras.Model,
        end_id: int | Sequence[int],
        max_length: int,
        start_id: int | None = None,
        search: type[Search] = BeamSearchDecoder,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name, autocast=False)
        # A stored decoder comes with its step.
        step = language_model if isinstance(language_model, KerasHubStep) else _step(language_model)
        if start_id is None and isinstance(step, Seq2SeqStep):
            raise ValueError(
                "A `Seq2SeqLM` needs the token that its decoder starts with. "
                "Received: start_id=None"
            )
        if start_id is None:
            end_ids = token_ids("end_id", end_id)
            start_id = end_ids[0] if end_ids else 0
        if search is BeamSearchDecoder and options.get("beam_width") != 1:
            options = {"refill": True} | options
        self.search = search(step, start_id, end_id, max_length, **options)
        self.built = True

    def call(self, inputs: Tensor | Mapping[str, Tensor]) -> Hypotheses:
        search = self.search
        return search(**search.step.start(inputs, search.start_id, search.max_length))

    def compute_output_spec(self, inputs: Tensor | Mapping[str, Tensor]) -> Hypotheses:
        shape = (keras.tree.flatten(inputs)[0].shape[0], self.search.num_best)
        return Hypotheses(
            ids=keras.KerasTensor((*shape, self.search.max_length), "int32"),
            lengths=keras.KerasTensor(shape, "int32"),
            scores=keras.KerasTensor(shape, "float32"),
            attention=keras.KerasTensor((*shape, self.search.max_length, 0), "float32"),
        )

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "search": keras.saving.serialize_keras_object(self.search)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        search = keras.saving.deserialize_keras_object(config["search"])
        stored = {k: x for k, x in search.get_config().items() if k not in ("name", "step")}
        options: dict[str, Any] = stored | {
            "adjust": search.adjust,
            "search": type(search),
            "name": config["name"],
        }
        return cls(search.step, **options)


def _step(language_model: keras.Model) -> KerasHubStep:
    kind = GPT2Step if is_plain_gpt2(language_model) else step_class_of(language_model)
    refuse_wrong_cache(language_model)
    return kind(language_model)
