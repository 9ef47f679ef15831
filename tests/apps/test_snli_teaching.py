"""Pretrained encoders, distillation, calibration and the audit."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.special

from nli_apps import snli
from nli_apps.settings.snli import SnliSettings
from nli_layers.data.rows import Row
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.objective import pair_examples
from tests.apps.running import trainer
from tests.manual import ROOT
from tests.serving.exports import check_export
from tests.shipped import sample, sample_pairs

pytestmark = pytest.mark.usefixtures("no_report")
TINY = ["--units=8", "--embedding_width=16", "--head_units=32", "--export_dir="]
QUICK = ["--batch_size=16", "--learning_rate=0.02", "--dropout=0", "--head_dropout=0"]


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_a_pretrained_encoder_trains_in_half_precision_and_exports(command, tiny_bert, tmp_path):
    folder, _, original = tiny_bert
    _, errors = command(
        *("snli", "--flagfile=builtin:flags/snli_pretrained.cfg", f"--encoder={folder}"),
        *(f"--train_data={sample('snli', 'dev')}", "--encoder_layers=1", "--epochs=1"),
        *("--learning_rate=0.001", "--batch_size=8", "--precision=mixed_bfloat16"),
    )
    task = PairClassifier.load("runs/snli/model")
    assert "in mixed_bfloat16" in errors and str(folder) not in json.dumps(task.settings)
    backbone = task.model.get_layer("encoder").backbone
    assert np.array_equal(task.embeddings(), original.token_embedding.get_weights()[0])
    [block] = backbone.transformer_layers
    moved = np.abs(block.get_weights()[0] - original.transformer_layers[0].get_weights()[0])
    assert 0 < moved.max() < 0.005
    # Nine tokens of each sentence fit.
    assert [r["truncated"] for r in task.predict(["a" * 9, "a" * 10], ["b" * 9] * 2)] == [
        False,
        True,
    ]
    check_export(tmp_path / "saved_models/snli/1", task, sample_pairs("snli")[:4])


def test_only_a_pretrained_encoder_defaults_to_a_low_rate(monkeypatch, tiny_bert):
    encoder = {"encoder": tiny_bert[0]}
    pretrained = trainer("snli", architecture="mean_pooling", **encoder).objective.task
    own = PairClassifier.load(ROOT / "tests/serving/stored/snli_format_1")
    for given, start, rate in [
        (encoder, None, 0.00015),
        ({}, pretrained, 0.00015),
        (encoder | {"learning_rate": 0.002}, None, 0.002),
        (encoder, own, 0.002),
        ({"encoder": "transformer"}, None, 0.002),
    ]:
        monkeypatch.setattr(PairClassifier, "load", lambda _, start=start: start)
        settings = SnliSettings.of(given | {"train_data": "a", "init_from": start and "start"})
        assert snli.PairPlan(settings).settings.learning_rate == rate, given


def test_a_pretrained_model_built_again_in_one_process_is_the_same_model(tiny_bert, tmp_path):
    """Otherwise a notebook could not resume its run."""
    for seed in range(2):
        task = trainer("snli", encoder=tiny_bert[0], seed=seed).objective.task
        task.save(tmp_path)
    assert task.settings["model"]["backbone"]["config"]["name"] == "bert_backbone"


def test_a_frozen_word_piece_table_is_held_as_8_bit_integers(tiny_bert):
    folder, _, backbone = tiny_bert
    task = trainer("snli", embeddings=folder, freeze_embeddings=True, units=2).objective.task
    assert task.model.get_layer("embedding").embeddings.dtype == "int8"
    table = backbone.token_embedding.get_weights()[0]
    centred = table - table.mean(axis=0)
    expected = 8 * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(task.embeddings(), expected, atol=0.04)


def test_only_swapped_roles_come_with_a_label(command):
    Path("rows.csv").write_text("premise,hypothesis\nAnn hired Bob.,It works.\n")
    none = [f"--{kind}_pairs=0" for kind in ("edited", "other", "swapped", "one_word")]
    output = command(
        "snli", "augment", "--input=rows.csv", *none, "--role_pairs=1", "--negated_pairs=1"
    )
    negated, swapped = map(json.loads, output.out.splitlines())
    assert "label" not in negated and "never hired" in negated["premise"] + negated["hypothesis"]
    assert (swapped["hypothesis"], swapped["label"]) == ("Bob hired Ann.", "contradiction")


def test_the_preset_teaches_pairs_that_have_no_gold_label(command):
    command("snli", "augment", f"--input={sample('snli', 'dev')}", "--output=new.jsonl")
    new = read_lines("new.jsonl")
    assert {row["kind"] for row in new} == {"edited", "other", "swapped", "one_word"}
    command("snli", "predict", "--input=new.jsonl", "--output=teacher.csv")
    files = [f"--train_data={sample('snli', 'dev')},new.jsonl", "--teacher_data=,teacher.csv"]
    assert "Give --dev_data" in command("snli", *files, status=1).err

    taught = PairClassifier.load().predict(
        *([row[k] for row in new] for k in PairClassifier.example)
    )
    rows = (row | {"label": result["label"]} for row, result in zip(new, taught, strict=True))
    Path("dev.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command(
        *("snli", *files, "--dev_data=dev.jsonl", "--train_weights=0.1,2", "--epochs=8"),
        *("--encoder=transformer", "--encoder_layers=1", "--architecture=attention", *TINY, *QUICK),
    )
    metrics = json.loads(Path("runs/snli/metrics.json").read_text())
    commonest = max(map(sum, metrics["confusion"])) / metrics["rows"]
    assert metrics["accuracy"] > commonest + 0.15
    steps = json.loads(np.load("runs/snli/checkpoint.npz")["progress"].item())
    assert steps["step"] == steps["main_epochs"] * -(-(3 + 2 * len(new)) // 16)

    task = PairClassifier.load("runs/snli/model")
    plain = PairClassifier(task.model, task.vocabularies, task.settings | {"temperature": 1.0})
    scaled, raw = (t.predict(["A dog."], ["A cat."])[0]["probabilities"] for t in (task, plain))
    assert task.temperature != 1
    assert scaled == pytest.approx(scipy.special.softmax(np.log(raw) / task.temperature), abs=1e-5)


def test_what_is_learned_is_the_gold_label_the_teachers_or_their_mix():
    task = PairClassifier.load(ROOT / "tests/serving/stored/snli_format_1")
    rows = [
        Row(("a", "b"), "neutral"),
        Row(("a", "b"), "neutral", teacher=(0.6, 0.2, 0.2)),
        Row(("a", "b"), "entailment", teacher=(0.6, 0.2, 0.2), unlabelled=True),
    ]
    probabilities = pair_examples(task, rows, SnliSettings.of({"teacher_weight": 0.75})).batch(
        np.arange(3)
    )["targets"]
    np.testing.assert_allclose(
        probabilities, [[0, 1, 0], [0.45, 0.4, 0.15], [0.6, 0.2, 0.2]], rtol=1e-6
    )


def test_the_audit_finds_flipped_labels_and_leaves_them_out_of_the_copy(command):
    flipped = {7, 70, 131}
    rows = [
        f"{n},=case {n},it is {['bad', 'good'][n % 2]},{['no', 'yes'][(n + (n in flipped)) % 2]}"
        for n in range(200)
    ]
    Path("rows.csv").write_text("\n".join(["id,premise,hypothesis,label", *rows]))
    arguments = ["--folds=2", "--epochs=5", "--architecture=mean_pooling", "--suspect_below=0.3"]
    output = command("snli", "audit", "--input=rows.csv", *arguments, *TINY[:-1], *QUICK).out
    ranked = [json.loads(line) for line in output.splitlines()]
    assert [row["suspect"] for row in ranked] == [True] * 3 + [False] * 197
    assert {row["place"] for row in ranked[:3]} == {f"rows.csv, line {n + 2}" for n in flipped}
    cleaned = read_lines("runs/snli_audit/cleaned.jsonl")
    assert [int(row["id"]) for row in cleaned] == sorted(set(range(200)) - flipped)
    assert cleaned[0] == {"id": "0", "premise": "=case 0", "hypothesis": "it is bad", "label": "no"}
