"""A Transformer decoder, with a cache for going token by token."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops, tree

from nli_layers.layers.decoders.decoder import Decoder, Encoded
from nli_layers.layers.decoders.transformer_encoder import (
    KeysValues,
    TransformerBlock,
    with_positions,
)
from nli_layers.layers.indexing import by_row, rows_for_each, side_by_side
from nli_layers.layers.masking import Shape, Tensor


class _State(NamedTuple):
    position: Tensor  # [batch]
    caches: tuple[KeysValues, ...]


class _Constants(NamedTuple):
    memories: tuple[KeysValues, ...]
    source_ids: Tensor


@keras.saving.register_keras_serializable(package="nli_layers")
class TransformerDecoder(Decoder):
    """A `Decoder` of pre-norm Transformer blocks, as wide as the embedding.

    Its attention, which a pointer copies by, is the last block's, averaged over the heads. It
    does not use `summary`, and always reads the true previous token. A search whose step is this
    decoder makes its cache long enough. Stepped by hand past `start`'s `max_length`, it gives NaN.

    Args:
        embedding, **kwargs: See `Decoder`.
        num_layers: How many blocks.
        num_heads: Must divide the embedding's width.

    Example:
        >>> decoder = TransformerDecoder(keras.layers.Embedding(11, 4), 2, num_heads=2)
        >>> ids, memory = keras.ops.ones((2, 3), "int32"), keras.ops.ones((2, 7, 8))
        >>> source_ids = keras.ops.ones((2, 7), "int32")
        >>> [tuple(output.shape) for output in decoder(ids, memory, source_ids, memory[:, 0])]
        [(2, 3, 11), (2, 3, 7)]
    """

    def __init__(
        self, embedding: keras.layers.Embedding, num_layers: int, num_heads: int, **kwargs: Any
    ) -> None:
        super().__init__(embedding, **kwargs)
        self.num_layers, self.num_heads = num_layers, num_heads
        width, policy = embedding.output_dim, self.dtype_policy
        self.blocks = [
            TransformerBlock(width, num_heads, self.dropout, reads_source=True, dtype=policy)
            for _ in range(num_layers)
        ]
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=policy)

    def build(self, memory_shape: Shape, summary_shape: Shape | None = None) -> None:
        for block in self.blocks:
            block.build(memory_shape)
        self.norm.build((None, None, self.embedding.output_dim))
        self._build_output(self.embedding.output_dim)

    @property
    def _needs_source_ids(self) -> bool:
        return self.pointer

    def _start(self, source: Encoded, max_length: Any) -> tuple[_State, _Constants]:
        batch, heads = ops.shape(source.memory)[0], self.num_heads
        shape = (batch, heads, max_length, self.embedding.output_dim // heads)
        empty = KeysValues(*[ops.zeros(shape, self.compute_dtype)] * 2)
        state = _State(ops.zeros((batch,), "int32"), (empty,) * self.num_layers)
        return state, self._constants(source)

    def _with_room(self, state: Any, length: Any) -> Any:
        position, caches = state
        size = ops.shape(caches[0][0])[2]
        most = ops.maximum if ops.is_tensor(length) or ops.is_tensor(size) else max
        padding = ((0, 0), (0, 0), (0, most(length - size, 0)), (0, 0))
        return position, tree.map_structure(lambda x: ops.pad(x, padding), caches)

    def _constants(self, source: Encoded) -> _Constants:
        memories = tuple(block.source.project(source.memory) for block in self.blocks)
        return _Constants(memories, source.source_ids)

    def _advance(self, ids: Tensor, state: Any, constants: Any) -> tuple[Tensor, _State, Tensor]:
        # A loaded model has kept these as plain tuples.
        state, constants = _State(*state), _Constants(*constants)
        size = ops.shape(state.caches[0][0])[2]
        slots = ops.arange(size, dtype="int32")
        position = state.position[:, None]
        here = ops.equal(slots, position)[:, None, :, None]

        def remember(layer: int, new: KeysValues) -> KeysValues:
            # Not `slice_update`: on TensorFlow that is an XLA op, which TF Serving cannot run.
            old = state.caches[layer]
            return KeysValues(*(ops.where(here, *pair) for pair in zip(new, old, strict=True)))

        x = with_positions(self._embed(ids[:, None]), position)
        x, caches, attention = self._run(
            x, (slots <= position)[:, None], constants, False, remember
        )
        # Past the end of its cache, it would go on without its latest tokens.
        x = ops.where(position < size, x[:, 0], ops.full((), float("nan"), x.dtype))
        return x, _State(state.position + 1, caches), side_by_side(attention)

    def _unroll(
        self, previous_ids: Tensor, source: Encoded, use_truth: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor]:
        if use_truth is not None:
            raise ValueError("A Transformer trains on all positions at once, without `use_truth`.")
        positions = ops.arange(ops.shape(previous_ids)[1])
        x = self.drop(with_positions(self._embed(previous_ids), positions), training=training)
        causal = (positions[None, :] <= positions[:, None])[None]
        x, _, attention = self._run(
            x, causal, self._constants(source), training, lambda _, new: new
        )
        return x, ops.reshape(attention, (*ops.shape(x)[:2], ops.shape(attention)[2]))

    def _run(
        self,
        x: Tensor,
        mask: Tensor,
        constants: _Constants,
        training: bool,
        remember: Callable[[int, KeysValues], KeysValues],
    ) -> tuple[Tensor, tuple[KeysValues, ...], Tensor]:
        source_mask = ops.not_equal(constants.source_ids, 0)[:, None]
        batch, caches = ops.shape(source_mask)[0], []
        for layer, block in enumerate(self.blocks):
            x, cache = block.attend_self(x, mask, training, functools.partial(remember, layer))
            # A row's hypotheses read its memory together, as a target's positions do.
            shape, memory = ops.shape(x), KeysValues(*constants.memories[layer])
            together = by_row(side_by_side(x), batch, rows_for_each(x, batch) * shape[1])
            x, attention = block.attend_source(together, memory, source_mask, training)
            x = ops.reshape(x, shape)
            x = block.feed_forward(x, training)
            caches.append(cache)
        return self.norm(x), tuple(caches), attention

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_layers": self.num_layers, "num_heads": self.num_heads}
