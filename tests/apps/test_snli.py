import csv
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nli_layers.tasks import PairClassifier
from tests.serving.exports import check_export
from tests.shipped import PRESETS, sample, sample_pairs

TINY = ["--units=8", "--embedding_width=16", "--head_units=32", "--architecture=attention"]


def test_one_command_takes_a_downloaded_archive_to_an_export(command, monkeypatch, tmp_path):
    with zipfile.ZipFile("snli.zip", "w") as archive:
        for split in ("train", "dev", "test"):
            archive.write(sample("snli", split), f"snli/snli_{split}.jsonl")
    monkeypatch.setattr("nli_apps.snli_workflow.fetch", lambda url, sha256: Path("snli.zip"))
    Path("vectors.txt").write_text("dog 1 2 3\nman 4 5 6\n")
    output, errors = command(
        *("snli", "--flagfile=builtin:flags/snli.cfg", "--embeddings=vectors.txt", "--units=4"),
        *("--epochs=2", "--precision=mixed_float16"),
    )
    assert "on the CPU, in mixed_float16" in errors and "on 30 rows" in output
    metrics = json.loads(Path("runs/snli/metrics.json").read_text())
    assert (metrics["split"], metrics["rows"], len(metrics["history"])) == ("test", 30, 2)
    watched = {f"train/{x}" for x in ("loss", "accuracy", "gradient_norm", "attention_entropy")}
    assert watched < set(EventAccumulator("runs/snli/logs").Reload().Tags()["tensors"])

    report = Path("runs/snli/report.html").read_text("utf-8")
    assert all(part in report for part in ("gradient norm", "worst mistakes", "<rect x="))

    task = PairClassifier.load("runs/snli/model")
    [table] = task.model.get_layer("embedding").get_weights()
    assert table[task.vocabulary.tokens.index("man")].tolist() == [4, 5, 6]
    check_export(tmp_path / "saved_models/snli/1", task, sample_pairs("snli")[:64])


def write_chinese_pairs(path, animals, labels):
    with open(path, "w", encoding="gb18030", newline="") as file:
        rows = [
            [f"{place}有一只{animal}", f"那里{word}动物", label]
            for place in ("门口", "山上", "河边", "家里", "路上")
            for animal in animals
            for word, label in zip(("有", "没有"), labels, strict=True)
        ]
        csv.writer(file).writerows([["前提", "假设", "标签"], *rows])


def test_chinese_pairs_with_their_own_labels_train_and_a_model_grows_from_there(command):
    write_chinese_pairs("first.csv", "猫狗牛羊", ["对", "错"])
    quick = ["--batch_size=8", "--learning_rate=0.02", "--export_dir=", "--dev_data=first.csv"]
    command("snli", "--train_data=first.csv", "--run_dir=first", *TINY, *quick, "--patience=0")
    first = PairClassifier.load("first/model")
    results = first.predict(["山上有一只猫"] * 2, ["那里有动物", "那里没有动物"])
    assert [result["label"] for result in results] == ["对", "错"]

    write_chinese_pairs("second.csv", "鸡鸭", ["yes", "no"])
    frozen = ["--learning_rate=0", "--epochs=1", "--export_dir="]
    command("snli", "--train_data=second.csv", "--init_from=first/model", *frozen)
    second = PairClassifier.load("runs/snli/model")
    size = len(first.vocabulary)
    assert second.labels == ["no", "yes"]
    assert second.vocabulary.tokens[:size] == first.vocabulary.tokens
    assert set(second.vocabulary.tokens[size:]) == {"鸡", "鸭"}
    for name, kept in (("embedding", True), ("encoder", True), ("logits", False)):
        old, new = (task.model.get_layer(name).get_weights()[0] for task in (first, second))
        assert np.array_equal(old, new[:size] if name == "embedding" else new) == kept


def test_an_english_vocabulary_refuses_chinese(command):
    write_chinese_pairs("pairs.csv", "猫狗", ["对", "错"])
    arguments = ["--train_data=pairs.csv", f"--init_from={PRESETS / 'snli'}"]
    assert "unknown to the pretrained" in command("snli", *arguments, status=1).err


def test_a_seed_repeats_a_run_to_the_last_bit(command):
    def weights(folder, seed):
        arguments = [f"--train_data={sample('snli', 'train')}", f"--run_dir={folder}", *TINY]
        command(
            "snli", *arguments, f"--seed={seed}", "--epochs=1", "--batch_size=8", "--export_dir="
        )
        return b"".join(
            x.tobytes() for x in PairClassifier.load(f"{folder}/model").model.get_weights()
        )

    assert weights("a", 1) == weights("b", 1) != weights("c", 2)


def test_the_preset_gets_most_of_the_samples_right(command):
    command("snli", "evaluate", f"--test_data={sample('snli', 'train')}", "--output=figures.json")
    metrics = json.loads(Path("figures.json").read_text())
    assert metrics["rows"] == 150 and metrics["accuracy"] > 0.75
    assert sum(path.stat().st_size for path in (PRESETS / "snli").iterdir()) <= 18e6


def test_the_preset_keeps_its_accuracy_on_snli_dev(command, shared):
    command("snli", "evaluate", f"--test_data={shared / 'snli/dev.jsonl.gz'}", "--output=dev.json")
    assert json.loads(Path("dev.json").read_text())["accuracy"] > 0.865


def test_predict_gives_each_row_its_answer_in_order(command):
    filler = "It is a warm day and the birds sing. "
    rows = [
        ["007", "A dog runs in a field. " + filler * 60, "An animal is outside."],
        ["=1+1", "", "A cat sleeps."],
        ["c", "A dog runs.", "The dog is asleep."],
        ["d", filler * 6 + "A man is cooking.", "A man cooks."],
        ["e", filler * 6 + "A man is swimming.", "A man cooks."],
    ]
    with open("rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([["ID", "premise", "hypothesis"], *rows])
    output = command("snli", "predict", "--input=rows.csv").out
    long, empty, short, cooking, swimming = results = list(map(json.loads, output.splitlines()))
    assert [result["id"] for result in results] == [row[0] for row in rows]
    assert [result["truncated"] for result in results] == [True, False, False, False, False]
    assert (empty["label"], empty["error"]) == ("", "the premise is empty")
    assert empty["probabilities"] == pytest.approx([1 / 3] * 3)
    assert short["label"] == "contradiction" and set(long) == {
        "id",
        "label",
        "probabilities",
        "truncated",
    }
    # They differ only past the fiftieth token.
    assert cooking["probabilities"][0] > swimming["probabilities"][0] + 0.01

    command("snli", "predict", "--input=rows.csv", "--output=answers.CSV")
    with open("answers.CSV", newline="") as file:
        table = list(csv.DictReader(file))
    assert table[1]["id"] == "'=1+1"
    assert float(table[2]["probability_contradiction"]) == short["probabilities"][2]
