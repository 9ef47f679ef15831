"""Takes every public layer through what Keras users expect of one. A new layer adds a case."""

import json

import keras
import numpy as np
import pytest
from keras import layers, ops

import nli_layers as nl
from tests.layers.arrays import assert_close, compiled, randomise, to_numpy, to_tensors

VOCAB, WIDTH = 11, 6
# The last row is all padding.
IDS = [
    np.array([[3, 4, 5, 6, 7], [8, 9, 0, 0, 0], [0, 0, 0, 0, 0]], "int32"),
    np.array([[4, 2, 0, 0], [10, 9, 8, 3], [0, 0, 0, 0]], "int32"),
]


@keras.saving.register_keras_serializable(package="tests")
class GRUStep(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.embedding = layers.Embedding(VOCAB, WIDTH, dtype=self.dtype_policy)
        self.attention = nl.BahdanauAttention(3, dtype=self.dtype_policy)
        self.cell = layers.GRUCell(WIDTH, dtype=self.dtype_policy)
        self.logits = layers.Dense(VOCAB, dtype=self.dtype_policy)

    def build(self, state_shape, memory_shape):
        self.embedding.build()
        self.attention.build(state_shape, memory_shape)
        self.cell.build(state_shape)
        self.logits.build(state_shape)

    def call(self, ids, state, memory, memory_mask=None):
        context, weights = self.attention(state, memory, memory_mask=memory_mask)
        output, _ = self.cell(self.embedding(ids) + context, [state])
        return self.logits(output), output, weights


def pooled(x):
    return nl.MaskedPooling(["mean"])(x)


def decoding(decoder, ids, a, b):
    return decoder(ids[1], a, ids[0], pooled(a))


def pointing(layer, ids, a, b):
    attention = nl.MaskedBiAttention()(b, a, return_weights=True)[2][:, 0]
    return layer(b, layers.Dense(VOCAB)(b), attention, ids[0], ops.not_equal(ids[0], 0))


def attending(layer, ids, a, b):
    cue = ops.cast(ids[0], "float32") / 10
    return layer(pooled(b), a, coverage=cue, previous_weights=cue, written=cue)


def tiny_backbone():
    ids = {
        name: keras.Input((None,), dtype="int32", name=name)
        for name in ("token_ids", "segment_ids")
    }
    x = layers.Add()([layers.Embedding(VOCAB, WIDTH)(each) for each in ids.values()])
    return keras.Model(ids, {"sequence_output": x})


@keras.saving.register_keras_serializable(package="tests")
class TinyLanguageModel(keras.Model):
    """It has the calls of a keras-hub `CausalLM`. Its cache holds the tokens' embeddings."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.backbone = layers.Embedding(VOCAB, WIDTH, dtype=self.dtype_policy)
        self.logits = layers.Dense(VOCAB, dtype=self.dtype_policy)
        self.backbone.build()
        self.logits.build((None, WIDTH))
        self.built = True

    def _build_cache(self, token_ids):
        return None, self.backbone(token_ids)[:, None, None]

    def call_with_cache(self, token_ids, cache, index):
        slots = ops.arange(ops.shape(cache)[3], dtype="int32")[:, None]
        cache = ops.where(slots == index, self.backbone(token_ids)[:, None, None], cache)
        seen = ops.sum(ops.where(slots <= index, cache, ops.zeros((), cache.dtype)), axis=3)
        return self.logits(ops.tanh(seen[:, 0])), None, cache


@keras.saving.register_keras_serializable(package="tests")
def without_token_five(log_probs, ids, position):
    return ops.where(ops.arange(VOCAB) == 5, -1e9, log_probs)


def prompted(layer, ids, a, b):
    return layer(pooled(b), a, prefix=ids[1], prefix_mask=ops.not_equal(ids[1], 0))


# For each class: a layer with no setting at its default, and its use on ids and their embeddings.
CASES = {
    nl.MaskedBiAttention: (
        lambda: nl.MaskedBiAttention("learned", num_heads=2, dropout=0.1),
        lambda layer, ids, a, b: layer(a, b, return_weights=True),
    ),
    nl.ESIMEnhance: (
        lambda: nl.ESIMEnhance(["product", "x"]),
        lambda layer, ids, a, b: layer(a, nl.MaskedBiAttention()(a, b)[0]),
    ),
    nl.MaskedPooling: (
        lambda: nl.MaskedPooling(["max", "mean"]),
        lambda layer, ids, a, b: layer(a),
    ),
    nl.LexicalMatch: (lambda: nl.LexicalMatch(2.0), lambda layer, ids, a, b: layer(a, b)),
    nl.BahdanauAttention: (lambda: nl.BahdanauAttention(7, True, True, dropout=0.1), attending),
    nl.CrossEncoder: (
        lambda: nl.CrossEncoder(tiny_backbone()),
        lambda layer, ids, a, b: nl.MaskedBiAttention()(layer(*ids)[1], a),
    ),
    nl.BertEncoder: (
        lambda: nl.BertEncoder(2, 2, 7, 5, 1e-3, 0.1, initializer="he_normal"),
        lambda layer, ids, a, b: layer(a),
    ),
    nl.DebertaEncoder: (
        lambda: nl.DebertaEncoder(2, 2, 7, 4, 5, 3, 1e-3, 0.1, True, "he_normal"),
        lambda layer, ids, a, b: layer(a),
    ),
    nl.BartDecoder: (
        lambda: nl.BartDecoder(1, 2, 7, 5, 1e-3, 0.1, initializer="he_normal"),
        lambda layer, ids, a, b: layer(b, a),
    ),
    nl.ConvAlignBlock: (
        lambda: nl.ConvAlignBlock(1, num_heads=2, dropout=0.1),
        lambda layer, ids, a, b: layer(a, b, bias=nl.LexicalMatch()(a, b)[2]),
    ),
    nl.ConvPairEncoder: (
        lambda: nl.ConvPairEncoder(layers.Embedding(VOCAB, 5), 4, 1, 1, num_heads=2, dropout=0.1),
        lambda layer, ids, a, b: [*layer(*ids, return_weights=True), pooled(a)],
    ),
    nl.PointerGenerator: (nl.PointerGenerator, pointing),
    nl.TransformerEncoder: (
        lambda: nl.TransformerEncoder(1, num_heads=2, dropout=0.1, kernel_size=3),
        lambda layer, ids, a, b: layer(a),
    ),
    nl.RecurrentDecoder: (
        lambda: nl.RecurrentDecoder(
            layers.Embedding(VOCAB, 4),
            units=5,
            cell="lstm",
            attention=nl.BahdanauAttention(7, True, True, dropout=0.1),
            attend_first=False,
            unknown_id=2,
            pointer=True,
            tie_weights=True,
            dropout=0.1,
        ),
        decoding,
    ),
    nl.TransformerDecoder: (
        lambda: nl.TransformerDecoder(layers.Embedding(VOCAB, 4), 1, 2, pointer=True, dropout=0.1),
        decoding,
    ),
    nl.BeamSearchDecoder: (
        lambda: nl.BeamSearchDecoder(
            GRUStep(), 1, 2, 5, 3, 2, 2, 0.6, "gnmt", 0.2, 2, [0, 1], return_attention=True
        ),
        prompted,
    ),
    nl.SamplingDecoder: (
        # With one choice, every call gives the same samples.
        lambda: nl.SamplingDecoder(
            GRUStep(),
            1,
            [2, 3],
            5,
            0.5,
            1,
            0.9,
            2,
            7,
            repetition_penalty=2.0,
            adjust=without_token_five,
        ),
        prompted,
    ),
    nl.LanguageModelDecoder: (
        lambda: nl.LanguageModelDecoder(TinyLanguageModel(), 2, 4, 1, beam_width=2, min_length=2),
        lambda layer, ids, a, b: layer(
            {"token_ids": ids[0], "padding_mask": ops.not_equal(ids[0], 0)}
        ),
    ),
    nl.LuongAttention: (
        lambda: nl.LuongAttention(dropout=0.1),
        lambda layer, ids, a, b: layer(pooled(b), a),
    ),
}
SEARCHES = (nl.BeamSearchDecoder, nl.SamplingDecoder, nl.LanguageModelDecoder)
each_layer = pytest.mark.parametrize("kind", CASES, ids=lambda kind: kind.__name__)


def functional(kind, layer=None):
    """A model with unknown batch size and lengths around the layer, with seeded weights."""
    make, use = CASES[kind]
    layer = layer or make()
    ids = [keras.Input((None,), dtype="int32") for _ in IDS]
    embedding = layers.Embedding(VOCAB, WIDTH, mask_zero=True, name="below")
    model = keras.Model(ids, keras.tree.flatten(use(layer, ids, *map(embedding, ids))))
    randomise(model, np.random.default_rng(0))
    return model, layer


def run(model):
    return to_numpy(keras.tree.flatten(model(to_tensors(IDS))))


@pytest.fixture
def policy():
    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


def test_every_public_layer_has_a_case():
    public = [getattr(nl, name) for name in nl.__all__]
    assert set(CASES) == {x for x in public if isinstance(x, type) and issubclass(x, layers.Layer)}


@each_layer
def test_config_survives_json_and_gives_the_same_layer(kind):
    model, layer = functional(kind)
    stored = json.loads(json.dumps(keras.saving.serialize_keras_object(CASES[kind][0]())))
    twin, copy = functional(kind, keras.saving.deserialize_keras_object(stored))
    assert_close(run(twin), run(model))
    settings = {k: v for k, v in vars(layer).items() if isinstance(v, int | float | str | tuple)}
    for name in settings.keys() - {"name"}:
        assert name.startswith("_") or getattr(copy, name) == settings[name]


@each_layer
def test_keras_file_gives_the_same_outputs(kind, tmp_path):
    model, _ = functional(kind)
    model.save(tmp_path / "model.keras")
    assert_close(run(keras.saving.load_model(tmp_path / "model.keras")), run(model))


# Where each of a sequence's positions goes, among nine.
PADDINGS = {"left": [4, 5, 6, 7, 8], "holes": [1, 2, 4, 7, 8]}


@each_layer
@pytest.mark.parametrize("padding", PADDINGS)
def test_padding_may_stand_anywhere(kind, padding):
    model, _ = functional(kind)
    # The last two positions are more padding. Each sequence keeps a length of its own.
    places = {7: PADDINGS[padding], 6: [x - 1 for x in PADDINGS[padding][:4]]}
    plain = [np.pad(ids, ((0, 0), (0, 2))) for ids in IDS]
    moved = [np.zeros((3, 9), "int32"), np.zeros((3, 8), "int32")]
    for new, ids, own in zip(moved, IDS, places.values(), strict=True):
        new[:, own] = ids
    if kind in (nl.RecurrentDecoder, nl.TransformerDecoder, nl.PointerGenerator):
        # A target has no mask.
        moved[1] = plain[1]
    expected, actual = (to_numpy(keras.tree.flatten(model(to_tensors(x)))) for x in (plain, moved))
    for old, new in zip(expected, actual, strict=True):
        for axis, (size, new_size) in enumerate(zip(old.shape, new.shape, strict=True)):
            if size != new_size:
                # A pointer's last axis grows with the source, behind the vocabulary.
                kept = places.get(size, range(VOCAB))
                old, new = old.take(range(len(kept)), axis), new.take(kept, axis)
        assert_close(new, old, 1e-4)


@each_layer
def test_an_empty_batch_gives_empty_outputs(kind):
    model, _ = functional(kind)
    outputs = keras.tree.flatten(model(to_tensors([ids[:0] for ids in IDS])))
    assert [tuple(x.shape) for x in outputs] == [(0, *x.shape[1:]) for x in run(model)]


@each_layer
def test_compiled_agrees_with_eager(kind):
    model, _ = functional(kind)
    expected = run(model)
    # PyTorch traces other rows, so that nothing of them can be baked in unnoticed.
    example = to_tensors([ids[::-1].copy() for ids in IDS])
    if keras.backend.backend() == "torch":
        model.requires_grad_(False)
    outputs = compiled(lambda *ids: tuple(keras.tree.flatten(model(list(ids)))), *example)(
        *to_tensors(IDS)
    )
    assert_close(to_numpy(keras.tree.flatten(outputs)), expected, 1e-4)


@each_layer
@pytest.mark.parametrize("name", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_outputs_are_as_declared_and_near_float32(kind, name, policy):
    expected = run(functional(kind)[0])
    policy(name)
    model, layer = functional(kind)
    outputs = keras.tree.flatten(model(to_tensors(IDS)))
    for declared, actual in zip(model.outputs, outputs, strict=True):
        assert keras.backend.standardize_dtype(actual.dtype) == declared.dtype
        assert all(d in (None, a) for d, a in zip(declared.shape, actual.shape, strict=True))
    assert all(weight.dtype == "float32" for weight in layer.weights)
    # Rounding may swap two hypotheses of nearly equal score.
    compared = slice(2, 3) if kind in SEARCHES else slice(None)
    assert_close(to_numpy(outputs)[compared], expected[compared], 0.1)


@pytest.mark.parametrize("name", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(
    "kind", [kind for kind in CASES if kind not in SEARCHES], ids=lambda k: k.__name__
)
def test_fit_trains_the_layer_and_what_is_below_it(kind, name, policy):
    policy(name)
    model, layer = functional(kind)
    # Bounded, since log-probabilities go down to -1e9.
    bounded = (ops.tanh(ops.cast(x, "float32") / 4 + 0.1) for x in model.outputs)
    means = [ops.mean(x, axis=tuple(range(1, len(x.shape)))) for x in bounded]
    trained = keras.Model(model.inputs, sum(means))
    trained.compile(keras.optimizers.SGD(1.0), loss="mse")
    # A softmax ignores the keys' bias.
    watched = [w for w in layer.trainable_weights if w.name != "bias"]
    watched += model.get_layer("below").weights
    before = [weight.numpy().copy() for weight in watched]
    # Loss scaling may skip its first steps, while it finds its scale.
    history = trained.fit(IDS, np.ones(3, "float32"), epochs=6, verbose=0)
    assert np.isfinite(history.history["loss"]).all()
    for weight, old in zip(watched, before, strict=True):
        assert np.isfinite(weight.numpy()).all() and (weight.numpy() != old).any(), weight.path
