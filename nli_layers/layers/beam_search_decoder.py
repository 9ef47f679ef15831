"""Batched beam search over any step function."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from nli_layers.layers.hypotheses import Hypotheses, highest
from nli_layers.layers.masking import IMPOSSIBLE, Tensor
from nli_layers.layers.search import Search
from nli_layers.layers.search_arguments import check_settings
from nli_layers.layers.step import Step


@keras.saving.register_keras_serializable(package="nli_layers")
class BeamSearchDecoder(Search):
    """Finds each row's best sequences, in a `keras.ops.while_loop`.

    Each step keeps the `beam_width` likeliest extensions. Those that end move to a list of their
    own and are never extended, so width 1 is greedy search. The search stops once no live
    sequence could enter the `num_best`, even if all its further tokens were certain.

    Args:
        beam_width: How many extensions each step keeps.
        num_best: How many sequences to return, at most `beam_width`.
        refill: Whether the next best extensions take the places of those that end, as in
            transformers. Under a length penalty, that can find better sequences.
        step, start_id, end_id, max_length and the others: See `Search`, which also gives the
            score and the call arguments.

    Returns:
        `Hypotheses`, with `num_best` for each row.

    Example:
        >>> table = keras.ops.log(keras.ops.array([[0.0, 0.1, 0.9], [1, 1, 1], [0.0, 0.8, 0.2]]))
        >>> def step(ids, state, constants):
        ...     return keras.ops.take(table, ids, axis=0), state
        >>> search = BeamSearchDecoder(step, start_id=0, end_id=1, max_length=4, beam_width=2)
        >>> keras.ops.convert_to_numpy(search(keras.ops.zeros((1, 1))).ids).tolist()
        [[[2, 1, 0, 0]]]
    """

    def __init__(
        self,
        step: Step | Callable[..., Any],
        start_id: int,
        end_id: int | Sequence[int],
        max_length: int,
        beam_width: int = 4,
        num_best: int = 1,
        min_length: int = 0,
        length_penalty: float = 0.0,
        length_form: str = "power",
        coverage_penalty: float = 0.0,
        no_repeat_ngram: int = 0,
        banned_ids: Sequence[int] = (),
        return_attention: bool = False,
        refill: bool = False,
        **kwargs: Any,
    ) -> None:
        check_settings(
            beam_width=(beam_width, beam_width >= 1, "at least 1"),
            num_best=(num_best, 1 <= num_best <= beam_width, f"from 1 to {beam_width=}"),
        )
        super().__init__(
            step,
            start_id,
            end_id,
            max_length,
            width=beam_width,
            num_best=num_best,
            refill=refill,
            min_length=min_length,
            length_penalty=length_penalty,
            length_form=length_form,
            coverage_penalty=coverage_penalty,
            no_repeat_ngram=no_repeat_ngram,
            banned_ids=banned_ids,
            return_attention=return_attention,
            **kwargs,
        )
        self.beam_width = beam_width

    def call(
        self,
        state: Any,
        constants: Any = None,
        prefix: Tensor | None = None,
        prefix_mask: Tensor | None = None,
        prefix_read: Any = None,
    ) -> Hypotheses:
        return self._search(state, constants, prefix, prefix_mask, prefix_read)

    def _first_scores(self) -> list[float]:
        # One live sequence, or the beam would fill with copies of it.
        return [0.0] + [IMPOSSIBLE] * (self.beam_width - 1)

    def _candidates(self, log_probs: Tensor, uniform: Tensor | None) -> tuple[Tensor, Tensor]:
        return highest(log_probs, self.beam_width + (len(self.end_ids) if self.refill else 0))

    def _survivors(self, totals: Tensor) -> Tensor:
        return ops.cast(ops.top_k(totals, self.beam_width)[1], "int32")

    def get_config(self) -> dict[str, Any]:
        own = {"beam_width": self.beam_width, "num_best": self.num_best, "refill": self.refill}
        return super().get_config() | self._shared_config() | own
