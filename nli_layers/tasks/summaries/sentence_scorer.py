"""The head that scores each of the answerer's sentences in one pass."""

from typing import Any

import keras
from keras import layers, ops

from nli_layers.tasks.summaries.evidence import FEATURES, MATCH_KINDS, WINDOW
from nli_layers.tasks.summaries.parts import SENTENCE_SCORER, Parts

# Twice these widths scored no better in cross-validation on AutoMaster.
TOKEN_UNITS, SENTENCE_UNITS, DROPOUT = 32, 64, 0.3


def with_sentence_scorer(generator: keras.Model) -> keras.Model:
    """`generator`, with more inputs and outputs for a scorer that shares its source embedding."""
    embedding = Parts(generator).source_embedding
    windows, shared = keras.Input((WINDOW,), dtype="int32", name="windows"), _inputs()
    width = WINDOW * embedding.output_dim
    vectors = ops.reshape(embedding(windows), (-1, width))
    logits = _scorer(width)(shared | {"vectors": vectors})
    inputs = {each.name: each for each in (*generator.inputs, windows, *shared.values())}
    outputs = [*generator.outputs, logits["sentences"], logits["tokens"]]
    return keras.Model(inputs, outputs, name=generator.name)


def _inputs() -> dict[str, Any]:
    """The first axis runs over a whole batch's tokens or sentences."""
    ids = ("matches", "sentence_of_token", "chat_of_sentence")
    inputs = {name: keras.Input((), dtype="int32", name=name) for name in ids}
    return inputs | {"features": keras.Input((FEATURES,), name="features")}


def _scorer(width: int) -> keras.Model:
    """A convolution over tokens, pooled to sentences, which then see their chat's maximum and mean.

    It also says which tokens the summary will use. That gives it far more targets to learn from.
    """
    dtype = keras.config.dtype_policy().compute_dtype
    inputs = _inputs() | {"vectors": keras.Input((width,), dtype=dtype, name="vectors")}
    sentence, chat = inputs["sentence_of_token"], inputs["chat_of_sentence"]

    convolved = layers.Dense(TOKEN_UNITS)(layers.Dropout(DROPOUT)(inputs["vectors"]))
    matches = layers.Embedding(MATCH_KINDS, TOKEN_UNITS, name="matches_table")(inputs["matches"])
    tokens = ops.cast(ops.relu(convolved + matches), "float32")
    token_logits = layers.Dense(1, dtype="float32")(tokens)

    pooled = layers.Dropout(DROPOUT)(_pooled(tokens, sentence))
    joined = layers.Concatenate()([pooled, _mean(token_logits, sentence), inputs["features"]])
    sentences = ops.cast(layers.Dense(SENTENCE_UNITS, "relu")(joined), "float32")
    context = ops.take(_pooled(sentences, chat), chat, axis=0)
    in_context = layers.Dense(SENTENCE_UNITS, "relu")(layers.Concatenate()([sentences, context]))
    logits = {"sentences": layers.Dense(1, dtype="float32")(in_context), "tokens": token_logits}
    return keras.Model(
        inputs, {k: ops.squeeze(x, 1) for k, x in logits.items()}, name=SENTENCE_SCORER
    )


def _pooled(x: Any, group: Any) -> Any:
    return ops.concatenate([ops.segment_max(x, group, sorted=True), _mean(x, group)], axis=1)


def _mean(x: Any, group: Any) -> Any:
    sums, counts = (ops.segment_sum(each, group, sorted=True) for each in (x, ops.ones_like(x)))
    return sums / ops.maximum(counts, 1.0)
