"""What keeps a wrong score from being printed, and a worse model from being served."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from nli_layers.tasks import PairClassifier
from tests.shipped import sample

pytestmark = pytest.mark.usefixtures("no_report")
TINY = ["--units=2", "--embedding_width=2", "--head_units=4", "--architecture=mean_pooling"]


def write_pairs(path, split, **renamed):
    """The sample's rows, with their labels renamed. `None` leaves a label's rows out."""
    rows = map(json.loads, sample("snli", split).read_text().splitlines())
    rows = [row | {"label": renamed.get(row["label"], row["label"])} for row in rows]
    rows = [row for row in rows if row["label"]]
    Path(path).write_text("\n".join(map(json.dumps, rows)))
    return rows


def probabilities(task, rows):
    results = task.predict(*([row[side] for row in rows] for side in task.example))
    return np.array([result["probabilities"] for result in results])


def versions():
    return sorted(path.name for path in Path("saved_models/snli").iterdir())


@pytest.fixture
def preset():
    return PairClassifier.load()


def test_a_two_way_file_is_scored_by_adding_up_neutral_and_contradiction(command, preset):
    rows = write_pairs(
        "rte.jsonl", "train", neutral="not_entailment", contradiction="not_entailment"
    )
    command("snli", "evaluate", "--test_data=rte.jsonl", "--output=m.json", "--report=r.html")
    metrics = json.loads(Path("m.json").read_text())
    right = (probabilities(preset, rows)[:, 0] > 0.5) == [r["label"] == "entailment" for r in rows]
    assert (metrics["rows"], metrics["labels"]) == (150, ["entailment", "not_entailment"])
    assert metrics["accuracy"] == pytest.approx(right.mean())


def test_a_script_that_the_preset_never_saw_gets_no_label_and_is_counted(command):
    rows = ["猫在睡觉。,猫醒着。", "A cat sleeps.,Кот не спит.", "Mr 山田 sleeps 😴,A man sleeps."]
    Path("rows.csv").write_text("premise,hypothesis,label\n" + ",entailment\n".join([*rows, ""]))
    output, errors = command("snli", "predict", "--input=rows.csv")
    chinese, russian, english = map(json.loads, output.splitlines())
    assert (chinese["label"], russian["label"], english["label"]) == ("", "", "entailment")
    assert "hypothesis is mostly in a script" in russian["error"] and "2 of 3 rows" in errors
    output = command("snli", "evaluate", "--test_data=rows.csv", "--output=m.json").out
    metrics = json.loads(Path("m.json").read_text())
    assert (metrics["unanswered"], metrics["accuracy"]) == (2, pytest.approx(1 / 3))
    assert "2 rows got no answer" in output


def test_a_starting_model_that_no_epoch_beats_is_kept_with_the_labels_it_knows(command, preset):
    write_pairs("train.jsonl", "dev", entailment="c", contradiction="e", neutral=None)
    dev = write_pairs("dev.jsonl", "test", neutral=None)
    errors = command(
        *("snli", "--train_data=train.jsonl", "--dev_data=dev.jsonl", "--export_dir="),
        *("--init_from=builtin:presets/snli", "--epochs=1", "--batch_size=2"),
    ).err
    kept = PairClassifier.load("runs/snli/model")
    expected = probabilities(preset, dev)[:, [0, 2]]
    assert kept.labels == ["entailment", "contradiction"] and "No epoch beat" in errors
    assert "own training rows are not known" in errors
    np.testing.assert_allclose(
        probabilities(kept, dev), expected / expected.sum(axis=1, keepdims=True), atol=1e-5
    )
    metrics = json.loads(Path("runs/snli/metrics.json").read_text())
    assert f"The starting model: dev accuracy {metrics['accuracy']:.4g}" in errors
    assert metrics["history"][0]["dev_accuracy"] < metrics["accuracy"]


def test_a_worse_model_or_one_with_other_labels_is_not_put_on_top(command, preset):
    preset.export("saved_models/snli")
    write_pairs("pairs.jsonl", "dev")
    arguments = ["snli", "--train_data=pairs.jsonl", *TINY, "--epochs=1", "--learning_rate=0"]
    output, errors = command(*arguments, f"--dev_data={sample('snli', 'test')}", "--seed=1")
    assert versions() == ["1"] and "where saved_models/snli/1 scores" in errors
    assert "no better than always giving the commonest label: 33.33%" in output
    [advice] = [line for line in errors.splitlines() if line.startswith("nli-snli ")]
    command("snli", *shlex.split(advice)[1:])
    assert versions() == ["1", "2"]

    write_pairs("pairs.jsonl", "dev", neutral=None)
    errors = command(*arguments, "--run_dir=other").err
    assert versions() == ["1", "2"] and "its labels are entailment, contradiction, but" in errors


def test_too_few_dev_rows_put_no_model_on_top_however_well_it_does_on_them(command):
    write_pairs("pairs.jsonl", "dev")
    arguments = ["snli", "--train_data=pairs.jsonl", "--dev_data=pairs.jsonl", *TINY, "--epochs=1"]
    command(*arguments)
    errors = command(*arguments, "--run_dir=same").err
    assert versions() == ["1"] and "30 different dev rows are too few to compare" in errors


def test_an_equal_model_is_exported_once_and_shared_rows_are_counted(command):
    write_pairs("pairs.jsonl", "dev")
    Path("dev.jsonl").write_text(
        "\n".join(
            sample("snli", split).read_text().splitlines()[n]
            for split, rows in (("dev", range(3)), ("train", range(99)))
            for n in rows
        )
    )
    arguments = ["snli", "--train_data=pairs.jsonl", "--dev_data=dev.jsonl", *TINY, "--epochs=1"]
    output, errors = command(*arguments)
    assert "3 of these 102 rows are also training rows" in output
    assert "(3 of the 102 dev rows are also training rows)" in errors
    assert "already finished" in command(*arguments).err and versions() == ["1"]

    write_pairs("more.jsonl", "test")
    arguments += ["--init_from=runs/snli/model", "--run_dir=next", "--train_data=more.jsonl"]
    assert "3 of these 102 rows" in command(*arguments).out and versions() == ["1", "2"]
    output = command("snli", "evaluate", "--model=next/model", "--test_data=pairs.jsonl").out
    assert "30 of these 30 rows are also training rows" in output
