import contextlib
import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.spatial

from nli_apps import autosum
from nli_layers.errors import InputError
from nli_layers.tasks import Summarizer
from nli_layers.tasks.publishing import objection
from tests.apps.running import steps, trainer
from tests.serving.exports import check_export
from tests.shipped import PRESETS, sample, sample_pairs

REFERENCE = "builtin:flags/autosum_reference.cfg"
TINY = {"units": 6, "embedding_width": 6, "attention_units": 6}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A Transformer, trained from Python in float16 and exported."""
    rows = [(*pair, "更换") for pair in sample_pairs("autosum")]
    with contextlib.chdir(folder := tmp_path_factory.mktemp("trained")):
        settings = {
            "architecture": "transformer",
            "layers": 1,
            "embedding_width": 8,
            "max_length": 8,
        }
        return folder, autosum.train(
            rows, epochs=3, dev_every=3, precision="mixed_float16", **settings
        )


def test_a_run_in_float16_gives_a_tied_float32_model_that_equals_its_export(trained):
    folder, task = trained
    state = np.load(folder / "runs/autosum/checkpoint.npz").values()
    assert 2**15 in [x for x in state if x.dtype == "float32" and not x.ndim]  # The loss scale.
    # The checkpoint has the weights of the copy that was trained.
    trained_table = np.load(folder / "runs/autosum/checkpoint.npz")["arr_0"]
    np.testing.assert_array_equal(task.model.get_weights()[0], trained_table)
    assert task.model.get_layer("decoder").embedding is task.model.get_layer("embedding")
    check_export(folder / "saved_models/autosum/1", task, sample_pairs("autosum")[:4])


def test_a_run_checks_dev_when_it_is_due_and_reports_the_baselines(trained):
    run = trained[0] / "runs/autosum"
    history = json.loads((run / "metrics.json").read_text())["history"]
    assert ["dev_rouge_l" in epoch for epoch in history] == [False, False, True]
    assert "longest turn" in (run / "report.html").read_text("utf-8")


def test_the_pointer_learns_to_copy_tokens_that_it_has_never_seen():
    rows = [
        ("用什么机油", f"技师说：你好，用{n}W-{n}x就行", f"建议{n}W-{n}x机油") for n in range(60)
    ]
    settings = {"units": 12, "embedding_width": 12, "batch_size": 6, "dropout": 0, "min_count": 3}
    steps(run := trainer("autosum", rows, epochs=12, learning_rate=0.03, **settings))
    [result] = run.objective.task.predict(["用什么机油"], ["你好，用5W-30就行"])
    assert result["summary"] == "建议5W-30机油"


def test_a_summariser_that_scores_less_may_not_replace_the_export(trained):
    folder, served = trained
    pairs = sample_pairs("autosum")[:4]
    rows = [
        (*pair, x["summary"])
        for pair, x in zip(pairs, served.predict(*zip(*pairs, strict=True)), strict=True)
    ]
    objective = trainer("autosum", rows, keep_best_by="exact_match", **TINY).objective
    compared = folder / "saved_models/autosum/1", Summarizer.load(), objective.dev_rows
    assert objection(*compared, objective.row_scores).endswith("autosum/1 scores 100.0")


def test_the_reference_recipe_takes_steps_with_its_variants(caplog):
    variants = {
        "architecture": "lstm",
        "shared_vocabulary": False,
        "coverage": True,
        "max_dev_rows": 5,
    }
    run = trainer(
        "autosum", None, REFERENCE, epochs=1, coverage_weight=1, max_length=4, **variants, **TINY
    )
    assert len(run.objective.dev_rows) == 5
    metrics = steps(run)
    ratios = [each["teacher_forcing"] for each in metrics]
    np.testing.assert_allclose(ratios, 0.5 - 0.2 * np.arange(3) / 3, rtol=1e-5)
    assert all(each["coverage_loss"] > 0 for each in metrics)
    with caplog.at_level("INFO"):
        run.objective.after_step(499)
        run.objective.after_step(500)
    assert caplog.text.count("Step 500 wrote") == 2 and "Step 499" not in caplog.text


def test_a_transformer_cannot_be_fed_its_own_tokens():
    with pytest.raises(InputError, match="teacher_forcing=1"):
        trainer("autosum", None, REFERENCE, architecture="transformer", embedding_width=4)


def test_a_model_grows_by_new_tokens_and_keeps_its_weights_and_its_decoding():
    first = trainer("autosum", None, REFERENCE, shared_vocabulary=False, **TINY).objective.task
    grown = trainer(
        "autosum", sample("autosum", "test"), start=first, min_count=1, seed=1
    ).objective
    assert grown.start is first and grown.task.settings["decoding"] == first.settings["decoding"]
    for name, vocabulary in first.vocabularies.items():
        assert grown.task.vocabularies[name].tokens[:-1][: len(vocabulary)] == vocabulary.tokens
    for old, new in zip(first.model.get_weights(), grown.task.model.get_weights(), strict=True):
        assert np.array_equal(old, new[tuple(map(slice, old.shape))])


def test_predict_writes_a_submission(command):
    with open(sample("autosum", "test"), encoding="utf-8", newline="") as file:
        rows = [row[:-1] for row in csv.reader(file)]
    rows.insert(2, ["Q0", "大众", "朗逸", "", ""])
    with open("test.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    command("autosum", "predict", "--input=test.csv", "--output=submission.csv")
    with open("submission.csv", encoding="utf-8", newline="") as file:
        header, *submitted = csv.reader(file)
    assert header == ["QID", "Prediction"]
    assert [qid for qid, _ in submitted] == [row[0] for row in rows[1:]]
    assert [bool(summary) for _, summary in submitted] == [True, False, *[True] * 5]
    assert not any("[" in summary or " " in summary for _, summary in submitted)


def test_evaluate_puts_the_baselines_beside_the_preset(command):
    arguments = [
        f"--test_data={sample('autosum', 'train')}",
        "--output=figures.json",
        "--decoding=beam",
    ]
    output = command("autosum", "evaluate", *arguments).out
    metrics = json.loads(Path("figures.json").read_text())
    # Random weights score under 50 by beam search. By consensus they quote as well as any.
    assert metrics["rows"] == 36 and metrics["competition_score"] > 62
    assert f"{metrics['baselines']['longest_turn']['competition_score']:.2f}" in output
    assert sum(path.stat().st_size for path in (PRESETS / "autosum").iterdir()) <= 8e6


def test_the_preset_copies_specifications_whole_and_adds_no_filler():
    answers = ["技师说：建议使用DOT7刹车油，去4S店更换。", "技师说：建议更换刹车片。"]
    padded = f"技师说：稍等，我先看一下你发的图片。|{answers[1]}|技师说：今天店里人多，我回得慢。"
    task = Summarizer.load().changed(decoding="beam")
    *results, chosen = task.predict(["刹车油用什么", *["刹车有异响"] * 2], [*answers, padded])
    assert chosen["summary"] == "建议更换刹车片。"
    assert [result["summary"] for result in results] == [
        x.removeprefix("技师说：") for x in answers
    ]


def test_the_preset_chooses_better_sentences_than_any_baseline(shared):
    metrics = Summarizer.load().evaluate(shared / "automaster/dev.csv")
    baselines = {name: x["competition_score"] for name, x in metrics["baselines"].items()}
    assert metrics["competition_score"] > max(*baselines.values(), baselines["longest_turn"] + 1)


def test_the_recommended_recipe_starts_from_a_pretrained_table_and_learns_no_greeting(tiny_bert):
    folder, tokens, backbone = tiny_bert
    rows = [("a b c d e f g h i", "换检查", "你好，换检查")] * 2 + [("抖动", "换", "不客气")]
    objective = trainer(
        "autosum", rows, "builtin:flags/autosum.cfg", embeddings=folder, embedding_width=8
    ).objective
    task = objective.task
    assert len(objective.examples) == 2 and "好" not in task.vocabulary.tokens
    ours = task.model.get_layer("embedding").get_weights()[0]
    ours = ours[[task.vocabulary.tokens.index(token) for token in "换检查"]]
    theirs = backbone.token_embedding.get_weights()[0][[tokens.index(token) for token in "换检查"]]
    # At the full width, the table is only shifted, turned and scaled.
    ratios = scipy.spatial.distance.pdist(ours) / scipy.spatial.distance.pdist(theirs)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)


def test_the_preset_quotes_no_greeting_and_a_beam_flag_chooses_beam_search(command):
    texts = ["刹车有异响", "技师说：你好，建议更换刹车片。|技师说：不客气，祝您用车愉快！"]
    reranked = json.loads(command("autosum", "predict", *texts).out)
    assert reranked["summary"] == "建议更换刹车片。" and reranked["score"] > 0
    searched = json.loads(command("autosum", "predict", *texts, "--beam_width=2").out)
    assert searched["summary"] == "建议更换刹车片。" and searched["score"] < 0
