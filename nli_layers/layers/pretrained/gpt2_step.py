"""A faster step for keras-hub's GPT-2, on the model's own layers.

A row's hypotheses share one cache, which is never reordered: each has its own slot at every step,
and a mask of the slots that it may read, its prompt's and its ancestors'. Every row has its own
position, and no op needs XLA.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
from keras import ops, tree

from nli_layers.layers.decoders.transformer_encoder import KeysValues
from nli_layers.layers.indexing import (
    by_row,
    join_heads,
    left_aligned,
    repeat_rows,
    rows_for_each,
    side_by_side,
    split_heads,
    take_rows,
)
from nli_layers.layers.masking import Tensor, masked_softmax
from nli_layers.layers.pretrained.keras_hub_steps import Inputs, KerasHubStep, ids_and_mask
from nli_layers.layers.search.step import Step, log_probabilities


class _State(NamedTuple):
    position: Tensor  # [rows]
    slot: Tensor  # [rows]: where each writes next
    visible: Tensor  # [rows, slots]
    caches: tuple[KeysValues, ...]  # [batch, heads, slots, width / heads]


@dataclasses.dataclass(frozen=True)
class _Output:
    """The embeddings, transposed once. Without oneDNN, a transposed product is far slower."""

    kernel: Tensor


@keras.saving.register_keras_serializable(package="nli_layers")
class GPT2Step(KerasHubStep, Step):
    def start(self, inputs: Inputs, start_id: int, max_length: int) -> dict[str, Any]:
        prefix, mask = ids_and_mask(inputs, "")
        ids, lengths = left_aligned(prefix, mask, start_id)
        batch, length = ops.shape(ids)
        slots = ops.arange(length, dtype="int32")
        causal = (slots[None, :] <= slots[:, None])[None]
        positions = ops.broadcast_to(slots, (batch, length))
        _, caches = self._run(ids, positions, causal, lambda _, new: new)
        read = ops.maximum(lengths - 1, 0)
        state = _State(read, ops.zeros_like(read) + length, slots < read[:, None], caches)
        return {"state": state, "prefix": prefix, "prefix_mask": mask}

    def branch(self, state: _State, constants: None, width: int, length: int) -> tuple[Any, Any]:
        room = (0, width * length)
        visible = ops.cast(ops.pad(ops.cast(state.visible, "int32"), ((0, 0), room)), "bool")
        caches = tree.map_structure(
            lambda x: ops.pad(x, ((0, 0), (0, 0), room, (0, 0))), state.caches
        )
        slots = side_by_side(state.slot[:, None] + ops.arange(width, dtype="int32"))
        position, visible = repeat_rows((state.position, visible), width)
        embedding = self.language_model.backbone.token_embedding
        kernel = ops.cast(ops.transpose(embedding.embeddings), embedding.compute_dtype)
        return _State(position, slots, visible, caches), _Output(kernel)

    def step(self, ids: Tensor, state: _State, constants: _Output) -> tuple[Tensor, _State]:
        batch, heads, slots, _ = ops.shape(state.caches[0].keys)
        width = rows_for_each(ids, batch)
        is_own = ops.equal(ops.arange(slots, dtype="int32"), state.slot[:, None])
        visible = ops.logical_or(state.visible, is_own)
        first_slots = slots * ops.reshape(ops.arange(batch * heads, dtype="int32"), (batch, heads))
        own_slots = first_slots[:, :, None] + by_row(state.slot, batch, width)[:, None]

        def write(cache: Tensor, new: Tensor) -> Tensor:
            flat, new = (ops.reshape(x, (-1, x.shape[-1])) for x in (cache, new))
            flat = ops.scatter_update(flat, ops.reshape(own_slots, (-1, 1)), new)
            return ops.reshape(flat, ops.shape(cache))

        x, caches = self._run(
            by_row(ids, batch, width),
            by_row(state.position, batch, width),
            by_row(visible, batch, width),
            lambda layer, new: KeysValues(*map(write, state.caches[layer], new)),
        )
        x = side_by_side(self.language_model.backbone.layer_norm(x))
        logits = ops.matmul(x, constants.kernel)
        log_probs = log_probabilities(self._nan_beyond_reach(logits, state.position))
        return log_probs, _State(state.position + 1, state.slot + width, visible, caches)

    def follow(self, state: _State, parents: Tensor) -> _State:
        return state._replace(visible=take_rows(state.visible, parents))

    def _run(
        self,
        ids: Tensor,
        positions: Tensor,
        visible: Tensor,
        remember: Callable[[int, KeysValues], KeysValues],
    ) -> tuple[Tensor, tuple[KeysValues, ...]]:
        """`ids` and `positions` are `[batch, n]`, and `visible` is `[batch, n, slots]`."""
        backbone = self.language_model.backbone
        x = backbone.token_embedding(ids)
        table = backbone.position_embedding.position_embeddings
        x = x + ops.cast(ops.take(table, self._within_reach(positions), axis=0), x.dtype)
        caches = []
        for layer, block in enumerate(backbone.transformer_layers):
            read, cache = _attend(
                block._self_attention_layer,
                block._self_attention_layer_norm(x),
                visible,
                functools.partial(remember, layer),
            )
            x = x + read
            hidden = block._feedforward_intermediate_dense(block._feedforward_layer_norm(x))
            x = x + block._feedforward_output_dense(hidden)
            caches.append(cache)
        return x, tuple(caches)


def _attend(
    attention: keras.layers.MultiHeadAttention,
    x: Tensor,
    visible: Tensor,
    remember: Callable[[KeysValues], KeysValues],
) -> tuple[Tensor, KeysValues]:
    def project(dense: keras.layers.EinsumDense, x: Tensor) -> Tensor:
        """As a plain matrix product, which is faster than the layer's own einsum."""
        kernel = ops.cast(ops.reshape(dense.kernel, (x.shape[-1], -1)), x.dtype)
        return ops.matmul(x, kernel) + ops.cast(ops.reshape(dense.bias, (-1,)), x.dtype)

    queries, *new = (
        split_heads(project(dense, x), attention.num_heads)
        for dense in (attention.query_dense, attention.key_dense, attention.value_dense)
    )
    cache = remember(KeysValues(*new))
    scores = ops.matmul(queries / math.sqrt(attention.key_dim), ops.swapaxes(cache.keys, 2, 3))
    weights = ops.cast(masked_softmax(scores, visible[:, None]), x.dtype)
    read = join_heads(ops.matmul(weights, cache.values))
    return project(attention.output_dense, read), cache


def is_plain_gpt2(language_model: keras.Model) -> bool:
    """A quantised model's kernels cannot be used as they are."""
    is_gpt2 = type(language_model).__name__ == "GPT2CausalLM"
    return is_gpt2 and all("float" in weight.dtype for weight in language_model.weights)
