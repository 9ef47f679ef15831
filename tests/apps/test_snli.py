import contextlib
import csv
import json
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nli_layers.errors import InputError
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.network import embedding_of
from tests.apps.running import run_command, steps, trainer
from tests.serving.exports import check_export
from tests.shipped import PRESETS, sample, sample_pairs

TINY = {"units": 8, "embedding_width": 16, "head_units": 32, "architecture": "attention"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One command, from a downloaded archive to an export. Gives its folder and what it printed."""
    with contextlib.chdir(folder := tmp_path_factory.mktemp("trained")):
        with zipfile.ZipFile("snli.zip", "w") as archive:
            for split in ("train", "dev", "test"):
                archive.write(sample("snli", split), f"snli/snli_{split}.jsonl")
        Path("vectors.txt").write_text("dog 1 2 3\nman 4 5 6\n")
        with mock.patch("nli_apps.snli.fetch", return_value=Path("snli.zip")):
            return folder, run_command(
                *("snli", "--flagfile=builtin:flags/snli.cfg", "--embeddings=vectors.txt"),
                *("--units=4", "--epochs=2", "--precision=mixed_float16", "--output=final.json"),
            )


def test_a_run_reports_on_the_archives_test_rows(trained):
    folder, (output, errors) = trained
    assert "on the CPU, in mixed_float16" in errors and "on 30 rows" in output
    metrics = json.loads((folder / "runs/snli/metrics.json").read_text())
    assert (metrics["split"], metrics["rows"], len(metrics["history"])) == ("test", 30, 2)
    assert json.loads((folder / "final.json").read_text())["accuracy"] == metrics["accuracy"]
    report = (folder / "runs/snli/report.html").read_text("utf-8")
    assert all(part in report for part in ("gradient norm", "worst mistakes", "<rect x="))


def test_a_run_under_float16_scales_its_loss_and_logs_what_is_watched(trained):
    run = trained[0] / "runs/snli"
    assert 2**15 in [
        x for x in np.load(run / "checkpoint.npz").values() if x.dtype == "float32" and not x.ndim
    ]
    watched = {f"train/{x}" for x in ("loss", "accuracy", "gradient_norm", "attention_entropy")}
    assert watched < set(EventAccumulator(str(run / "logs")).Reload().Tags()["tensors"])


def test_a_runs_model_keeps_its_frozen_vectors_and_equals_its_export(trained):
    task = PairClassifier.load(trained[0] / "runs/snli/model")
    assert task.embeddings()[task.vocabulary.tokens.index("man")].tolist() == [4, 5, 6]
    check_export(trained[0] / "saved_models/snli/1", task, sample_pairs("snli")[:64])


def chinese_pairs(animals, labels):
    return [
        (f"有一只{animal}", f"那里{word}动物", label)
        for animal in animals
        for word, label in zip(("有", "没有"), labels, strict=True)
    ]


def test_a_model_grows_by_new_tokens_and_keeps_the_weights_of_what_it_knows():
    first = trainer("snli", chinese_pairs("猫狗", ["对", "错"]), **TINY).objective.task
    grown = trainer("snli", chinese_pairs("鸡鸭", ["no", "对"]), start=first, seed=1).objective
    second, size = grown.task, len(first.vocabulary)
    assert second.labels == ["no", "对"] and grown.start is None
    assert second.vocabulary.tokens == [*first.vocabulary.tokens, "鸡", "鸭"]
    old, new = (task.model.get_weights() for task in (first, second))
    for before, after in zip(old[:-2], [new[0][:size], *new[1:-2]], strict=True):
        np.testing.assert_array_equal(before, after)
    assert (
        np.array_equal(old[-2][:, 0], new[-2][:, 1]) and not np.isin(new[-2][:, 0], old[-2]).any()
    )


def test_a_convolutional_model_grows_and_keeps_its_8_bit_table():
    first = trainer("snli", architecture="convolutional", units=4, embedding_width=4).objective.task
    embedding_of(first.model).quantize("int8")
    grown = trainer("snli", start=first, precision="mixed_float16").objective
    assert embedding_of(grown.model).quantization_mode == "int8"
    pair = ["A dog runs."], ["It moves."]
    assert grown.task.predict(*pair) == first.predict(*pair)


def test_a_grown_model_adds_the_new_scripts_and_loses_its_calibration():
    preset = PairClassifier.load()
    grown = trainer(
        "snli", [("Кот спит.", "Кот.", x) for x in preset.labels], start=preset
    ).objective
    assert (grown.task.languages.scripts, grown.task.temperature) == (["Latin", "Cyrillic"], 1)
    assert grown.start is preset and preset.languages.scripts == ["Latin"]


def test_not_entailment_starts_from_neutral_and_contradiction():
    preset = PairClassifier.load()
    rows = [
        (*pair, ["entailment", "not_entailment"][n % 2])
        for n, pair in enumerate(sample_pairs("snli"))
    ]
    start = trainer("snli", rows, start=preset).objective.start
    (old_kernel, old_bias), (kernel, bias) = (
        task.model.get_weights()[-2:] for task in (preset, start)
    )
    # Where neutral and contradiction are equally likely, their sum is exact.
    mix = np.array([[1, 0], [0, 0.5], [0, 0.5]])
    np.testing.assert_allclose(kernel, old_kernel @ mix, atol=1e-6)
    np.testing.assert_allclose(bias, old_bias @ mix + [0, np.log(2)], atol=1e-6)


def test_an_english_vocabulary_refuses_chinese():
    with pytest.raises(InputError, match="unknown to the pretrained"):
        trainer("snli", chinese_pairs("猫狗", ["对", "错"]), start=PairClassifier.load())


def test_a_seed_repeats_a_run_to_the_last_bit():
    def weights(seed):
        steps(
            run := trainer("snli", seed=seed, epochs=1, **TINY | {"architecture": "mean_pooling"})
        )
        return b"".join(x.tobytes() for x in run.objective.model.get_weights())

    assert weights(1) == weights(1) != weights(2)


def test_the_preset_gets_most_of_the_samples_right(command):
    command("snli", "evaluate", f"--test_data={sample('snli', 'train')}", "--output=figures.json")
    metrics = json.loads(Path("figures.json").read_text())
    assert metrics["rows"] == 150 and metrics["accuracy"] > 0.75
    assert sum(path.stat().st_size for path in (PRESETS / "snli").iterdir()) <= 18e6


@pytest.mark.parametrize(
    ("name", "floor"), [("snli/dev", 0.86), ("mnli/dev_matched", 0.745), ("wiki/dev", 0.69)]
)
def test_the_preset_keeps_its_accuracy(command, shared, name, floor):
    command("snli", "evaluate", f"--test_data={shared / name}.jsonl.gz", "--output=dev.json")
    assert json.loads(Path("dev.json").read_text())["accuracy"] > floor


def test_the_preset_notices_a_negation_another_number_and_swapped_roles():
    pairs = {
        "Sale items cannot be returned.": "Sale items can be returned.",
        "Revenue was $4.2 billion last year.": "Revenue was $2.4 billion last year.",
        "Alice hired Bob in March.": "Bob hired Alice in March.",
    }
    results = PairClassifier.load().predict([*pairs, *pairs], [*pairs.values(), *pairs])
    assert [result["label"] for result in results] == ["contradiction"] * 3 + ["entailment"] * 3


def test_predict_gives_each_row_its_answer_in_order(command):
    filler = "It is a warm day and the birds sing. "
    rows = [
        ["007", "A dog runs in a field" + " and on" * 300, "An animal is outside."],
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
    assert (empty["evidence"], short["evidence"]) == ("", "A dog runs.")
    assert (empty["label"], empty["error"]) == ("", "the premise is empty")
    assert empty["probabilities"] == pytest.approx([1 / 3] * 3)
    assert short["label"] == "contradiction" and set(long) == {
        "id",
        "label",
        "probabilities",
        "truncated",
        "evidence",
    }
    # They differ only past the fiftieth token.
    assert cooking["probabilities"][0] > swimming["probabilities"][0] + 0.01

    command("snli", "predict", "--input=rows.csv", "--output=answers.CSV")
    with open("answers.CSV", newline="") as file:
        table = list(csv.DictReader(file))
    assert table[1]["id"] == "'=1+1"
    assert float(table[2]["probability_contradiction"]) == short["probabilities"][2]
