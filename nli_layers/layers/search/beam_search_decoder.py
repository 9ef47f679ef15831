"""Batched beam search over any step function: extend, prune, finish."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from nli_layers.layers.arguments import check_settings
from nli_layers.layers.indexing import choose, choose_each
from nli_layers.layers.masking import IMPOSSIBLE, Tensor, max_along
from nli_layers.layers.search.constraints import among
from nli_layers.layers.search.hypotheses import Hypotheses, best_of, highest, length_divisor
from nli_layers.layers.search.loop import Extended, NextToken, Search, SearchState
from nli_layers.layers.search.step import Step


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
            min_length=min_length,
            length_penalty=length_penalty,
            length_form=length_form,
            coverage_penalty=coverage_penalty,
            no_repeat_ngram=no_repeat_ngram,
            banned_ids=banned_ids,
            return_attention=return_attention,
            **kwargs,
        )
        self.beam_width, self.refill = beam_width, refill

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

    def _advance(self, rows: SearchState, token: NextToken) -> tuple[Extended, Hypotheses]:
        """One step of the search."""
        totals, ids = self._extend(rows.live, token)
        beam = self._prune(rows, totals, ids, token)
        finished = self._finish(beam, rows.finished)
        if self.refill:
            totals = ops.where(among(ids, self.end_ids), IMPOSSIBLE, totals)
            beam = self._prune(rows, totals, ids, token)
        return self._stop_if_beaten(beam, finished), finished

    def _extend(self, live: Hypotheses, token: NextToken) -> tuple[Tensor, Tensor]:
        """The candidates: each hypothesis with each of its likeliest tokens.

        Gives their summed log-probabilities and their last ids, `[batch, beam * k]`. No more than
        `beam_width` of one hypothesis's can survive, beside those that end.
        """
        k = self.beam_width + (len(self.end_ids) if self.refill else 0)
        return self._totals(live, *highest(token.log_probs, k), token)

    def _prune(self, rows: SearchState, totals: Tensor, ids: Tensor, token: NextToken) -> Extended:
        """Keeps the `beam_width` likeliest candidates, each with its parent's past."""
        survivors = ops.cast(ops.top_k(totals, self.beam_width)[1], "int32")
        parents = survivors // (ops.shape(totals)[1] // self.beam_width)
        live, coverage = rows.live._replace(ids=choose(rows.live.ids, parents)), rows.coverage
        if self.return_attention or self.coverage_penalty:
            attention, coverage = choose_each((live.attention, coverage), parents)
            live = live._replace(attention=attention)
        rows = rows._replace(live=live, coverage=coverage)
        totals, ids = choose_each((totals, ids), survivors)
        return self._appended(rows, totals, ids, token)._replace(parents=parents)

    def _finish(self, beam: Extended, finished: Hypotheses) -> Hypotheses:
        """Those of the beam that have ended compete with the ones that ended before."""
        return best_of(finished, self._scored(beam), self.num_best)

    def _stop_if_beaten(self, beam: Extended, finished: Hypotheses) -> Extended:
        """Empties a row's beam once none of its hypotheses could enter the `num_best`.

        A sum can only fall, unless `adjust` raises it, and the coverage term is at most zero. So
        the best that one can reach is its present sum over the divisor of the longest length.
        """
        if self.adjust is not None:
            return beam
        totals = ops.where(beam.ends, IMPOSSIBLE, beam.sequences.scores)
        divisor = length_divisor(self.max_length, self.length_penalty, self.length_form)
        could_win = max_along(totals, axis=1, keepdims=True) / divisor > finished.scores[:, -1:]
        totals = ops.where(could_win, totals, IMPOSSIBLE)
        return beam._replace(sequences=beam.sequences._replace(scores=totals))

    def get_config(self) -> dict[str, Any]:
        own = {"beam_width": self.beam_width, "num_best": self.num_best, "refill": self.refill}
        return super().get_config() | self._shared_config() | own
