"""`RecurrentDecoder`, `TransformerDecoder` and `TransformerEncoder`."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings

import nli_layers as nl
from tests.layers.arrays import (
    assert_close,
    normal,
    randomise,
    repadded,
    seeds,
    softmax,
    to_numpy,
    to_tensors,
)

VOCAB, WIDTH, BEGIN, END = 7, 4, 2, 3
# Ids from 7 are copies of tokens outside the vocabulary.
SOURCE_IDS = np.int32([[4, 8, 5, 8, 11], [7, 6, 0, 0, 0]])
TARGETS = np.int32([[BEGIN, 4, 5, 6], [BEGIN, 6, 4, END]])
DECODERS = {
    "plain": lambda table: nl.RecurrentDecoder(table, 3),
    "attention": lambda table: nl.RecurrentDecoder(table, 3, "lstm", nl.BahdanauAttention(5)),
    "pointer": lambda table: nl.RecurrentDecoder(
        table, 3, "gru", nl.BahdanauAttention(5, True, True), False, pointer=True, tie_weights=True
    ),
    "stacked": lambda table: nl.RecurrentDecoder(
        table,
        cell=[keras.layers.LSTMCell(3), keras.layers.SimpleRNNCell(5)],
        attention=nl.LuongAttention(),
    ),
    "transformer": lambda table: nl.TransformerDecoder(table, 2, 2, pointer=True),
}
each_decoder = pytest.mark.parametrize("name", DECODERS)


def example(name, seed=0):
    random = np.random.default_rng(seed)
    decoder = DECODERS[name](keras.layers.Embedding(VOCAB, WIDTH))
    decoder.build((None, None, 6), (None, 6))
    randomise(decoder, random)
    return decoder, nl.Encoded(normal(random, 2, 5, 6), SOURCE_IDS, normal(random, 2, 6))


def likelihood(decoder, ids, source, **options):
    return to_numpy(decoder.log_likelihood(*to_tensors((ids, source)), **options))


@each_decoder
def test_stepping_gives_what_the_whole_target_gives(name):
    decoder, source = example(name)
    log_probs, attention = to_numpy(decoder(*to_tensors((TARGETS, *source))))
    assert_close(np.exp(log_probs).sum(axis=-1), 1)
    state, constants = decoder.start(to_tensors(source), max_length=6)
    for position, ids in enumerate(TARGETS.T):
        stepped, state, weights = decoder.step(to_tensors(ids), state, constants)
        assert_close(to_numpy((stepped, weights)), (log_probs[:, position], attention[:, position]))


@each_decoder
@settings(max_examples=3)
@given(seed=seeds)
def test_padding_and_other_rows_do_not_matter(name, seed):
    decoder, source = example(name, seed)
    expected, _ = likelihood(decoder, TARGETS, source)
    memory, _ = repadded(np.random.default_rng(seed), source.memory, SOURCE_IDS != 0, 2)
    padded = source._replace(memory=memory, source_ids=np.pad(SOURCE_IDS, ((0, 0), (0, 2))))
    assert_close(likelihood(decoder, np.pad(TARGETS, ((0, 0), (0, 1))), padded)[0][:, :3], expected)
    alone = nl.Encoded(source.memory[1:, :2], SOURCE_IDS[1:, :2], source.summary[1:])
    assert_close(likelihood(decoder, TARGETS[1:], alone)[0], expected[1:])


@each_decoder
def test_beam_scores_and_attention_are_the_teacher_forced_ones(name):
    decoder, source = example(name)
    search = nl.BeamSearchDecoder(
        decoder.step, BEGIN, END, 5, num_best=3, length_penalty=0.9, return_attention=True
    )
    found = to_numpy(search(*decoder.start(to_tensors(source), max_length=5)))
    for rank in range(3):
        ids = np.pad(found.ids[:, rank], ((0, 0), (1, 0)), constant_values=BEGIN)
        log_probs, attention = likelihood(decoder, ids, source)
        real = np.arange(5) < found.lengths[:, rank, None]
        assert_close(found.scores[:, rank], (log_probs * real).sum(1) / real.sum(1) ** 0.9, 1e-4)
        assert_close(found.attention[:, rank], attention * real[:, :, None])


def test_a_copied_token_is_fed_back_as_unknown():
    decoder, source = example("transformer")
    fed = [np.int32([[BEGIN, token]] * 2) for token in (8, 1, 4)]
    copied, unknown, other = (to_numpy(decoder(*to_tensors((ids, *source))))[0] for ids in fed)
    assert_close(copied, unknown)
    assert not np.allclose(copied, other)


def test_without_the_truth_the_decoder_reads_its_own_likeliest_token():
    decoder, source = example("pointer")
    guess = to_numpy(decoder(*to_tensors((TARGETS, *source))))[0][:, 1].argmax(axis=-1)
    truth, own = TARGETS.copy(), TARGETS.copy()
    truth[:, 2], own[:, 2] = np.where(guess == 4, 5, 4), guess
    use_truth = to_tensors(np.array([[True, True, False]] * 2))
    sampled = likelihood(decoder, truth, source, use_truth=use_truth)[0]
    assert_close(sampled[:, 2], likelihood(decoder, own, source)[0][:, 2])
    assert not np.allclose(sampled[:, 2], likelihood(decoder, truth, source)[0][:, 2])


def encoder_by_hand(encoder, x):
    def dense(layer, x):
        return x @ layer.get_weights()[0] + layer.get_weights()[1]

    def norm(layer, x):
        gain, shift = layer.get_weights()
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(
            x.var(-1, keepdims=True) + 1e-5
        ) * gain + shift

    waves = [[np.sin(p), np.cos(p), np.sin(p / 100), np.cos(p / 100)] for p in range(len(x))]
    x = 2 * x + np.array(waves)
    for block in encoder.blocks:
        own, normed = block.own, norm(block.norms[0], x)
        parts = (np.split(dense(d, normed), 2, axis=1) for d in (own.query, own.key, own.value))
        heads = [
            [softmax(k @ row / 2**0.5) @ v for row in q] for q, k, v in zip(*parts, strict=True)
        ]
        x = x + dense(own.merge, np.hstack(heads))
        x = x + dense(block.contract, np.maximum(dense(block.expand, norm(block.norms[1], x)), 0))
    return norm(encoder.norm, x)


@settings(max_examples=5)
@given(seeds)
def test_the_encoders_convolution_reads_real_neighbours_across_any_hole(seed):
    random = np.random.default_rng(seed)
    encoder = nl.TransformerEncoder(1, num_heads=2, kernel_size=3)
    encoder.build((None, None, WIDTH))
    randomise(encoder, random)
    x, mask = normal(random, 1, 7, WIDTH), np.array([[0, 1, 1, 0, 1, 1, 0]], bool)
    real, (kernel, bias) = x[mask], encoder.convolution.get_weights()
    around = np.pad(real, ((1, 1), (0, 0)))
    mixed = real + np.hstack([around[:-2], real, around[2:]]) @ kernel + bias
    actual = to_numpy(encoder(*to_tensors((x, mask))))
    assert_close(actual[mask], encoder_by_hand(encoder, mixed), 1e-4)


@settings(max_examples=5)
@given(seeds)
def test_the_encoder_agrees_with_numpy_whatever_the_padding(seed):
    random = np.random.default_rng(seed)
    encoder = nl.TransformerEncoder(2, num_heads=2)
    encoder.build((None, None, WIDTH))
    randomise(encoder, random)
    x, mask = normal(random, 3, 5, WIDTH), np.arange(5) < np.array([[5], [2], [0]])
    actual = to_numpy(encoder(*to_tensors(repadded(random, x, mask, 2))))
    assert_close(actual[0, :5], encoder_by_hand(encoder, x[0]), 1e-4)
    assert_close(actual[1, :2], encoder_by_hand(encoder, x[1, :2]), 1e-4)
    assert not actual[1, 2:].any() and not actual[2].any()
