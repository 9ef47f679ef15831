"""`LanguageModelDecoder` on keras-hub's models: tiny random ones, and distilgpt2."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras_hub import models

import nli_layers as nl
from nli_layers.layers.pretrained.keras_hub_steps import CausalStep
from tests.layers.arrays import assert_close, randomise, softmax, to_numpy, to_tensors
from tests.manual import python_blocks

VOCAB, END, NEW = 13, 2, 4
SIZES = {"vocabulary_size": VOCAB, "num_layers": 2, "hidden_dim": 8, "intermediate_dim": 6}
GROUPED = SIZES | {"num_query_heads": 2, "num_key_value_heads": 1}
LEARNED = SIZES | {"num_heads": 2, "max_sequence_length": 10}
CAUSAL = {
    "gpt2": lambda: models.GPT2CausalLM(models.GPT2Backbone(**LEARNED)),
    "opt": lambda: models.OPTCausalLM(models.OPTBackbone(**LEARNED)),
    "llama": lambda: models.LlamaCausalLM(models.LlamaBackbone(**GROUPED)),
    "gemma": lambda: models.GemmaCausalLM(models.GemmaBackbone(**GROUPED, head_dim=4)),
}
SEQ2SEQ = {
    "bart": lambda: models.BartSeq2SeqLM(models.BartBackbone(**LEARNED)),
    "t5": lambda: models.T5Seq2SeqLM(models.T5Backbone(**SIZES, num_heads=2)),
}
PROMPTS = [[5, 0, 7, 8], [9], []]
IDS = np.int32([[5, 0, 3, 7, 8], [3, 3, 3, 3, 9], [3, 3, 3, 3, 3]])
INPUTS = {"token_ids": IDS, "padding_mask": IDS != 3}


def randomised(model):
    randomise(model, np.random.default_rng(0))
    return model


def forced_score(model, prompt, tokens, source=None):
    """By the model's plain call on the one row, without a cache."""
    ids, side = np.int32([[*prompt, *tokens]]), "decoder_" if source else ""
    inputs = {f"{side}token_ids": ids, f"{side}padding_mask": np.ones_like(ids)}
    if source:
        inputs["encoder_token_ids"] = np.int32([source])
        inputs["encoder_padding_mask"] = np.ones_like(inputs["encoder_token_ids"])
    logits = to_numpy(model(to_tensors(inputs)))[0, len(prompt) - 1 : -1]
    return sum(np.log(softmax(row)[token]) for row, token in zip(logits, tokens, strict=True))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"beam_width": 3, "num_best": 2}) for name in CAUSAL),
        ("gpt2", {"search": nl.SamplingDecoder, "num_samples": 2, "drop_finished": True}),
    ],
)
def test_scores_from_unequal_prompts_are_the_models_own(name, options):
    model = randomised(CAUSAL[name]())
    decoder = nl.LanguageModelDecoder(model, END, NEW, min_length=NEW - 1, **options)
    found = decoder.predict(INPUTS, verbose=0)
    for row, rank in np.ndindex(3, 2):
        tokens = found.ids[row, rank, : found.lengths[row, rank]]
        expected = forced_score(model, PROMPTS[row] or [END], tokens)
        assert len(tokens) == NEW and found.scores[row, rank] == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("name", "prompted"), [("bart", True), ("t5", False)])
def test_a_seq2seq_models_scores_are_its_own(name, prompted):
    model = randomised(SEQ2SEQ[name]())
    inputs = {f"encoder_{key}": x[:2] for key, x in INPUTS.items()}
    if prompted:
        inputs |= {f"decoder_{key}": x[1::-1] for key, x in INPUTS.items()}
    found = nl.LanguageModelDecoder(model, END, NEW, start_id=1, min_length=NEW).predict_on_batch(
        inputs
    )
    for row in range(2):
        prompt = PROMPTS[1 - row] if prompted else [1]
        expected = forced_score(model, prompt, found.ids[row, 0], PROMPTS[row])
        assert found.scores[row, 0] == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("name", ["gpt2", "opt"])
def test_a_row_that_passes_the_last_position_scores_nan(name):
    decoder = nl.LanguageModelDecoder(randomised(CAUSAL[name]()), END, 8, min_length=8)
    assert list(np.isnan(decoder.predict_on_batch(INPUTS).scores[:, 0])) == [True, False, False]


def test_it_saves_with_its_language_model(tmp_path):
    decoder = nl.LanguageModelDecoder(randomised(CAUSAL["gpt2"]()), [END, 4], NEW, num_best=2)
    decoder.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.predict_on_batch(INPUTS), decoder.predict_on_batch(INPUTS))


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("gpt2", INPUTS), ("bart", {f"encoder_{key}": x[:2] for key, x in INPUTS.items()})],
)
def test_a_decoder_that_a_release_stored_gives_what_it_gave_then(name, inputs):
    """Never regenerate these files."""
    stored = Path(__file__).with_name("stored")
    then = list(np.load(stored / f"{name}_outputs.npz").values())
    found = keras.saving.load_model(stored / f"{name}.keras").predict_on_batch(inputs)
    assert_close(list(found[:3]), then, 1e-4)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="must be a keras-hub `CausalLM` or `Seq2SeqLM`"):
        nl.LanguageModelDecoder(models.GPT2Backbone(**LEARNED), END, NEW)
    with pytest.raises(ValueError, match="needs the token that its decoder starts with"):
        nl.LanguageModelDecoder(SEQ2SEQ["bart"](), END, NEW)


def test_gpt_neox_is_refused_and_a_stored_one_opens_but_gives_no_wrong_scores(tmp_path):
    model = models.GPTNeoXCausalLM(models.GPTNeoXBackbone(**LEARNED, rotary_percentage=1.0))
    with pytest.raises(ValueError, match="GPT-NeoX is not supported"):
        nl.LanguageModelDecoder(model, END, NEW)
    nl.LanguageModelDecoder(CausalStep(model), END, NEW).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.get_weights(), model.get_weights())
    with pytest.raises(ValueError, match="GPT-NeoX is not supported"):
        loaded.predict_on_batch(INPUTS)


def test_the_manuals_greedy_search_with_distilgpt2_writes_what_transformers_writes():
    """The expected texts are from transformers 5.27, with the same start token."""
    scope = {}
    exec(python_blocks("docs/beam-search.md")[2], scope)
    assert scope["endings"] == [" to cook it in a pot with a", " only thing that I could do was to"]


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="as the manual says")
def test_the_manuals_export_gives_the_decoders_ids_without_an_xla_op(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    decoder = nl.LanguageModelDecoder(randomised(CAUSAL["gpt2"]()), END, NEW)
    scope = {"decoder": decoder, "prompts": INPUTS}
    exec(python_blocks("docs/beam-search.md")[3], scope)
    assert_close(scope["served"].numpy(), decoder.predict_on_batch(INPUTS).ids)
    graph = scope["exported"].serve.concrete_functions[0].graph.as_graph_def()
    ops = {node.op for function in graph.library.function for node in function.node_def}
    assert "TopKV2" in ops and not [op for op in ops if op.startswith("Xla")]
