"""A pair model: its parts, found by their layers' names, and how a batch is run through it."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from nli_layers.devices.faster_layers import with_device_layers
from nli_layers.hub.encoders import token_embedding
from nli_layers.layers.alignment.conv_pair_encoder import ConvPairEncoder
from nli_layers.layers.alignment.masked_bi_attention import MaskedBiAttention
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.tasks.task import has_layer, named_layer

# Pairs share a group only if the same of these limits on their tokens hold for both.
LENGTH_LIMITS = (80, 160, 320, 640)
# Two such groups side by side use two cores better than one of twice the size does.
MAX_ROWS = 32
# On a CPU, a pretrained encoder's groups have about this many tokens, which then stay in the cache.
ENCODER_TOKENS = 512
# Lengths are multiples of this, since oneDNN compiles a kernel for each new shape.
LENGTH_STEP = 8


def backbone_of(model: keras.Model) -> Any:
    """The pretrained encoder, if there is one."""
    encoder = _optional_layer(model, "encoder")
    return encoder.backbone if isinstance(encoder, CrossEncoder) else None


def embedding_of(model: keras.Model) -> keras.layers.Embedding:
    encoder = _optional_layer(model, "encoder")
    if isinstance(encoder, ConvPairEncoder):
        return encoder.embedding
    if not isinstance(encoder, CrossEncoder):
        return named_layer(model, "embedding")
    return token_embedding(encoder.backbone)


def logits_of(model: keras.Model) -> keras.layers.Dense:
    return named_layer(model, "logits")


def network_of(model: keras.Model) -> keras.Model:
    """`model`, giving `logits` and, if it shows how it aligns, `a_to_b` and `b_to_a`."""
    outputs = {"logits": logits_of(model).output}
    attention, encoder = _optional_layer(model, "attention"), _optional_layer(model, "encoder")
    if isinstance(attention, MaskedBiAttention) and attention.output[2:]:
        outputs["a_to_b"], outputs["b_to_a"] = attention.output[2:]
    elif isinstance(encoder, ConvPairEncoder) and keras.tree.is_nested(encoder.output):
        outputs["a_to_b"], outputs["b_to_a"] = encoder.output[1:]
    inputs = {side: named_layer(model, side).output for side in ("premise", "hypothesis")}
    return with_device_layers(keras.Model(inputs, outputs))


def _optional_layer(model: keras.Model, name: str) -> keras.Layer | None:
    return model.get_layer(name) if has_layer(model, name) else None


def group_tokens_for(model: keras.Model) -> int | None:
    return (
        ENCODER_TOKENS
        if backbone_of(model) and not tf.config.list_physical_devices("GPU")
        else None
    )


def in_groups(
    run: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    a: tf.RaggedTensor,
    b: tf.RaggedTensor,
    label_count: int,
    max_length: int,
    group_tokens: int | None,
) -> tf.Tensor:
    """The logits that `run` gives for the padded ids, in the rows' own order.

    It runs groups of similar lengths, so that one long pair does not pad all the others. No side
    is padded past `max_length`. A group also ends after each `group_tokens` tokens.
    """
    lengths = tf.cast(a.row_lengths() + b.row_lengths(), tf.int32)
    order, count = tf.argsort(lengths), tf.size(lengths)
    lengths = tf.gather(lengths, order)
    ends = [tf.range(0, count, MAX_ROWS), tf.searchsorted(lengths, LENGTH_LIMITS, side="right")]
    if group_tokens:
        marks = tf.range(0, tf.reduce_sum(lengths), group_tokens)
        ends.append(tf.searchsorted(tf.cumsum(lengths), marks, side="right"))
    bounds, _ = tf.unique(tf.sort(tf.concat([*ends, [count]], axis=0)))

    def run_group(number: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = order[bounds[number] : bounds[number + 1]]
        found = run(*(_padded(tf.gather(side, rows), max_length) for side in (a, b)))
        return number + 1, tf.tensor_scatter_nd_update(logits, rows[:, None], found)

    _, logits = tf.while_loop(
        lambda number, _: number + 1 < tf.size(bounds),
        run_group,
        (0, tf.zeros([count, label_count])),
        parallel_iterations=2,
    )
    return logits


def _padded(ids: tf.RaggedTensor, max_length: int) -> tf.Tensor:
    longest = tf.reduce_max(ids.row_lengths())
    rounded = tf.minimum((longest + LENGTH_STEP - 1) // LENGTH_STEP * LENGTH_STEP, max_length)
    return ids.to_tensor(shape=tf.stack([ids.nrows(), tf.maximum(longest, rounded)]))
