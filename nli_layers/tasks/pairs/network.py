"""A pair model: its parts, found by their layers' names, and how a batch is run through it."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from nli_layers.devices.faster_layers import with_device_layers
from nli_layers.layers.alignment.conv_pair_encoder import ConvPairEncoder
from nli_layers.layers.alignment.masked_bi_attention import MaskedBiAttention
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.tasks.task import has_layer, named_layer

# Pairs share a group only if the same of these limits on their tokens hold for both.
LENGTH_LIMITS = (80, 160, 320, 640)
# Two such groups side by side use two cores better than one of twice the size does.
MAX_ROWS = 32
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
    if encoder.pooled:
        return named_layer(encoder.backbone, "token_embedding")
    return encoder.backbone.token_embedding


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


def in_groups(
    run: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    a: tf.RaggedTensor,
    b: tf.RaggedTensor,
    label_count: int,
    max_length: int,
) -> tf.Tensor:
    """The logits that `run` gives for the padded ids, in the rows' own order.

    It runs groups of similar lengths, so that one long pair does not pad all the others. No side
    is padded past `max_length`.
    """
    lengths = tf.cast(a.row_lengths() + b.row_lengths(), tf.int32)
    order, count = tf.argsort(lengths), tf.size(lengths)
    at_limits = tf.searchsorted(tf.gather(lengths, order), LENGTH_LIMITS, side="right")
    bounds = tf.concat([tf.range(0, count, MAX_ROWS), at_limits, [count]], axis=0)
    bounds, _ = tf.unique(tf.sort(bounds))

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
    steps = (tf.reduce_max(ids.row_lengths()) + LENGTH_STEP - 1) // LENGTH_STEP
    return ids.to_tensor(shape=tf.stack([ids.nrows(), tf.minimum(steps * LENGTH_STEP, max_length)]))
