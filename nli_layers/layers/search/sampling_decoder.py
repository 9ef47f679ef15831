"""Random sequences from any step function."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from nli_layers.layers.arguments import check_settings
from nli_layers.layers.indexing import choose
from nli_layers.layers.masking import Tensor, max_along
from nli_layers.layers.search.hypotheses import Hypotheses, best_of, highest
from nli_layers.layers.search.loop import Extended, NextToken, Search, SearchState
from nli_layers.layers.search.step import Step, check_batch, log_probabilities


@keras.saving.register_keras_serializable(package="nli_layers")
class SamplingDecoder(Search):
    """Draws sequences, with the step, the constraints and the result of `BeamSearchDecoder`.

    The constraints apply first, then `temperature`, `top_k` and `top_p`, in that order. These
    three shape the draw alone: a sample scores what the beam search would give it.

    Args:
        temperature: Divides the log-probabilities. Below 1, likely tokens gain.
        top_k: Draws among so many of the likeliest tokens; 0 for all.
        top_p: Draws among the fewest likeliest tokens that hold this share of the probability
            (Holtzman and others 2020).
        num_samples: How many independent sequences to draw for each row.
        seed: Two layers with one seed give the same samples. Each call draws new ones. A layer
            that is made inside compiled code needs a `SeedGenerator` that was made outside it.
        step, start_id, end_id, max_length, **kwargs: See `Search`.

    Call arguments:
        state, constants, prefix, prefix_mask, prefix_read: See `Search`.
        uniforms: Your own random numbers in [0, 1), `[batch, num_samples, max_length]`. With
            them, a row's samples depend on that row alone.

    Returns:
        `Hypotheses`, with `num_samples` for each row, the best first.

    Example:
        >>> table = keras.ops.log(keras.ops.array([[0.0, 0.1, 0.9], [1, 1, 1], [0.0, 0.8, 0.2]]))
        >>> def step(ids, state, constants):
        ...     return keras.ops.take(table, ids, axis=0), state
        >>> sample = SamplingDecoder(step, 0, 1, max_length=4, top_p=0.7, num_samples=2)
        >>> keras.ops.convert_to_numpy(sample(keras.ops.zeros((1, 1))).ids).tolist()
        [[[2, 1, 0, 0], [2, 1, 0, 0]]]
    """

    def __init__(
        self,
        step: Step | Callable[..., Any],
        start_id: int,
        end_id: int | Sequence[int],
        max_length: int,
        temperature: float = 1.0,
        top_k: int | None = 0,
        top_p: float | None = 1.0,
        num_samples: int = 1,
        seed: int | keras.random.SeedGenerator | None = None,
        **kwargs: Any,
    ) -> None:
        top_k, top_p = top_k or 0, 1.0 if top_p is None else top_p
        check_settings(
            temperature=(temperature, temperature > 0, "above 0; top_k=1 is greedy search"),
            top_k=(top_k, top_k >= 0, "at least 0"),
            top_p=(top_p, 0 < top_p <= 1, "above 0 and at most 1"),
            num_samples=(num_samples, num_samples >= 1, "at least 1"),
        )
        super().__init__(
            step,
            start_id,
            end_id,
            max_length,
            width=num_samples,
            num_best=num_samples,
            **kwargs,
        )
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p
        self.num_samples = num_samples
        if isinstance(seed, keras.random.SeedGenerator):
            self.seed, self.seed_generator = None, seed
        else:
            self.seed, self.seed_generator = seed, keras.random.SeedGenerator(seed)

    def call(
        self,
        state: Any,
        constants: Any = None,
        prefix: Tensor | None = None,
        prefix_mask: Tensor | None = None,
        prefix_read: Any = None,
        uniforms: Tensor | None = None,
    ) -> Hypotheses:
        if uniforms is None:
            # Before the loop, since JAX cannot draw from a layer's seed inside one.
            shape = (check_batch(state, constants, prefix), self.num_samples, self.max_length)
            uniforms = keras.random.uniform(shape, dtype="float32", seed=self.seed_generator)
        uniforms = ops.cast(uniforms, "float32")
        return self._search(state, constants, prefix, prefix_mask, prefix_read, uniforms)

    def _first_scores(self) -> list[float]:
        return [0.0] * self.num_samples

    def _advance(self, rows: SearchState, token: NextToken) -> tuple[Extended, Hypotheses]:
        """Each sample goes on from itself."""
        totals, ids = self._totals(rows.live, *self._draw(token.log_probs, token.uniform), token)
        samples = self._appended(rows, totals, ids, token)
        return samples, best_of(rows.finished, self._scored(samples), self.num_samples)

    def _draw(self, log_probs: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """One token for each sample: its log-probability and its id, `[rows, 1]`."""
        tokens = None
        if self.top_k or self.top_p < 1:
            log_probs, tokens = highest(log_probs, self.top_k or ops.shape(log_probs)[1])
        weights = ops.exp(log_probabilities(log_probs / self.temperature))
        below = ops.cumsum(weights, axis=1)
        allowed = weights > 0
        if self.top_p < 1:
            allowed = ops.logical_and(allowed, below - weights < self.top_p)
        below = ops.where(allowed, below, 0.0)
        drawn = (1 - uniform[:, None]) * max_along(below, axis=1, keepdims=True)
        chosen = ops.cast(ops.argmax(ops.cast(below >= drawn, "int32"), axis=1), "int32")[:, None]
        return choose(log_probs, chosen), chosen if tokens is None else choose(tokens, chosen)

    def get_config(self) -> dict[str, Any]:
        names = ("temperature", "top_k", "top_p", "num_samples", "seed")
        own = {name: getattr(self, name) for name in names}
        return super().get_config() | self._shared_config() | own
