"""A whole seq2seq model, built with the functional API and with the search inside."""

import importlib.util

import keras
import numpy as np
import pytest
from keras import layers, ops

import nli_layers as nl
from tests.layers.arrays import assert_close, normal, randomise, to_numpy, to_tensors
from tests.layers.test_decoders import (
    BEGIN,
    DECODERS,
    END,
    SOURCE_IDS,
    TARGETS,
    VOCAB,
    WIDTH,
    each_decoder,
    example,
    likelihood,
)

SEARCH = {"start_id": BEGIN, "end_id": END, "max_length": 5}
SOURCES = np.int32([[4, 5, 6, 4, 0], [6, 5, 0, 0, 0]])


def seq2seq(name):
    """The source, its memory and any ids that the decoder needs; and the decoder, unbuilt."""
    source = keras.Input((None,), dtype="int32", name="source")
    embedding = layers.Embedding(VOCAB, WIDTH, mask_zero=True)
    memory, decoder = layers.Dense(6)(embedding(source)), DECODERS[name](embedding)
    return source, nl.Encoded(memory, source if decoder.pointer else None), decoder


@each_decoder
def test_a_model_that_generates_predicts_and_reloads_with_its_weights_shared(name, tmp_path):
    source, encoded, decoder = seq2seq(name)
    found = decoder.generate(*encoded, **SEARCH, num_best=2)
    targets = keras.Input((None,), dtype="int32")
    forced, _ = decoder.log_likelihood(targets, encoded)
    model = keras.Model([source, targets], [found.ids, found.lengths, found.scores, forced])
    randomise(model, np.random.default_rng(0))
    ids, lengths, scores, _ = outputs = model.predict([SOURCES, TARGETS], verbose=0)

    best = np.pad(ids[:, 0], ((0, 0), (1, 0)), constant_values=BEGIN)
    log_probs = to_numpy(model(to_tensors([SOURCES, best]))[3])
    assert_close(scores[:, 0], (log_probs * (np.arange(5) < lengths[:, :1])).sum(axis=1), 1e-4)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert len(loaded.weights) == len(model.weights)
    assert_close(to_numpy(loaded(to_tensors([SOURCES, TARGETS]))), outputs, 1e-4)


@pytest.mark.skipif(
    keras.backend.backend() == "torch" or not importlib.util.find_spec("tensorflow"),
    reason="SavedModels need TensorFlow, and Keras writes PyTorch's through torch_xla",
)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pointer", {"no_repeat_ngram": 2, "length_penalty": 0.5}),
        ("transformer", {"search": nl.SamplingDecoder, "top_k": 1}),
    ],
)
def test_an_export_gives_ids_and_scores_for_any_batch_and_length(
    name, options, tmp_path, monkeypatch
):
    import tensorflow as tf

    # TensorFlow's XLA aborts on a flag that only JAX's knows.
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    source, encoded, decoder = seq2seq(name)
    found = decoder.generate(encoded, **SEARCH, **options)
    model = keras.Model(source, {"ids": found.ids, "scores": found.scores})
    randomise(model, np.random.default_rng(0))
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    for ids in (SOURCES, SOURCES[1:, :2]):
        served = {key: x.numpy() for key, x in loaded.serve(ids).items()}
        assert_close(served, to_numpy(model(to_tensors(ids))), 1e-4)


@pytest.mark.parametrize("name", ["attention", "stacked"])
@pytest.mark.parametrize("dummy_ids", [False, True])
def test_the_memorys_own_mask_keeps_attention_off_padding(name, dummy_ids):
    source, encoded, decoder = seq2seq(name)
    ids = ops.ones_like(source) if dummy_ids else None
    _, forced = decoder(source, encoded.memory, ids)
    found = decoder.generate(encoded.memory, ids, **SEARCH, min_length=5, return_attention=True)
    model = keras.Model(source, [forced, found.attention[:, 0]])
    for attention in to_numpy(model(to_tensors(SOURCES))):
        assert_close((attention * (SOURCES != 0)[:, None]).sum(axis=-1), 1)


@each_decoder
def test_prompts_of_different_lengths_go_on_as_the_teacher_forced_targets_do(name):
    decoder, source = example(name)
    prompts = [[BEGIN, 4, 5], [BEGIN]]
    prefix = np.int32([[BEGIN, 4, 5], [0, BEGIN, 0]])
    given = to_tensors({"prefix": prefix, "prefix_mask": prefix != 0})
    found = to_numpy(decoder.generate(*to_tensors(source), **SEARCH, min_length=5, **given))
    for row, prompt in enumerate(prompts):
        ids = np.int32([[*prompt, *found.ids[row, 0]]] * 2)
        expected = likelihood(decoder, ids, source)[0][row, -5:].sum()
        assert found.scores[row, 0] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("start_id", [BEGIN, 0])
def test_zeros_in_a_prompt_are_padding_if_the_embedding_masks_them(start_id):
    _, source = example("attention")
    decoder = DECODERS["attention"](layers.Embedding(VOCAB, WIDTH, mask_zero=True))
    prefix, search = np.int32([[start_id, 4, 5], [start_id, 4, 0]]), SEARCH | {"start_id": start_id}

    def generate(**prompt):
        return to_numpy(decoder.generate(*to_tensors(source), **search, **to_tensors(prompt)))

    found, is_real = generate(prefix=prefix), np.array([[True] * 3, [True, True, False]])
    assert_close(found, generate(prefix=prefix, prefix_mask=is_real))
    assert found.scores[1, 0] != generate(prefix=prefix, prefix_mask=prefix >= 0).scores[1, 0]


def test_a_transformers_short_cache_grows_under_a_search_and_shows_by_hand():
    decoder, source = example("transformer")
    source, options = to_tensors(source), SEARCH | {"max_length": 10, "min_length": 10}
    search = nl.BeamSearchDecoder(decoder.step, **options)
    assert_close(*(to_numpy(search(*decoder.start(source, length))) for length in (4, 10)))
    by_hand = nl.BeamSearchDecoder(lambda *inputs: decoder.step(*inputs), **options)
    assert np.isnan(to_numpy(by_hand(*decoder.start(source, 4)).scores)).all()


@each_decoder
def test_start_builds_an_unbuilt_decoder(name):
    _, source = example(name)
    decoder = DECODERS[name](layers.Embedding(VOCAB, WIDTH))
    stepped, *_ = decoder.step(to_tensors(TARGETS[:, 0]), *decoder.start(to_tensors(source), 3))
    assert_close(to_numpy(stepped), to_numpy(decoder(*to_tensors((TARGETS, *source)))[0])[:, 0])


def test_a_stack_of_cells_runs_as_keras_runs_it():
    cells = layers.StackedRNNCells([layers.GRUCell(3), layers.LSTMCell(5)])
    decoder = nl.RecurrentDecoder(layers.Embedding(VOCAB, WIDTH), cell=cells)
    memory = to_tensors(normal(np.random.default_rng(0), 2, 5, 6))
    log_probs, _ = decoder(to_tensors(TARGETS), memory)

    first, embedded = decoder.bridge(ops.mean(memory, axis=1)), decoder.embedding(TARGETS)
    states, outputs = [[first[:, :3]], [first[:, 3:], ops.zeros((2, 5))]], []
    for position in range(TARGETS.shape[1]):
        output, states = cells(embedded[:, position], states)
        outputs.append(output)
    features = ops.concatenate([ops.stack(outputs, axis=1), embedded], axis=-1)
    assert_close(
        *to_numpy((log_probs, ops.log_softmax(decoder.projection(decoder.readout(features)))))
    )


def test_a_cells_own_dropout_acts_in_training_alone():
    source, encoded, _ = seq2seq("plain")
    cell = layers.LSTMCell(4, dropout=0.5, recurrent_dropout=0.5)
    decoder = nl.RecurrentDecoder(layers.Embedding(VOCAB, WIDTH), cell=cell)
    model = keras.Model(source, decoder(source, encoded.memory)[0])
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True))
    assert (
        len(set(model.fit(SOURCES, SOURCES, epochs=3, shuffle=False, verbose=0).history["loss"]))
        == 3
    )
    assert_close(*(to_numpy(model(to_tensors(SOURCES))) for _ in range(2)))


def test_mistakes_are_named():
    embedding, memory = layers.Embedding(VOCAB, WIDTH), ops.ones((2, 5, 6))
    with pytest.raises(ValueError, match="need `source_ids`"):
        DECODERS["pointer"](embedding).generate(memory, **SEARCH)
    with pytest.raises(ValueError, match="`BahdanauAttention` or a `LuongAttention`"):
        nl.RecurrentDecoder(embedding, 3, attention=layers.Attention())
    with pytest.raises(ValueError, match="with its `units`"):
        nl.RecurrentDecoder(embedding)
    with pytest.raises(ValueError, match="`end_id` must be in the step's vocabulary"):
        DECODERS["pointer"](embedding).generate(
            memory, to_tensors(SOURCE_IDS), **SEARCH | {"end_id": 99}
        )
