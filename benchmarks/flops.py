"""The arithmetic that a model's weights ask for in one forward pass: two operations a use."""

import math

import keras


def pair_flops(model: keras.Model, tokens: float) -> float:
    """For a pair with so many tokens."""
    head = _matrices(model.get_layer("hidden")) + _matrices(model.get_layer("logits"))
    return 2 * (head + tokens * (_matrices(model) - head))


def summary_flops(model: keras.Model, source_tokens: float, target_tokens: float) -> float:
    """For a recurrent summariser, with its attention over the source at each step."""
    decoder = model.get_layer("decoder")
    keys = decoder.attention.key_projection
    for_source = _matrices(model.get_layer("encoder")) + _matrices(keys)
    tied = math.prod(decoder.embedding.embeddings.shape) * decoder.tie_weights
    for_target = _matrices(decoder) - _matrices(keys) - _matrices(decoder.bridge) + tied
    attending = source_tokens * sum(keys.kernel.shape)
    return 2 * (source_tokens * for_source + target_tokens * (for_target + attending))


def _matrices(layer: keras.Layer) -> int:
    return sum(math.prod(weight.shape) for weight in layer.weights if "kernel" in weight.name)
