import csv
import json
from pathlib import Path

import numpy as np
import scipy.spatial

from nli_layers.tasks import Summarizer
from tests.serving.exports import check_export
from tests.shipped import PRESETS, sample, sample_pairs

SAMPLES = [f"--{split}_data={sample('autosum', split)}" for split in ("train", "dev")]


def test_the_pointer_learns_to_copy_tokens_that_it_has_never_seen(command):
    rows = [
        {
            "title": "用什么机油",
            "answer": f"技师说：你好，用{n}W-{n}x就行",
            "summary": f"建议{n}W-{n}x机油",
        }
        for n in range(60)
    ]
    Path("rows.json").write_text(json.dumps(rows))
    command(
        *("autosum", "--train_data=rows.json", "--units=12", "--embedding_width=12", "--epochs=12"),
        *(
            "--batch_size=6",
            "--learning_rate=0.03",
            "--dropout=0",
            "--min_count=3",
            "--dev_every=4",
        ),
        "--export_dir=",
    )
    output = command(
        "autosum", "predict", "用什么机油", "你好，用5W-30就行", "--model=runs/autosum/model"
    ).out
    assert json.loads(output)["summary"] == "建议5W-30机油"


def test_the_reference_recipe_trains_with_its_variants_and_a_model_grows_from_there(command):
    output, errors = command(
        *("autosum", "--flagfile=builtin:flags/autosum_reference.cfg", *SAMPLES, "--epochs=3"),
        *("--units=6", "--embedding_width=6", "--attention_units=6", "--sample_every=4"),
        *("--architecture=lstm", "--noshared_vocabulary", "--coverage", "--coverage_weight=1"),
        *("--run_dir=first", "--export_dir=", "--precision=mixed_bfloat16"),
    )
    assert "Step 4 wrote" in errors and "longest turn" in output
    history = json.loads(Path("first/metrics.json").read_text())["history"]
    assert ["dev_rouge_l" in epoch for epoch in history] == [False, True, True]
    # Nine steps from 0.5 towards 0.3; an epoch's mean is its middle step's.
    chances = [epoch["teacher_forcing"] for epoch in history]
    np.testing.assert_allclose(chances, 0.5 - 0.2 * np.array([1, 4, 7]) / 9, rtol=1e-5)

    command(
        *("autosum", "--init_from=first/model", f"--train_data={sample('autosum', 'test')}"),
        *("--epochs=1", "--learning_rate=0", "--min_count=1", "--beam_width=2", "--export_dir="),
    )
    first, second = Summarizer.load("first/model"), Summarizer.load("runs/autosum/model")
    assert (second.decoding.beam_width, second.decoding.no_repeat_ngram) == (2, 0)
    for old, new in zip(first.model.get_weights(), second.model.get_weights(), strict=True):
        assert np.array_equal(old, new[tuple(map(slice, old.shape))])


def test_a_transformer_trained_in_float16_exports(command, tmp_path):
    command(
        *("autosum", *SAMPLES, "--architecture=transformer", "--layers=1", "--embedding_width=8"),
        *("--epochs=1", "--max_length=8", "--precision=mixed_float16"),
    )
    task = Summarizer.load("runs/autosum/model")
    assert task.model.get_layer("decoder").embedding is task.model.get_layer("embedding")
    check_export(tmp_path / "saved_models/autosum/1", task, sample_pairs("autosum")[:4])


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
    arguments = [f"--test_data={sample('autosum', 'train')}", "--output=figures.json"]
    output = command("autosum", "evaluate", *arguments).out
    metrics = json.loads(Path("figures.json").read_text())
    assert metrics["rows"] == 36 and metrics["competition_score"] > 40
    assert f"{metrics['baselines']['longest_turn']['competition_score']:.2f}" in output
    assert sum(path.stat().st_size for path in (PRESETS / "autosum").iterdir()) <= 8e6


def test_the_preset_copies_specifications_whole_and_does_not_pad_a_short_answer():
    answers = ["技师说：建议使用DOT7刹车油，去4S店更换。", "技师说：建议更换刹车片。"]
    unseen, short = Summarizer.load().predict(["刹车油用什么", "刹车有异响"], answers)
    assert "DOT7刹车油" in unseen["summary"] and "4S店" in unseen["summary"]
    assert short["summary"].rstrip("。") == "建议更换刹车片"


def test_the_recommended_recipe_starts_from_a_pretrained_table(command, tiny_bert):
    folder, tokens, backbone = tiny_bert
    command(
        *("autosum", "--flagfile=builtin:flags/autosum.cfg", *SAMPLES, f"--embeddings={folder}"),
        *("--units=4", "--embedding_width=8", "--epochs=1", "--learning_rate=0", "--samples=2"),
        *("--max_length=4", "--export_dir="),
    )
    task = Summarizer.load("runs/autosum/model")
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
    assert json.loads(command("autosum", "predict", *texts, "--beam_width=2").out)["score"] < 0
