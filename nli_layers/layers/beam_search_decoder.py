"""Batched beam search over any step function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import keras
from keras import ops, tree

from nli_layers.layers.beam_scores import coverage_score, length_divisor, repeating_tokens
from nli_layers.layers.masking import IMPOSSIBLE, Tensor, mask_of, with_mask

# The log-probability of an end that is forced because no token is legal.
FORCED_END = -1e4


class Hypotheses(NamedTuple):
    """Sequences for each row; as a result, the best first.

    Attributes:
        ids: `[batch, n, max_length]`, with the end token if one was reached, then zeros.
        lengths: `[batch, n]`. The end token counts. Zero where fewer than `n` sequences exist.
        scores: `[batch, n]` in float32; -1e9 where the length is zero.
        attention: `[batch, n, max_length, source]`. The last axis is empty unless asked for.
    """

    ids: Tensor
    lengths: Tensor
    scores: Tensor
    attention: Tensor


class _Search(NamedTuple):
    position: Tensor
    # Their scores are plain sums of log-probabilities, and IMPOSSIBLE in an empty slot.
    live: Hypotheses
    finished: Hypotheses
    tokens: Tensor  # [batch, beam]
    coverage: Tensor  # [batch, beam, source]
    state: Any  # [batch * beam, ...]


def _possible(scores: Tensor) -> Tensor:
    return scores > IMPOSSIBLE / 2


def _choose(x: Tensor, choices: Tensor) -> Tensor:
    """`x[batch, choices[batch, n]]`, for `x` of shape `[batch, candidates, ...]`."""
    batch, candidates, *rest = ops.shape(x)
    rows = choices + candidates * ops.arange(batch, dtype="int32")[:, None]
    return ops.take(ops.reshape(x, (batch * candidates, *rest)), rows, axis=0)


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values, indices = ops.top_k(scores, count)
    return values, ops.cast(indices, "int32")


@keras.saving.register_keras_serializable(package="nli_layers")
class BeamSearchDecoder(keras.layers.Layer):
    """Finds each row's best sequences, in one `keras.ops.while_loop`.

    Each step keeps the `beam_width` likeliest extensions. Those that end move to a list of their
    own and are never extended, so width 1 is greedy search. A finished sequence scores

        Σ_t log p(ids[t]) / divisor(length) + coverage_penalty * Σ_j log min(coverage[j], 1)

    where the length counts the end token. The search stops once no live sequence could enter
    the `num_best`, even if all its further tokens were certain.

    Args:
        step: A layer or callable, `step(ids, state, constants)`, that returns `(logits, state)`
            or `(logits, state, attention)`. `ids` is `[rows]`, `logits` (or log-probabilities)
            `[rows, vocab]`, `attention` `[rows, source]` with zeros at padding. The state keeps
            its structure and shapes from step to step.
        start_id, end_id: The token fed first, and the token that finishes a sequence.
        max_length: A sequence of this length is finished as it stands.
        beam_width: How many extensions each step keeps.
        num_best: How many sequences to return, at most `beam_width`.
        min_length: How many tokens must come before the end token.
        length_penalty: The exponent α of the divisor; 0 ranks by probability.
        length_form: `"power"` for `length ** α`, or `"gnmt"` for `((5 + length) / 6) ** α`.
        coverage_penalty: The weight of the coverage term, which needs the attention.
        no_repeat_ngram: No run of this many tokens occurs twice in a sequence; 0 for no limit.
        banned_ids: Tokens never chosen. A sequence left with no legal token at all is ended,
            at a log-probability of -10,000.
        return_attention: Whether to keep each sequence's attention.

    Call arguments:
        state: Nested tensors `[batch, ...]`, which follow their sequences from step to step.
        constants: Optional nested tensors `[batch, ...]`, such as an encoder's memory. They are
            repeated for the beam once, with any Keras masks, and never reordered.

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
        step: Callable[..., Any],
        start_id: int,
        end_id: int,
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
        **kwargs: Any,
    ) -> None:
        # The step decides its own precision, and scores are float32 whatever that is.
        super().__init__(**kwargs | {"autocast": False})
        self.step = step
        self.start_id, self.end_id = start_id, end_id
        self.max_length, self.min_length = max_length, min_length
        self.beam_width, self.num_best = beam_width, num_best
        self.length_penalty, self.length_form = length_penalty, length_form
        self.coverage_penalty = coverage_penalty
        self.no_repeat_ngram = no_repeat_ngram
        self.banned_ids = tuple(banned_ids)
        self.return_attention = return_attention
        self.supports_masking = True
        for name, allowed, expected in (
            ("max_length", max_length >= 1, "at least 1"),
            ("beam_width", beam_width >= 1, "at least 1"),
            ("num_best", 1 <= num_best <= beam_width, f"from 1 to beam_width={beam_width}"),
            ("min_length", 0 <= min_length <= max_length, f"from 0 to max_length={max_length}"),
            ("length_penalty", length_penalty >= 0, "at least 0"),
            ("length_form", length_form in ("power", "gnmt"), '"power" or "gnmt"'),
            ("coverage_penalty", coverage_penalty >= 0, "at least 0"),
            ("no_repeat_ngram", no_repeat_ngram >= 0, "at least 0"),
        ):
            if not allowed:
                received = getattr(self, name)
                raise ValueError(f"`{name}` must be {expected}. Received: {name}={received!r}")

    def call(self, state: Any, constants: Any = None) -> Hypotheses:
        tensors = [x for x in tree.flatten((state, constants)) if x is not None]
        if not tensors:
            raise ValueError("`state` or `constants` must hold a tensor, to tell the batch size.")
        batch = ops.shape(tensors[0])[0]
        state, constants = tree.map_structure(self._for_each_beam, (state, constants))

        def advance(search: _Search) -> tuple[_Search]:
            outputs = self._run_step(search.tokens, search.state, constants)
            return (self._extend(search, *outputs),)

        # The first step runs before the loop: it builds the step's weights, which JAX cannot do
        # inside one, and tells the size of the attention.
        tokens = ops.full((batch, self.beam_width), self.start_id, "int32")
        log_probs, state, attention = self._run_step(tokens, state, constants)
        search = self._extend(self._start(tokens, attention), log_probs, state, attention)
        (search,) = ops.while_loop(self._can_improve, advance, (search,))

        best = search.finished
        real = ops.arange(self.max_length, dtype="int32") < best.lengths[:, :, None]
        return best._replace(
            ids=ops.where(real, best.ids, 0),
            attention=ops.where(real[:, :, :, None], best.attention, 0.0),
        )

    def _for_each_beam(self, x: Tensor | None) -> Tensor | None:
        if x is None:
            return None
        rows = ops.arange(ops.shape(x)[0] * self.beam_width, dtype="int32") // self.beam_width
        return with_mask(ops.take(x, rows, axis=0), self._for_each_beam(mask_of(x)))

    def _run_step(self, tokens: Tensor, state: Any, constants: Any) -> tuple[Tensor, Any, Tensor]:
        """Log-probabilities `[batch * beam, vocab]`, state, attention `[batch, beam, source]`."""
        batch, beam = ops.shape(tokens)
        logits, state, *extra = self.step(ops.reshape(tokens, (batch * beam,)), state, constants)
        logits = ops.cast(logits, "float32")
        possible = _possible(logits)
        log_probs = ops.log_softmax(ops.where(possible, logits, IMPOSSIBLE))
        if not (self.return_attention or self.coverage_penalty):
            attention = ops.zeros((batch, beam, 0), "float32")
        elif extra:
            source = ops.shape(extra[0])[1]
            attention = ops.reshape(ops.cast(extra[0], "float32"), (batch, beam, source))
        else:
            raise ValueError(
                "With `return_attention` or `coverage_penalty`, `step` must return "
                "(logits, state, attention). Received: two values"
            )
        return ops.where(possible, log_probs, IMPOSSIBLE), state, attention

    def _start(self, tokens: Tensor, attention: Tensor) -> _Search:
        batch, beam, source = ops.shape(attention)

        def empty(count: int, scores: Tensor) -> Hypotheses:
            shape = (batch, count, self.max_length)
            return Hypotheses(
                ids=ops.zeros(shape, "int32"),
                lengths=ops.zeros(shape[:2], "int32"),
                scores=ops.broadcast_to(ops.array(scores, "float32"), shape[:2]),
                attention=ops.zeros((*shape, source if self.return_attention else 0), "float32"),
            )

        return _Search(
            position=ops.zeros((), "int32"),
            # One live sequence, or the beam would fill with copies of it.
            live=empty(beam, [0.0] + [IMPOSSIBLE] * (self.beam_width - 1)),
            finished=empty(self.num_best, IMPOSSIBLE),
            tokens=tokens,
            coverage=ops.zeros_like(attention),
            state=None,
        )

    def _constrain(self, log_probs: Tensor, search: _Search) -> Tensor:
        rows, vocab = ops.shape(log_probs)
        token = ops.arange(vocab, dtype="int32")
        is_end = ops.equal(token, self.end_id)
        ruled_out = ops.logical_and(is_end, search.position < self.min_length)
        if self.banned_ids:
            banned = ops.any(ops.equal(token[:, None], ops.array(self.banned_ids, "int32")), axis=1)
            ruled_out = ops.logical_or(ruled_out, banned)
        if 0 < self.no_repeat_ngram <= self.max_length:
            ids = ops.reshape(search.live.ids, (rows, self.max_length))
            repeats = repeating_tokens(ids, search.position, self.no_repeat_ngram, vocab)
            ruled_out = ops.logical_or(ruled_out, repeats)
        log_probs = ops.where(ruled_out, IMPOSSIBLE, log_probs)
        stuck = ops.logical_not(_possible(ops.max(log_probs, axis=1, keepdims=True)))
        return ops.where(ops.logical_and(stuck, is_end), FORCED_END, log_probs)

    def _extend(self, search: _Search, log_probs: Tensor, state: Any, attention: Tensor) -> _Search:
        batch, beam = ops.shape(search.tokens)
        vocab = ops.shape(log_probs)[1]
        totals = self._constrain(log_probs, search) + ops.reshape(search.live.scores, (-1, 1))
        totals, chosen = _best(ops.reshape(totals, (batch, beam * vocab)), self.beam_width)
        parents, tokens = chosen // vocab, chosen % vocab

        length = search.position + 1
        here = ops.equal(ops.arange(self.max_length, dtype="int32"), search.position)
        ids = ops.where(here, tokens[:, :, None], _choose(search.live.ids, parents))
        history, coverage = search.live.attention, search.coverage
        if self.return_attention:
            history = _choose(ops.where(here[:, None], attention[:, :, None], history), parents)
        scores = totals / length_divisor(length, self.length_penalty, self.length_form)
        if self.coverage_penalty:
            coverage = _choose(coverage + attention, parents)
            scores = scores + self.coverage_penalty * coverage_score(coverage)

        ends = ops.logical_or(ops.equal(tokens, self.end_id), length >= self.max_length)
        finishes = ops.logical_and(_possible(totals), ends)
        lives = ops.logical_and(_possible(totals), ops.logical_not(ends))
        newcomers = Hypotheses(
            ids, ops.where(finishes, length, 0), ops.where(finishes, scores, IMPOSSIBLE), history
        )
        pool = [ops.concatenate(x, axis=1) for x in zip(search.finished, newcomers, strict=True)]
        _, kept = _best(Hypotheses(*pool).scores, self.num_best)
        rows = ops.reshape(parents + beam * ops.arange(batch, dtype="int32")[:, None], (-1,))
        return _Search(
            position=length,
            live=Hypotheses(
                ids, ops.where(lives, length, 0), ops.where(lives, totals, IMPOSSIBLE), history
            ),
            finished=Hypotheses(*(_choose(field, kept) for field in pool)),
            tokens=tokens,
            coverage=coverage,
            state=tree.map_structure(
                lambda x: x if x is None else ops.take(x, rows, axis=0), state
            ),
        )

    def _can_improve(self, search: _Search) -> Tensor:
        # A sum can only fall, and the coverage term is at most zero; the divisor can still grow.
        divisor = length_divisor(self.max_length, self.length_penalty, self.length_form)
        could_win = search.live.scores / divisor > search.finished.scores[:, -1:]
        return ops.any(ops.logical_and(search.live.lengths > 0, could_win))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """`lengths` says what is real."""

    def get_config(self) -> dict[str, Any]:
        names = (
            *("start_id", "end_id", "max_length", "beam_width", "num_best", "min_length"),
            *("length_penalty", "length_form", "coverage_penalty", "no_repeat_ngram"),
            "return_attention",
        )
        step = keras.saving.serialize_keras_object(self.step)
        own = {name: getattr(self, name) for name in names}
        return super().get_config() | own | {"step": step, "banned_ids": list(self.banned_ids)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"step": keras.saving.deserialize_keras_object(config["step"])})
