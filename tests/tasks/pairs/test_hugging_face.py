"""The folder beside this file has tiny random models, and what transformers 5.27 gave for them.

DeBERTa's is in float16, has version 2's convolution, and has so few buckets that the pairs reach
past them. XLM-R's is in bfloat16, and BART's is in two shards.
"""

import json
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from nli_layers.errors import InputError
from nli_layers.hub.models import HubModel
from nli_layers.hub.weights import INDEX
from nli_layers.tasks import PairClassifier
from nli_layers.text.tokenizers import make_tokenizer
from tests.apps.running import run_command, steps, trainer
from tests.manual import ROOT
from tests.serving.exports import ask, check_export

MODELS = Path(__file__).with_name("hugging_face")
EXPECTED = json.loads((MODELS / "expected.json").read_bytes())
PAIRS = [tuple(pair) for pair in EXPECTED["pairs"]]


def probabilities(task, pairs=PAIRS):
    return [result["probabilities"] for result in task.predict(*zip(*pairs, strict=True))]


def expected(family, labels):
    return [[row[label] for label in labels] for row in EXPECTED[family]["probabilities"]]


def changed_copy(folder, family, name, change):
    shutil.copytree(MODELS / family, folder, dirs_exist_ok=True)
    stored = json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}
    change(stored)
    (folder / name).write_text(json.dumps(stored))
    return folder


NLI = ["entailment", "neutral", "contradiction"]
LABELS = dict.fromkeys(["bert", "roberta", "deberta", "xlm-roberta", "bart"], NLI)


@pytest.mark.parametrize(
    ("family", "labels"), [*LABELS.items(), ("distilbert", ["same", "different"])]
)
def test_tokens_and_probabilities_are_those_of_transformers(family, labels):
    task = PairClassifier.load(MODELS / family)
    tokens, _ = task.tokenize(tf.constant([text for pair in PAIRS for text in pair]))
    assert [[x.decode() for x in row[1:-1]] for row in tokens.to_list()] == EXPECTED[family][
        "tokens"
    ]
    assert task.labels == labels
    np.testing.assert_allclose(probabilities(task), expected(family, labels), atol=1e-5)


@pytest.mark.parametrize("family", ["deberta", "xlm-roberta"])
def test_sentence_pieces_are_those_of_transformers_on_awkward_text(family):
    hub, theirs = HubModel(str(MODELS / family)), EXPECTED[family]["awkward"]
    stored = json.loads((MODELS / family / "tokenizer.json").read_bytes())["model"]["vocab"]
    spelled = [piece.replace("<unk>", "[UNK]") for piece, _ in stored]
    split = make_tokenizer(hub.tokenizer, hub.vocabulary)
    ours = hub.vocabulary.ids(split(tf.constant([*theirs, "[SEP] </s> [PAD]"]))).to_list()
    assert [[hub.vocabulary.tokens[n] for n in row] for row in ours[:-1]] == [
        [spelled[n] for n in row] for row in theirs.values()
    ]
    assert {0, hub.vocabulary.end_id}.isdisjoint(ours[-1])


@pytest.mark.parametrize(
    ("family", "name"), [("deberta", "spm.model"), ("xlm-roberta", "sentencepiece.bpe.model")]
)
def test_sentencepieces_own_file_gives_the_same(tmp_path, family, name):
    shutil.copytree(MODELS / family, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tokenizer.json").unlink()
    new = HubModel(str(MODELS / family))
    model = ModelProto.FromString(new.vocabulary.sentencepiece_model)
    if family == "xlm-roberta":
        del model.pieces[0]  # Its file has no padding.
    else:
        (tmp_path / "added_tokens.json").write_text('{"[MASK]": 150}')
    (tmp_path / name).write_bytes(model.SerializeToString())
    old = HubModel(str(tmp_path))
    assert old.vocabulary.sentencepiece_model == new.vocabulary.sentencepiece_model
    assert np.array_equal(old.table(), new.table())


def test_a_control_character_is_a_byte_like_any_other():
    tokens, _ = PairClassifier.load(MODELS / "roberta").tokenize(tf.constant(["a\x01b"]))
    assert [x.decode() for x in tokens.to_list()[0][1:-1]] == ["a", "ā", "b"]


def test_deberta_on_the_hub_gives_what_transformers_gives():
    task = PairClassifier.load("hf://cross-encoder/nli-deberta-v3-xsmall")
    theirs = [[0.98501, 0.01474, 0.00025], [0.01018, 0.02009, 0.96973], [0.01022, 0.01715, 0.97263]]
    np.testing.assert_allclose(probabilities(task), theirs, atol=2e-5)


@pytest.fixture(scope="module")
def minilm():
    return PairClassifier.load("hf://cross-encoder/nli-MiniLM2-L6-H768")


def test_a_model_on_the_hub_entails_each_sentence_of_a_paragraph(minilm):
    sentences = [
        "Orders over 50 dollars ship for free.",
        "Standard delivery takes three to five working days.",
        "You may return most items within 30 days for a full refund.",
        "Sale items cannot be returned.",
        "Refunds go back to the card that you paid with.",
    ]
    results = minilm.predict([" ".join(sentences)] * 5, sentences)
    assert [(x["label"], x["evidence"]) for x in results] == [("entailment", x) for x in sentences]


def test_an_english_model_on_the_hub_refuses_other_scripts(minilm):
    results = minilm.predict(["猫在睡觉。", "Кот спит."], ["猫醒着。", "Кот не спит."])
    assert all(not result["label"] and "it knows Latin)" in result["error"] for result in results)


def test_a_model_on_the_hub_gives_what_transformers_gives(minilm):
    theirs = [[0.98160, 0.01803, 0.00037], [0.22385, 0.26315, 0.51300], [0.00063, 0.00490, 0.99447]]
    np.testing.assert_allclose(probabilities(minilm), theirs, atol=2e-5)


ODD_PAIRS = [("", ""), ("x" * 5000, "y " * 200), ("A dog runs. " * 99 + "A man sits.", "A man")]


@pytest.mark.parametrize("family", ["deberta", "bart"])
def test_it_exports_and_is_stored_as_any_model_is(tmp_path, family):
    run_command("snli", "export", f"--model={MODELS / family}", f"--export_dir={tmp_path}")
    pickle.loads(pickle.dumps(PairClassifier.load(MODELS / family))).save(tmp_path / "model")
    task = PairClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(probabilities(task), expected(family, NLI), atol=1e-5)
    # Enough rows for several groups.
    check_export(tmp_path / "1", task, [*PAIRS, *ODD_PAIRS] * 3, sizes=(1, 64))


def test_a_folder_without_its_sentencepiece_model_is_refused_as_it_loads(tmp_path):
    PairClassifier.load(MODELS / "deberta").save(tmp_path)
    (tmp_path / "vocabulary.model").write_bytes(b"no model")
    with pytest.raises(InputError, match=r"vocabulary\.model is damaged"):
        PairClassifier.load(tmp_path)
    (tmp_path / "vocabulary.model").unlink()
    with pytest.raises(InputError, match=r"vocabulary\.model"):
        PairClassifier.load(tmp_path)


@pytest.mark.parametrize("family", ["deberta", "bart"])
def test_bfloat16_rounds_the_encoder_and_is_written_into_the_export(tmp_path, family):
    task = PairClassifier.load(MODELS / family).with_precision("mixed_bfloat16")
    errors = np.abs(np.subtract(probabilities(task), expected(family, NLI)))
    assert 1e-5 < errors.max() < 0.02
    export = task.export(tmp_path)
    [answer] = ask(
        export,
        [("serving_default", dict(zip(task.example, zip(*PAIRS, strict=True), strict=True)))],
    )
    np.testing.assert_allclose(answer["probabilities"], probabilities(task), atol=5e-3)
    stored = tf.train.load_checkpoint(str(export / "variables/variables"))
    shapes, dtypes = stored.get_variable_to_shape_map(), stored.get_variable_to_dtype_map()
    # Of the kernels that are 12 wide, it holds the rounded ones alone.
    assert {dtypes[name] for name, shape in shapes.items() if 12 in shape} == {tf.bfloat16}


@pytest.mark.parametrize(("flags", "warned"), [("fpu avx2", True), ("avx512_bf16", False)])
def test_the_command_says_when_bfloat16_is_slower(monkeypatch, tmp_path, flags, warned):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.setattr("nli_layers.devices.precision.CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    arguments = [*PAIRS[0], f"--model={MODELS / 'bert'}", "--precision=mixed_bfloat16"]
    out, errors = run_command("snli", "predict", *arguments)
    found = np.subtract(json.loads(out)["probabilities"], expected("bert", NLI)[0])
    assert 1e-5 < np.abs(found).max() < 0.05 and ("is slower here" in errors) == warned


def test_a_precision_that_would_have_no_effect_is_refused():
    errors = run_command("snli", "predict", *PAIRS[0], "--precision=mixed_bfloat16", status=1).err
    assert "is for models with a Hugging Face encoder" in errors
    errors = run_command("snli", "export", "--precision=mixed_float16", status=2).err
    assert "export takes --precision=float32 or" in errors


def test_predict_follows_the_weights_after_an_export(tmp_path):
    task = PairClassifier.load(MODELS / "deberta")
    before, _ = probabilities(task), task.export(tmp_path)
    distances = task.model.get_layer("encoder").backbone.get_layer("deberta").distances
    distances.assign(distances[::-1])
    assert np.abs(np.subtract(probabilities(task), before)).max() > 1e-3


@pytest.mark.parametrize(
    ("family", "precision"),
    [("bert", "mixed_float16"), ("deberta", "mixed_float16"), ("bart", "mixed_bfloat16")],
)
def test_training_goes_on_from_its_weights_under_mixed_precision(family, precision):
    start = PairClassifier.load(MODELS / family)
    rows = [(*pair, x) for pair, x in zip(PAIRS, start.labels, strict=True)]
    run = trainer("snli", rows, start=start, epochs=80, learning_rate=0.02, precision=precision)
    np.testing.assert_allclose(probabilities(run.objective.task), probabilities(start), atol=1e-6)
    losses = [metrics["loss"] for metrics in steps(run)]
    assert np.mean(losses[-10:]) < np.mean(losses[:10]) / 1.5


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "deberta"])
def test_as_an_encoder_it_has_the_classifiers_tokens_and_states(tmp_path, family):
    """From a copy with no head, whose weights' names lack the family's prefix."""
    bare = {"architectures": ["Model"]}
    changed_copy(tmp_path, family, "config.json", lambda stored: stored.update(bare))
    weights = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    renamed = {name.split(".", 1)[1]: x for name, x in weights.items() if "classifier" not in name}
    safetensors.numpy.save_file(renamed, tmp_path / "model.safetensors")
    task = trainer("snli", encoder=tmp_path, architecture="mean_pooling").objective.task
    classifier = PairClassifier.load(MODELS / family)

    def states(task):
        ids = task.read(*map(tf.constant, zip(*PAIRS, strict=True))).ids
        return task.model.get_layer("encoder")(*(side.to_tensor() for side in ids))

    np.testing.assert_allclose(states(task)[0][:, 0], states(classifier), atol=1e-5)


def test_an_encoder_obeys_the_settings_of_a_new_model():
    run = trainer("snli", encoder=MODELS / "bart", architecture="attention", freeze_embeddings=True)
    task = run.objective.task
    assert not [x for x in task.model.trainable_weights if x.shape[0] == len(task.vocabulary)]
    rounded = task.with_precision("mixed_bfloat16")
    np.testing.assert_allclose(probabilities(rounded), probabilities(task), atol=0.02)
    task = trainer("snli", encoder=MODELS / "deberta", encoder_layers=1).objective.task
    assert len(task.model.get_layer("encoder").backbone.get_layer("deberta").blocks) == 1
    with pytest.raises(InputError, match="the encoder has only 2"):
        trainer("snli", encoder=MODELS / "deberta", encoder_layers=3)
    with pytest.raises(InputError, match="takes an encoder with BERT's word pieces"):
        trainer("snli", embeddings=MODELS / "deberta")


@pytest.mark.parametrize(
    ("family", "name", "change", "message"),
    [
        ("deberta", "config.json", {"position_biased_input": True}, "position_biased_input True"),
        ("deberta", "config.json", {"pos_att_type": ["c2p"]}, "pos_att_type"),
        ("deberta", "config.json", {"position_buckets": -1}, "no position_buckets"),
        ("deberta", "config.json", {"conv_act": "tanh"}, "conv_act tanh"),
        ("deberta", "config.json", {"num_hidden_layers": 3}, r"weights lack encoder\.layer\.2"),
        ("deberta", "tokenizer_config.json", {"do_lower_case": True}, "do_lower_case"),
        ("deberta", "tokenizer.json", {"normalizer": {"type": "NFC"}}, "its own way"),
        ("bart", "config.json", {"scale_embedding": True}, "scale_embedding"),
        ("bart", "config.json", {"decoder_start_token_id": 0}, "decoder_start_token_id 0"),
        ("bart", INDEX, {"weight_map": {"a": "third.safetensors"}}, "has no third.safetensors"),
        ("bart", INDEX, {"weight_map": {"a": "../x"}}, "not in the model's folder"),
    ],
)
def test_a_form_that_our_layers_lack_is_refused(tmp_path, family, name, change, message):
    changed_copy(tmp_path, family, name, lambda stored: stored.update(change))
    with pytest.raises(InputError, match=message):
        PairClassifier.load(tmp_path)


def test_the_older_tokeniser_files_give_the_same(tmp_path):
    shutil.copytree(MODELS / "roberta", tmp_path, dirs_exist_ok=True)
    model = json.loads((tmp_path / "tokenizer.json").read_bytes())["model"]
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "vocab.json").write_text(json.dumps(model["vocab"]))
    lines = ["#version: 0.2", *map(" ".join, model["merges"]), ""]
    (tmp_path / "merges.txt").write_text("\n".join(lines), "utf-8", newline="\r\n")
    old, new = (PairClassifier.load(folder) for folder in (tmp_path, MODELS / "roberta"))
    assert old.vocabulary.tokens == new.vocabulary.tokens


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"model_type": "electra"}, "electra, and the families"),
        ("config.json", {"architectures": ["RobertaModel"]}, "no classification head"),
        ("config.json", {"id2label": {"0": "score"}}, "gives scores"),
        ("config.json", {"problem_type": "multi_label_classification"}, "gives scores"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act relu"),
        ("tokenizer.json", {"added_tokens": [{"special": False}]}, "added tokens"),
        ("tokenizer.json", {"normalizer": {"type": "NFKC"}}, "its own way"),
        ("config.json", {"pad_token_id": 0}, "pad_token_id 0"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"id2label": None, "num_labels": 1}, "gives scores"),
        ("config.json", {"tokenizer_class": "GPT2Tokenizer"}, "tokenizer_class GPT2"),
        ("tokenizer_config.json", {"tokenizer_class": "BertTokenizer"}, "tokenizer_class Bert"),
        ("tokenizer_config.json", {"add_prefix_space": True}, "add_prefix_space"),
        ("tokenizer_config.json", {"cls_token": {"content": "</s>"}}, "cls_token </s>"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"9": {"special": False}}}, "added"),
        ("config.json", {}, "has no model.safetensors"),
    ],
)
def test_what_cannot_load_is_refused_before_its_weights_are_needed(tmp_path, name, change, message):
    changed_copy(tmp_path, "roberta", name, lambda stored: stored.update(change))
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match=message):
        PairClassifier.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_input_names": ["input_ids", "attention_mask"]}, "without token_type_ids"),
        ({"tokenizer_class": "DistilBertTokenizerFast"}, "tokenizer_class DistilBert"),
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class BertJapanese"),
        ({"do_lower_case": False}, "tokenizer.json has lowercase True"),
        ({"strip_accents": False}, "strip_accents False"),
        ({"tokenize_chinese_chars": False}, "tokenize_chinese_chars False"),
    ],
)
def test_a_bert_that_transformers_would_read_otherwise_is_refused(tmp_path, change, message):
    changed_copy(tmp_path, "bert", "tokenizer_config.json", lambda stored: stored.update(change))
    with pytest.raises(InputError, match=message):
        PairClassifier.load(tmp_path)


def test_a_head_is_never_cut_to_fewer_labels(tmp_path):
    def load(**labels):
        change = {"id2label": None, **labels}
        return PairClassifier.load(
            changed_copy(tmp_path, "bert", "config.json", lambda x: x.update(change))
        )

    task, names = (
        load(num_labels=3),
        json.loads((MODELS / "bert/config.json").read_bytes())["id2label"],
    )
    assert task.labels == ["LABEL_0", "LABEL_1", "LABEL_2"]
    in_order = [names[number].lower() for number in "012"]
    np.testing.assert_allclose(probabilities(task), expected("bert", in_order), atol=1e-5)
    with pytest.raises(InputError, match=r"a head for 3 labels, but its config\.json gives 2"):
        load()


def test_a_stored_model_names_nothing_beyond_keras_and_the_layers(tmp_path):
    PairClassifier.load(MODELS / "bart").save(tmp_path)
    config = zipfile.ZipFile(tmp_path / "model.keras").read("config.json").decode()
    assert set(re.findall(r'"module": "nli_layers\.(\w+)', config)) == {"layers"}


def test_a_model_that_an_earlier_release_stored_can_be_tuned():
    start = PairClassifier.load(ROOT / "tests/serving/stored/snli_hugging_face")
    task = trainer("snli", start=start).objective.task
    np.testing.assert_allclose(probabilities(task), probabilities(start), atol=1e-6)
