"""The loop that beam search and sampling share: it runs the model, and applies the constraints.

How the hypotheses then go on is each search's own `_advance`.
"""

import abc
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import keras
from keras import ops, tree

from nli_layers.layers.arguments import check_settings, is_token_id, stored_callable, token_ids
from nli_layers.layers.indexing import (
    by_row,
    choose,
    flat_positions,
    side_by_side,
    take_groups,
)
from nli_layers.layers.masking import IMPOSSIBLE, Tensor, is_possible
from nli_layers.layers.search.constraints import (
    NO_TOKEN,
    among,
    are_numbers,
    penalise_repeats,
    with_forced_end,
    without_repeats,
    without_tokens,
)
from nli_layers.layers.search.hypotheses import (
    Hypotheses,
    coverage_score,
    length_divisor,
    no_hypotheses,
)
from nli_layers.layers.search.step import PlainStep, Prompts, Step, check_batch, lay_out
from nli_layers.migrations.configs import NO_SUCH_ID, upgraded_search


class SearchState(NamedTuple):
    """What changes in the loop. Its `ids` hold the prompts too."""

    # Their scores are plain sums of log-probabilities, and IMPOSSIBLE in an empty slot.
    live: Hypotheses
    finished: Hypotheses
    coverage: Tensor  # [batch, width, source]
    saw_nan: Tensor  # [batch]
    state: Any


class _Given(NamedTuple):
    """What each row brings to the loop."""

    constants: Any
    prompt_ends: Tensor  # [batch, 1]
    uniforms: Tensor | None  # [batch, width, max_length]


class NextToken(NamedTuple):
    """What the model and the constraints say of each hypothesis's next token."""

    log_probs: Tensor  # [rows, vocab]
    is_valid: Tensor  # [rows]: false where the model gave NaN
    column: Tensor  # Where it goes in `ids`.
    # `[batch, 1]`: how many new tokens a row has. Below zero, it is still fed its prompt.
    written: Tensor
    uniform: Tensor | None  # [rows]: a random number for each, if the search was given any


class Extended(NamedTuple):
    """`width` hypotheses for each row, one token longer."""

    sequences: Hypotheses  # with plain sums, and one length for each row
    coverage: Tensor
    ends: Tensor  # [batch, width]
    parents: Tensor | None = None  # [batch, width]; None if each goes on from itself


class Search(keras.layers.Layer, metaclass=abc.ABCMeta):
    """Extends `width` hypotheses for each row, and returns the `num_best` that have finished.

    A finished sequence, whose length counts the end token, scores

        Σ_t log p(ids[t]) / divisor(length) + coverage_penalty * Σ_j log min(coverage[j], 1)

    If the step gives NaN for any live hypothesis, all that row's scores are NaN.

    Args:
        step: One of our decoders; or a layer or callable, `step(ids, state, constants)`, that
            returns `(logits, state)` or `(logits, state, attention)`. `ids` is `[rows]`, `logits`
            (or log-probabilities) `[rows, vocab]`, `attention` `[rows, source]` with zeros at
            padding. The state keeps its structure and shapes from step to step.
        start_id: The token fed first where there is no prompt.
        end_id: The token that finishes a sequence, or a list of such tokens.
        max_length: A sequence with this many new tokens is finished as it stands.
        min_length: How many new tokens must come before an end token.
        length_penalty: The exponent α of the divisor; 0 ranks by probability.
        length_form: `"power"` for `length ** α`, or `"gnmt"` for `((5 + length) / 6) ** α`.
        coverage_penalty: The weight of the coverage term, which needs the attention.
        no_repeat_ngram: No run of this many tokens occurs twice in a sequence; 0 for no limit.
        banned_ids: Tokens never chosen. A sequence left with no legal token at all is ended,
            at a log-probability of -10,000.
        return_attention: Whether to keep each sequence's attention.
        repetition_penalty: Multiplies the log-probability of each token that a sequence holds.
        adjust: `adjust(log_probs, ids, position)` returns other log-probabilities, which are not
            normalised again. `ids[:, :position]` is each sequence so far, with its prompt; -1
            stands where there is no token.
        drop_finished: Whether rows that are done leave the batch, so that `step` and `adjust` see
            fewer and fewer. XLA needs fixed shapes: leave it off there. JAX ignores it.

    Call arguments:
        state: Nested tensors `[batch, ...]`, which follow their sequences from step to step.
        constants: Optional nested tensors `[batch, ...]`, such as an encoder's memory. They are
            repeated once, with any Keras masks, and never reordered.
        prefix, prefix_mask: Prompts to go on from, `[batch, length]`, and their real positions.
            The constraints see a prompt, and the result leaves it out.
        prefix_read: How many tokens of every prompt `state` has read; the search feeds it the
            rest. By default it has read all but each prompt's last.
    """

    def __init__(
        self,
        step: Step | Callable[..., Any],
        start_id: int,
        end_id: int | Sequence[int],
        max_length: int,
        *,
        width: int,
        num_best: int,
        min_length: int = 0,
        length_penalty: float = 0.0,
        length_form: str = "power",
        coverage_penalty: float = 0.0,
        no_repeat_ngram: int = 0,
        banned_ids: Sequence[int] = (),
        return_attention: bool = False,
        repetition_penalty: float = 1.0,
        adjust: Callable[..., Tensor] | None = None,
        drop_finished: bool = False,
        **kwargs: Any,
    ) -> None:
        # The step decides its own precision, and scores are float32 whatever that is.
        super().__init__(**kwargs | {"autocast": False})
        # `decoder.step` stands for the decoder, whose weights are then this layer's too.
        owner = step.__self__ if isinstance(step, types.MethodType) else None
        self.step: Any = owner if isinstance(owner, Step) and step == owner.step else step
        if not is_token_id(start_id):
            raise ValueError(
                "`start_id` must be one token id. To start each row with its own, call the "
                f"search with `prefix`. Received: start_id={start_id!r}"
            )
        self.start_id, self.end_ids = int(start_id), token_ids("end_id", end_id)
        self.max_length, self.min_length = max_length, min_length
        self.width, self.num_best = width, num_best
        self.length_penalty, self.length_form = length_penalty, length_form
        self.coverage_penalty, self.return_attention = coverage_penalty, return_attention
        self.no_repeat_ngram, self.repetition_penalty = no_repeat_ngram, repetition_penalty
        self.banned_ids = token_ids("banned_ids", banned_ids)
        self.adjust, self.drop_finished = adjust, drop_finished
        self._must_end = True
        self.supports_masking = True
        check_settings(
            end_id=(end_id, bool(self.end_ids), "at least one token id"),
            max_length=(max_length, max_length >= 1, "at least 1"),
            min_length=(min_length, 0 <= min_length <= max_length, f"from 0 to {max_length=}"),
            length_penalty=(length_penalty, length_penalty >= 0, "at least 0"),
            length_form=(length_form, length_form in ("power", "gnmt"), '"power" or "gnmt"'),
            coverage_penalty=(coverage_penalty, coverage_penalty >= 0, "at least 0"),
            no_repeat_ngram=(no_repeat_ngram, no_repeat_ngram >= 0, "at least 0"),
            repetition_penalty=(repetition_penalty, repetition_penalty > 0, "above 0"),
        )

    @abc.abstractmethod
    def _first_scores(self) -> list[float]:
        """Of the `width` empty hypotheses."""

    @abc.abstractmethod
    def _advance(self, rows: SearchState, token: NextToken) -> tuple[Extended, Hypotheses]:
        """The hypotheses after this step, and the best finished ones so far."""

    def _search(
        self,
        state: Any,
        constants: Any,
        prefix: Tensor | None,
        prefix_mask: Tensor | None,
        prefix_read: Any,
        uniforms: Tensor | None = None,
    ) -> Hypotheses:
        batch = check_batch(state, constants, prefix)
        if prefix is None:
            nothing = ops.zeros((batch, 1), "int32")
            prompts = Prompts(nothing[:, :0], ops.zeros((), "int32"), nothing[:, 0])
        else:
            prompts = lay_out(prefix, prefix_mask, prefix_read)
        ids = ops.pad(prompts.ids, ((0, 0), (0, self.max_length)), constant_values=NO_TOKEN)
        ids = ops.repeat(ids[:, None], self.width, axis=1)
        unread = 0 if prefix is None or prefix_read is None else ops.shape(prefix)[1]
        state, constants = self._model.branch(
            state, constants, self.width, unread + self.max_length
        )
        given = _Given(constants, prompts.ends[:, None], uniforms)

        # The first step runs before the loop: it builds the step's weights, which JAX cannot do
        # inside one, and tells the size of the attention.
        log_probs, state, attention = self._run_step(prompts.position, ids, state, constants)
        self._check_end_ids(log_probs.shape[1])
        rows = self._after_step(
            prompts.position, self._start(ids, attention), given, log_probs, state, attention
        )
        if self.drop_finished and ids.shape[0] != 1 and keras.backend.backend() != "jax":
            _, rows = self._run_open_rows(prompts.position + 1, rows, given)
        else:
            _, rows = self._run(prompts.position + 1, rows, given, leave_open=0)
        return self._result(rows, prompts.ends)

    @property
    def _model(self) -> Step:
        return self.step if isinstance(self.step, Step) else PlainStep(self.step)

    def _check_end_ids(self, vocab: int | None) -> None:
        if vocab is None or max(self.end_ids) < vocab:
            return
        if self._must_end:
            raise ValueError(
                f"`end_id` must be in the step's vocabulary, which has {vocab} tokens. "
                f"Received: end_id={max(self.end_ids)}"
            )
        self.end_ids = (NO_SUCH_ID,)

    def _start(self, ids: Tensor, attention: Tensor) -> SearchState:
        source = ops.shape(attention)[2] if self.return_attention else 0
        last = [IMPOSSIBLE] * self.num_best
        return SearchState(
            live=no_hypotheses(ids, self._first_scores(), self.max_length, source),
            finished=no_hypotheses(ids[:, : self.num_best], last, self.max_length, source),
            coverage=ops.zeros_like(attention),
            saw_nan=ops.zeros(ops.shape(ids)[:1], "bool"),
            state=None,
        )

    def _run(
        self, position: Tensor, rows: SearchState, given: _Given, leave_open: Any
    ) -> tuple[Tensor, SearchState]:
        """Steps on until at most `leave_open` rows can still improve."""

        def advance(position: Tensor, rows: SearchState) -> tuple[Tensor, SearchState]:
            outputs = self._run_step(position, rows.live.ids, rows.state, given.constants)
            return position + 1, self._after_step(position, rows, given, *outputs)

        def goes_on(_: Tensor, rows: SearchState) -> Tensor:
            return ops.sum(ops.cast(_is_open(rows), "int32")) > leave_open

        return ops.while_loop(goes_on, advance, (position, rows))

    def _run_open_rows(
        self, position: Tensor, rows: SearchState, given: _Given
    ) -> tuple[Tensor, SearchState]:
        """As `_run` to the end, on a smaller batch whenever a quarter of its rows are done."""
        batch = ops.shape(rows.saw_nan)[0]

        def run_some(position: Tensor, rows: SearchState) -> tuple[Tensor, SearchState]:
            is_open = _is_open(rows)
            chosen = ops.cast(ops.nonzero(is_open)[0], "int32")
            count = ops.shape(chosen)[0]
            some, their_given = take_groups((rows, given), chosen, batch)
            position, some = self._run(position, some, their_given, leave_open=count * 3 // 4)
            both = tree.map_structure(
                lambda old, new: old if old is None else ops.concatenate([old, new]), rows, some
            )
            among_some = batch + ops.cumsum(ops.cast(is_open, "int32")) - 1
            newest = ops.where(is_open, among_some, ops.arange(batch, dtype="int32"))
            return position, _shaped_like(rows, take_groups(both, newest, batch + count))

        return ops.while_loop(lambda _, rows: ops.any(_is_open(rows)), run_some, (position, rows))

    def _run_step(
        self, position: Tensor, ids: Tensor, state: Any, constants: Any
    ) -> tuple[Tensor, Any, Tensor]:
        """Log-probabilities `[rows, vocab]`, the state, and attention `[batch, width, source]`."""
        # At position 0 this reads a column that holds no token yet.
        last = _column(ids, ops.maximum(position - 1, 0))
        last = side_by_side(ops.where(last == NO_TOKEN, self.start_id, last))
        log_probs, state, *extra = self._model.step(last, state, constants)
        batch = ops.shape(ids)[0]
        if not (self.return_attention or self.coverage_penalty):
            return log_probs, state, ops.zeros((batch, self.width, 0), "float32")
        if not extra:
            raise ValueError(
                "With `return_attention` or `coverage_penalty`, `step` must return "
                "(logits, state, attention). Received: two values"
            )
        shape = (batch, self.width, ops.shape(extra[0])[1])
        return log_probs, state, ops.reshape(ops.cast(extra[0], "float32"), shape)

    def _constrain(
        self, log_probs: Tensor, ids: Tensor, position: Tensor, written: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log-probabilities that count; and `[rows]`, whether they are all numbers."""
        is_valid = are_numbers(log_probs)
        if self.repetition_penalty != 1:
            log_probs = penalise_repeats(log_probs, ids, position, self.repetition_penalty)
        if self.adjust is not None:
            log_probs = ops.cast(self.adjust(log_probs, ids, position), "float32")
            is_valid = ops.logical_and(is_valid, are_numbers(log_probs))
        if self.banned_ids:
            log_probs = without_tokens(log_probs, self.banned_ids)
        if self.min_length:
            is_short = ops.repeat(written < self.min_length, self.width, axis=0)
            log_probs = without_tokens(log_probs, self.end_ids, where=is_short)
        if self.no_repeat_ngram:
            log_probs = without_repeats(log_probs, ids, position, self.no_repeat_ngram)
        return log_probs, is_valid

    def _after_step(
        self,
        position: Tensor,
        rows: SearchState,
        given: _Given,
        log_probs: Tensor,
        state: Any,
        attention: Tensor,
    ) -> SearchState:
        written = position - given.prompt_ends
        here = ops.equal(ops.arange(self.max_length, dtype="int32"), written)  # [batch, target]
        log_probs, is_valid = self._constrain(
            log_probs, side_by_side(rows.live.ids), position, written
        )
        uniform = None
        if given.uniforms is not None:
            uniform = side_by_side(ops.sum(ops.where(here[:, None], given.uniforms, 0.0), axis=2))
        token = NextToken(log_probs, is_valid, position, written, uniform)

        is_valid = by_row(is_valid, ops.shape(written)[0], self.width)
        if self.return_attention or self.coverage_penalty:
            is_valid = ops.logical_and(is_valid, ops.all(ops.isfinite(attention), axis=2))
            attention = ops.where(written[:, :, None] >= 0, attention, 0.0)
            rows = rows._replace(coverage=rows.coverage + attention)
        if self.return_attention:
            history = ops.where(here[:, None, :, None], attention[:, :, None], rows.live.attention)
            rows = rows._replace(live=rows.live._replace(attention=history))

        new, finished = self._advance(rows, token)
        if new.parents is not None:
            state = self._model.follow(state, side_by_side(flat_positions(new.parents, self.width)))
        # A row that is done may step on beside the others. What it meets then does not count.
        is_nan = ops.any(ops.logical_and(is_possible(rows.live.scores), ~is_valid), axis=1)
        is_live = is_possible(new.sequences.scores) & ~(new.ends | is_nan[:, None])
        totals = ops.where(is_live, new.sequences.scores, IMPOSSIBLE)
        live = new.sequences._replace(lengths=rows.live.lengths, scores=totals)
        return SearchState(live, finished, new.coverage, rows.saw_nan | is_nan, state)

    def _totals(
        self, live: Hypotheses, log_probs: Tensor, ids: Tensor, token: NextToken
    ) -> tuple[Tensor, Tensor]:
        """From `[rows, k]` next tokens, best first, to `[batch, width * k]` sums and ids."""
        if self.end_ids != (NO_SUCH_ID,):
            log_probs, ids = with_forced_end(log_probs, ids, self.end_ids[0])
        log_probs = ops.where(token.is_valid[:, None], log_probs, IMPOSSIBLE)
        shape = (ops.shape(live.scores)[0], self.width * ops.shape(ids)[1])
        totals = log_probs + ops.reshape(live.scores, (-1, 1))
        return ops.reshape(totals, shape), ops.reshape(ids, shape)

    def _appended(
        self, rows: SearchState, totals: Tensor, ids: Tensor, token: NextToken
    ) -> Extended:
        """Each live hypothesis with one of `ids`, `[batch, width]`, once its prompt is read."""
        live, writes = rows.live, token.written >= 0
        is_next = ops.equal(ops.arange(ops.shape(live.ids)[2], dtype="int32"), token.column)
        sequences = Hypotheses(
            ids=ops.where(is_next & writes[:, :, None], ids[:, :, None], live.ids),
            lengths=ops.maximum(token.written + 1, 1),
            scores=ops.where(writes, totals, live.scores),
            attention=live.attention,
        )
        ends = (among(ids, self.end_ids) | (sequences.lengths >= self.max_length)) & writes
        return Extended(sequences, rows.coverage, ends)

    def _scored(self, new: Extended) -> Hypotheses:
        """Those that have just ended, with their final scores. The other slots are empty."""
        ids, length, totals, history = new.sequences
        scores = totals / length_divisor(length, self.length_penalty, self.length_form)
        if self.coverage_penalty:
            scores = scores + self.coverage_penalty * coverage_score(new.coverage)
        ends = new.ends & is_possible(totals)
        return Hypotheses(
            ids, ops.where(ends, length, 0), ops.where(ends, scores, IMPOSSIBLE), history
        )

    def _result(self, rows: SearchState, prompt_ends: Tensor) -> Hypotheses:
        best, steps = rows.finished, ops.arange(self.max_length, dtype="int32")
        ids = ops.swapaxes(choose(ops.swapaxes(best.ids, 1, 2), prompt_ends[:, None] + steps), 1, 2)
        real = steps < best.lengths[:, :, None]
        # JAX cannot differentiate the loop, and an export would try to.
        return Hypotheses(
            ids=ops.where(real, ids, 0),
            lengths=best.lengths,
            scores=ops.stop_gradient(ops.where(rows.saw_nan[:, None], float("nan"), best.scores)),
            attention=ops.stop_gradient(ops.where(real[:, :, :, None], best.attention, 0.0)),
        )

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """`lengths` says what is real."""

    def _shared_config(self) -> dict[str, Any]:
        names = (
            *("start_id", "max_length", "min_length", "length_penalty", "length_form"),
            *("coverage_penalty", "no_repeat_ngram", "return_attention", "repetition_penalty"),
            "drop_finished",
        )
        return {name: getattr(self, name) for name in names} | {
            "step": stored_callable("step", self.step),
            "adjust": stored_callable("adjust", self.adjust),
            "end_id": list(self.end_ids),
            "banned_ids": list(self.banned_ids),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config, must_end = upgraded_search(config)
        callables = {
            x: keras.saving.deserialize_keras_object(config[x]) for x in ("step", "adjust")
        }
        search = cls(**config | callables)
        search._must_end = must_end
        return search


def _is_open(rows: SearchState) -> Tensor:
    return ops.any(is_possible(rows.live.scores), axis=1)


def _column(ids: Tensor, position: Tensor) -> Tensor:
    return ops.take(ids, position[None], axis=2)[:, :, 0]


def _shaped_like(old: Any, new: Any) -> Any:
    """`new`, with the static shapes that a loop's variables must keep."""
    return tree.map_structure(
        lambda a, b: b if b is None else ops.reshape(b, ops.shape(a)), old, new
    )
