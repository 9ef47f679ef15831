"""A decoder around a recurrent cell, with or without attention."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import keras
from keras import ops

from nli_layers.layers.alignment.masked_pooling import mean_pool
from nli_layers.layers.arguments import shared_config
from nli_layers.layers.attention.bahdanau_attention import BahdanauAttention, preceding_positions
from nli_layers.layers.attention.memory_attention import MemoryAttention
from nli_layers.layers.decoders.cells import (
    INDEX,
    fixed_dropout,
    output_width,
    over_positions,
    run_cells,
    state_sizes,
)
from nli_layers.layers.decoders.decoder import Decoder, Encoded
from nli_layers.layers.indexing import by_row, rows_for_each, side_by_side
from nli_layers.layers.masking import Shape, Tensor

CELLS = {"gru": keras.layers.GRUCell, "lstm": keras.layers.LSTMCell}

# From a query to the context and the weights.
_Attend = Callable[[Tensor], tuple[Tensor, Tensor]]


class _State(NamedTuple):
    cell: tuple[Tensor, ...]
    output: Tensor
    context: Tensor
    weights: Tensor
    coverage: Tensor


class _Constants(NamedTuple):
    memory: Tensor
    keys: Tensor
    preceding: Tensor
    source_ids: Tensor


class _Loop(NamedTuple):
    state: _State
    guess: Tensor


@keras.saving.register_keras_serializable(package="nli_layers")
class RecurrentDecoder(Decoder):
    """A `Decoder` around a recurrent cell, whose first state is `tanh(dense(summary))`.

    Args:
        embedding, **kwargs: See `Decoder`.
        units: The width of a `"gru"` or an `"lstm"`.
        cell: One of those names, or any Keras cell; several in a list or in `StackedRNNCells`.
            Each cell's first state comes from `summary`, and any further ones start at zero.
        attention: A `BahdanauAttention` or a `LuongAttention`; or None, to rely on `summary`.
        attend_first: If true, the previous state attends, and that context enters the cell beside
            the token (Bahdanau and others 2015). If false, the last step's context enters the
            cell, and the new state attends (Luong and others 2015).

    Example:
        >>> embedding = keras.layers.Embedding(11, 4)
        >>> decoder = RecurrentDecoder(embedding, 6, attention=BahdanauAttention(5), pointer=True)
        >>> ids, memory = keras.ops.ones((2, 3), "int32"), keras.ops.ones((2, 7, 8))
        >>> source_ids = keras.ops.ones((2, 7), "int32")
        >>> [tuple(output.shape) for output in decoder(ids, memory, source_ids, memory[:, 0])]
        [(2, 3, 18), (2, 3, 7)]
    """

    def __init__(
        self,
        embedding: keras.layers.Embedding,
        units: int | None = None,
        cell: str | keras.layers.Layer | list[keras.layers.Layer] = "gru",
        attention: MemoryAttention | None = None,
        attend_first: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(embedding, **kwargs)
        if isinstance(cell, str) and (cell not in CELLS or not isinstance(units, int)):
            raise ValueError(
                f"`cell` must be a Keras cell, or one of {list(CELLS)} with its `units`. "
                f"Received: cell={cell!r}, units={units!r}"
            )
        if attention is not None and not isinstance(attention, MemoryAttention):
            raise ValueError(
                "`attention` must be a `BahdanauAttention` or a `LuongAttention` of nli_layers. "
                f"Received: attention={type(attention).__name__}"
            )
        if self.pointer and attention is None:
            raise ValueError("A pointer needs `attention`. Received: pointer=True, attention=None")
        self.units, self.attend_first = units, attend_first
        self.cell_name = cell if isinstance(cell, str) else None
        if isinstance(cell, str):
            cell = CELLS[cell](units, dtype=self.dtype_policy)
        elif isinstance(cell, list | tuple):
            cell = keras.layers.StackedRNNCells(list(cell), dtype=self.dtype_policy)
        self.attention = attention
        first_sizes = sum(sizes[0] for sizes in state_sizes(cell))
        self.bridge = keras.layers.Dense(first_sizes, "tanh", dtype=self.dtype_policy)
        self.cell = cell

    def build(self, memory_shape: tuple[Any, ...], summary_shape: Shape | None = None) -> None:
        self.context_width = memory_shape[-1] if self.attention else 0
        self.bridge.build(summary_shape or (None, memory_shape[-1]))
        if not self.cell.built:
            self.cell.build((None, self.embedding.output_dim + self.context_width))
        width = output_width(self.cell)
        if self.attention and not self.attention.built:
            self.attention.build((None, width), memory_shape)
        self._build_output(width + self.context_width + self.embedding.output_dim)

    @property
    def _follows_copies(self) -> bool:
        return isinstance(self.attention, BahdanauAttention) and self.attention.follow_copies

    @property
    def _needs_source_ids(self) -> bool:
        return self.pointer or self._follows_copies

    def _start(self, source: Encoded, max_length: Any) -> tuple[_State, _Constants]:
        memory, source_ids, summary = source
        mask = ops.not_equal(source_ids, 0)
        hidden = self.bridge(mean_pool(memory, mask) if summary is None else summary)

        def zeros(width: int) -> Tensor:
            return ops.zeros((ops.shape(memory)[0], width), self.compute_dtype)

        states, start = [], 0
        for first, *others in state_sizes(self.cell):
            output, start = hidden[:, start : start + first], start + first
            states += [output, *map(zeros, others)]
        if output.shape[-1] != output_width(self.cell):
            output = zeros(output_width(self.cell))
        nothing = ops.zeros_like(source_ids, dtype="float32")
        state = _State(tuple(states), output, zeros(self.context_width), nothing, nothing)
        keys = self.attention.project_keys(memory) if self.attention else memory[:, :, :0]
        preceding = preceding_positions(mask) if self._follows_copies else source_ids[:, :0]
        return state, _Constants(memory, keys, preceding, source_ids)

    def _with_room(self, state: Any, length: Any) -> Any:
        return state

    def _advance(self, ids: Tensor, state: Any, constants: Any) -> tuple[Tensor, _State, Tensor]:
        # A loaded model has kept these as plain tuples.
        state, constants = _State(*state), _Constants(*constants)
        embedded, batch = self._embed(ids), ops.shape(constants.memory)[0]

        def attend(query: Tensor) -> tuple[Tensor, Tensor]:
            beam = rows_for_each(ids, batch)
            own = (by_row(x, batch, beam) for x in (query, ids, state.weights, state.coverage))
            context, weights = self._attend(constants, None, *own)
            return side_by_side(context), side_by_side(weights)

        state = self._read(embedded, state, attend, False)
        return _features(state, embedded), state, state.weights

    def _attend(
        self,
        constants: _Constants,
        keep: Tensor | None,
        query: Tensor,
        ids: Tensor,
        previous_weights: Tensor,
        coverage: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The last four arguments may have a `beam` axis after the batch."""
        assert self.attention is not None
        source_ids = constants.source_ids
        cues = {"coverage": coverage} if isinstance(self.attention, BahdanauAttention) else {}
        if self._follows_copies:
            own_ids = source_ids[:, None] if len(ids.shape) == 2 else source_ids
            cues |= {
                "previous_weights": previous_weights,
                "written": ops.equal(own_ids, ops.expand_dims(ids, -1)),
                "preceding": constants.preceding,
            }
        mask = ops.not_equal(source_ids, 0)
        return self.attention(
            query,
            constants.memory,
            memory_mask=mask,
            keys=constants.keys,
            keep=keep,
            training=False,
            **cues,
        )

    def _read(self, embedded: Tensor, state: _State, attend: _Attend, training: bool) -> _State:
        """The state after one more token."""
        context, weights = state.context, state.weights
        if self.attention and self.attend_first:
            context, weights = attend(state.output)
        inputs = ops.concatenate([embedded, context], axis=-1)
        output, cell = run_cells(self.cell, inputs, state.cell, training)
        if self.attention and not self.attend_first:
            context, weights = attend(output)
        return _State(cell, output, context, weights, state.coverage + weights)

    def _unroll(
        self, previous_ids: Tensor, source: Encoded, use_truth: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor]:
        first, constants = self._start(source, 0)
        constants = constants._replace(preceding=ops.cast(constants.preceding, INDEX))
        truth = ops.cast(ops.transpose(previous_ids), INDEX)  # [target, batch]
        # Everything random is drawn before the loop.
        shape, keep = ops.shape(truth), None
        if self.attention and self.attention.dropout and training:
            keep = self.attention.draw_dropout((*shape, ops.shape(first.weights)[1]), training)
        # The embedded tokens or, where those are not known yet, what dropout makes of ones.
        inputs = self._embed(truth)
        inputs = self.drop(
            inputs if use_truth is None else ops.ones_like(inputs), training=training
        )

        def advance(position: Tensor, loop: _Loop) -> tuple[Tensor, _Loop]:
            ids, guess = ops.take(truth, position, axis=0), loop.guess
            embedded = ops.take(inputs, position, axis=0)
            if use_truth is not None:
                ids = ops.where(ops.take(use_truth, position, axis=1), ids, guess)
                embedded = embedded * self._embed(ids)
            kept = None if keep is None else ops.take(keep, position, axis=0)
            cues = (ids, loop.state.weights, loop.state.coverage)
            state = self._read(
                embedded,
                loop.state,
                lambda query: self._attend(constants, kept, query, *cues),
                training,
            )
            features = _features(state, embedded)
            if use_truth is not None:
                log_probs = self._log_probs(features, state.weights, constants.source_ids, False)
                # TensorFlow's `ops.argmax` would copy the log-probabilities to the host.
                guess = ops.cast(ops.top_k(log_probs, 1)[1], INDEX)[:, 0]
            output = ops.concatenate([ops.cast(features, "float32"), state.weights], axis=-1)
            return output, _Loop(state, guess)

        embedded = ops.zeros_like(inputs[0])
        cell_inputs = ops.concatenate([embedded, first.context], axis=-1)
        with fixed_dropout(self.cell, cell_inputs, first.cell, training):
            outputs = over_positions(advance, _Loop(first, truth[0]), previous_ids)
        width = _features(first, embedded).shape[-1]
        return ops.cast(outputs[..., :width], self.compute_dtype), outputs[..., width:]

    def get_config(self) -> dict[str, Any]:
        cell = self.cell_name or shared_config(self.cell)
        own = {"units": self.units, "cell": cell, "attend_first": self.attend_first}
        attention = shared_config(self.attention)
        return super().get_config() | own | {"attention": attention}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        attention = keras.saving.deserialize_keras_object(config["attention"])
        cell = keras.saving.deserialize_keras_object(config["cell"])
        return super().from_config(config | {"attention": attention, "cell": cell})


def _features(state: _State, embedded: Tensor) -> Tensor:
    return ops.concatenate([state.output, state.context, embedded], axis=-1)
