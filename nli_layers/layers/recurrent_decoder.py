"""A GRU or LSTM decoder, with or without attention."""

from typing import Any, NamedTuple, Self

import keras
from keras import ops

from nli_layers.layers.bahdanau_attention import BahdanauAttention
from nli_layers.layers.decoder import Decoder, Encoded
from nli_layers.layers.masking import Shape, Tensor, zero_padding

CELLS = {"gru": keras.layers.GRUCell, "lstm": keras.layers.LSTMCell}


class _State(NamedTuple):
    cell: tuple[Tensor, ...]
    context: Tensor
    weights: Tensor
    coverage: Tensor


class _Constants(NamedTuple):
    memory: Tensor
    keys: Tensor
    source_ids: Tensor


class _Loop(NamedTuple):
    position: Tensor
    state: _State
    embedded: Tensor
    guess: Tensor


@keras.saving.register_keras_serializable(package="nli_layers")
class RecurrentDecoder(Decoder):
    """A `Decoder` around a recurrent cell, whose first state is `tanh(dense(summary))`.

    Args:
        embedding, **kwargs: See `Decoder`.
        units: The cell's width.
        cell: `"gru"` or `"lstm"`.
        attention: A `BahdanauAttention`, or None to rely on `summary` alone.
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
        units: int,
        cell: str = "gru",
        attention: BahdanauAttention | None = None,
        attend_first: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(embedding, **kwargs)
        if cell not in CELLS:
            raise ValueError(f"`cell` must be one of {list(CELLS)}. Received: cell={cell!r}")
        if self.pointer and attention is None:
            raise ValueError("A pointer needs `attention`. Received: pointer=True, attention=None")
        self.units, self.cell_name, self.attend_first = units, cell, attend_first
        self.attention = attention
        self.bridge = keras.layers.Dense(units, "tanh", dtype=self.dtype_policy)
        self.cell = CELLS[cell](units, dtype=self.dtype_policy)

    def build(self, memory_shape: tuple[Any, ...], summary_shape: Shape) -> None:
        self.context_width = memory_shape[-1] if self.attention else 0
        self.bridge.build(summary_shape)
        self.cell.build((None, self.embedding.output_dim + self.context_width))
        if self.attention and not self.attention.built:
            self.attention.build((None, self.units), memory_shape)
        self._build_output(self.units + self.context_width + self.embedding.output_dim)

    def start(self, source: Encoded, max_length: int = 0) -> tuple[_State, _Constants]:
        hidden = self.bridge(source.summary)
        cell = (hidden, ops.zeros_like(hidden)) if self.cell_name == "lstm" else (hidden,)
        mask = ops.not_equal(source.source_ids, 0)
        memory = zero_padding(ops.cast(source.memory, self.compute_dtype), mask)
        keys = self.attention.project_keys(memory) if self.attention else memory[:, :, :0]
        context = ops.zeros((ops.shape(memory)[0], self.context_width), self.compute_dtype)
        nothing = ops.zeros_like(source.source_ids, dtype="float32")
        return _State(cell, context, nothing, nothing), _Constants(memory, keys, source.source_ids)

    def _advance(
        self, ids: Tensor, state: _State, constants: _Constants
    ) -> tuple[Tensor, _State, Tensor]:
        embedded = self._embed(ids)
        state = self._read(ids, embedded, None, state, constants)
        return _features(state, embedded), state, state.weights

    def _read(
        self, ids: Tensor, embedded: Tensor, keep: Tensor | None, state: _State, source: _Constants
    ) -> _State:
        """The state after one more token."""

        def attend(query: Tensor) -> tuple[Tensor, Tensor]:
            if not self.attention:
                return state.context, state.weights
            return self.attention(
                query,
                source.memory,
                memory_mask=ops.not_equal(source.source_ids, 0),
                keys=source.keys,
                coverage=state.coverage,
                previous_weights=state.weights,
                written=ops.equal(source.source_ids, ids[:, None]),
                keep=keep,
                training=False,
            )

        def recur(context: Tensor) -> tuple[Tensor, ...]:
            inputs = ops.concatenate([embedded, context], axis=-1)
            return tuple(self.cell(inputs, list(state.cell), training=False)[1])

        if self.attend_first:
            context, weights = attend(state.cell[0])
            cell = recur(context)
        else:
            cell = recur(state.context)
            context, weights = attend(cell[0])
        return _State(cell, context, weights, state.coverage + weights)

    def _unroll(
        self, previous_ids: Tensor, source: Encoded, use_truth: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor]:
        first, constants = self.start(source)
        truth = ops.cast(ops.transpose(previous_ids), "int32")  # [target, batch]
        # Everything random is drawn before the loop.
        shape, keep = ops.shape(truth), None
        if self.attention and self.attention.dropout and training:
            keep = self.attention.draw_dropout((*shape, ops.shape(first.weights)[1]), training)
        # The embedded tokens or, where those are not known yet, what dropout makes of ones.
        inputs = self._embed(truth)
        inputs = self.drop(
            inputs if use_truth is None else ops.ones_like(inputs), training=training
        )

        def advance(loop: _Loop, embedded: Tensor) -> tuple[_Loop, _Loop]:
            ids, guess = ops.take(truth, loop.position, axis=0), loop.guess
            if use_truth is not None:
                ids = ops.where(ops.take(use_truth, loop.position, axis=1), ids, guess)
                embedded = embedded * self._embed(ids)
            kept = None if keep is None else ops.take(keep, loop.position, axis=0)
            state = self._read(ids, embedded, kept, loop.state, constants)
            if use_truth is not None:
                features = _features(state, embedded)
                log_probs = self._log_probs(features, state.weights, constants.source_ids, False)
                guess = ops.cast(ops.argmax(log_probs, axis=-1), "int32")
            return (_Loop(loop.position + 1, state, embedded, guess),) * 2

        # On TensorFlow, `scan` takes only one sequence of unknown length, and gives only outputs
        # that look like its carry.
        start = _Loop(ops.zeros((), "int32"), first, ops.zeros_like(inputs[0]), truth[0])
        _, steps = ops.scan(advance, start, inputs)
        features = _features(steps.state, steps.embedded)
        return ops.swapaxes(features, 0, 1), ops.swapaxes(steps.state.weights, 0, 1)

    def get_config(self) -> dict[str, Any]:
        own = {"units": self.units, "cell": self.cell_name, "attend_first": self.attend_first}
        attention = keras.saving.serialize_keras_object(self.attention)
        return super().get_config() | own | {"attention": attention}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        attention = keras.saving.deserialize_keras_object(config["attention"])
        return super().from_config(config | {"attention": attention})


def _features(state: _State, embedded: Tensor) -> Tensor:
    return ops.concatenate([state.cell[0], state.context, embedded], axis=-1)
