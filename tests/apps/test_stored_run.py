"""Runs that releases left unfinished, and where those releases took them. Never regenerate."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nli_apps import cli
from nli_apps.snli import PairPlan
from nli_layers.data.splits import Splits
from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.labels import NLI_LABELS, nli_meaning
from nli_layers.tasks.run import Run
from nli_layers.training.cluster import Cluster
from tests.apps.running import SETTINGS, trainer
from tests.manual import ROOT
from tests.shipped import PRESETS, READERS, sample

pytestmark = pytest.mark.usefixtures("no_report")
STORED = Path(__file__).with_name("stored")
TINY = ["--units=2", "--embedding_width=2", "--epochs=2", "--export_dir=", "--run_dir=run"]
PAIRS = ["snli", *TINY, "--head_units=4", "--batch_size=10"]


def assert_resumes(command, name, *arguments):
    shutil.copytree(STORED / name, "run", dirs_exist_ok=True)
    assert "at step 4 of 6" in command(*arguments).err
    ours, theirs = np.load("run/checkpoint.npz"), np.load(STORED / f"{name}_finished.npz")
    for key in set(theirs) - {"progress"}:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-6)


def test_it_resumes_to_the_same_state_but_not_under_a_flag_that_it_did_not_know(command):
    data = [f"--train_data={sample('snli', 'dev')}", f"--dev_data={sample('snli', 'test')}"]
    arguments = [*PAIRS, *data, "--architecture=mean_pooling", "--nolexical_match"]
    shutil.copytree(STORED / "run_format_1", "run")
    assert "encoder: bilstm, now" in command(*arguments, "--encoder=transformer", status=1).err
    assert_resumes(command, "run_format_1", *arguments)
    assert PairClassifier.load("run/model").temperature != 1


def test_a_pair_run_keeps_its_held_out_rows_and_its_labels(command):
    rows = map(json.loads, sample("snli", "dev").read_text().splitlines())
    lettered = (json.dumps(row | {"label": row["label"][0]}) for row in rows)
    Path("letters.jsonl").write_text("\n".join(lettered))
    assert_resumes(command, "snli_held_out", *PAIRS, "--train_data=letters.jsonl")
    assert PairClassifier.load("run/model").labels == ["c", "e", "n"]


def test_a_run_of_format_2_keeps_its_hashed_dev_rows_and_its_starting_score(command):
    shutil.copytree(STORED.parents[1] / "serving/stored/snli_format_1", "start")
    arguments = ["snli", f"--train_data={sample('snli', 'train')}", "--init_from=start", *TINY[2:]]
    settings = ["--batch_size=50", "--learning_rate=0.05", "--max_vocabulary=70"]
    assert_resumes(command, "run_format_2", *arguments, *settings)
    assert "accuracy" in json.loads(Path("run/metrics.json").read_text())["starting_scores"]


def test_a_run_whose_starting_model_was_replaced_resumes_from_a_copy_of_the_earlier_one(command):
    shutil.copytree(PRESETS / "snli", "start")
    shutil.copytree(STORED.parents[1] / "serving/stored/snli_format_1", "copy")
    shutil.copytree(STORED / "run_format_2", "run")
    arguments = ["snli", f"--train_data={sample('snli', 'train')}", *TINY[2:], "--batch_size=50"]
    arguments += ["--learning_rate=0.05", "--max_vocabulary=70"]
    assert "been replaced" in command(*arguments, "--init_from=start", status=1).err
    stored = Path("run/run.json")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"init_from": "copy"}))
    assert "at step 4 of 6" in command(*arguments, "--init_from=copy").err


def test_a_summary_run_keeps_its_held_out_rows(command):
    arguments = ["--attention_units=2", "--max_length=4", "--min_count=4", "--batch_size=2"]
    data = f"--train_data={sample('autosum', 'dev')}"
    assert_resumes(command, "autosum_held_out", "autosum", data, *TINY, *arguments)


@pytest.mark.parametrize("file", ["checkpoint.npz", "run.json"])
def test_a_cut_file_of_a_run_is_named_and_nothing_is_overwritten(command, file):
    path = shutil.copytree(STORED / "run_format_1", Path("run")) / file
    path.write_bytes(cut := path.read_bytes()[:500])
    data = [f"--train_data={sample('snli', 'dev')}", f"--dev_data={sample('snli', 'test')}"]
    errors = command(
        *PAIRS, *data, "--architecture=mean_pooling", "--nolexical_match", status=1
    ).err
    assert errors.splitlines()[-1].startswith(f"run/{file} is damaged") and path.read_bytes() == cut


def write_messages():
    """The sample's chats as lists of messages, without a question."""

    def messages(chat):
        turns = (turn.split("说：", 1) for turn in chat.split("|"))
        roles = {"车主": "user", "技师": "assistant"}
        return [{"role": roles[who], "content": f"{text}\n好"} for who, text in turns]

    rows = READERS["autosum"].labelled(sample("autosum", "dev"), "dev")
    lines = (json.dumps({"messages": messages(x.texts[1]), "summary": x.target}) for x in rows)
    Path("messages.jsonl").write_text("\n".join(lines))
    return [
        "autosum",
        "--train_data=messages.jsonl",
        *TINY,
        "--attention_units=2",
        "--max_length=4",
        "--min_count=4",
        "--batch_size=2",
    ]


def write_fever_labels():
    names = {"entailment": "SUPPORTS", "neutral": "NOT ENOUGH INFO", "contradiction": "REFUTES"}
    rows = map(json.loads, sample("snli", "dev").read_text().splitlines())
    lines = (json.dumps(row | {"label": names[row["label"]]}) for row in rows)
    Path("fever.jsonl").write_text("\n".join(lines))
    return [*PAIRS, "--train_data=fever.jsonl", "--architecture=mean_pooling", "--min_count=9"]


def test_a_run_of_format_2_on_lists_of_messages_goes_on_by_todays_rules(command):
    """They start a turn at a message's line break, so the last steps are not those of then."""
    shutil.copytree(STORED / "autosum_messages", "run")
    assert "at step 4 of 6" in command(*write_messages()).err


def test_a_run_of_format_2_keeps_fevers_labels(command):
    assert_resumes(command, "snli_fever", *write_fever_labels())
    assert PairClassifier.load("run/model").labels == ["NOT ENOUGH INFO", "REFUTES", "SUPPORTS"]


def test_a_run_of_format_2_from_hugging_face_reads_premises_as_it_did(folder):
    shutil.copytree(ROOT / "tests/tasks/pairs/hugging_face/roberta", "start")
    shutil.copytree(STORED / "snli_hugging_face", "run")
    settings = {"init_from": "start", "dev_data": None, "epochs": 2, "batch_size": 10}
    run = trainer("snli", sample("snli", "dev"), run_dir="run", **settings)
    assert (run.progress.step, run.objective.task.long_premise) == (4, 1000)


FROM_START = ["snli", f"--train_data={sample('snli', 'dev')}", *TINY[2:], "--batch_size=10"]


def test_a_run_of_format_3_from_hugging_face_resumes_to_the_same_state(command):
    shutil.copytree(ROOT / "tests/tasks/pairs/hugging_face/roberta", "start")
    assert_resumes(command, "snli_hugging_face_format_3", *FROM_START, "--init_from=start")
    assert PairClassifier.load("run/model").settings["model"]["backbone"]["family"] == "bert"


@pytest.mark.parametrize("name", ["snli_encoder_format_2", "snli_encoder_format_3"])
def test_a_run_whose_hugging_face_encoder_keras_hub_built_keeps_that(command, name):
    shutil.copytree(ROOT / "tests/tasks/pairs/hugging_face/distilbert", "start")
    model = ["--encoder=start", "--encoder_layers=1", "--architecture=mean_pooling"]
    assert_resumes(command, name, *FROM_START, *model, "--head_units=4", "--freeze_embeddings")


ODD_TAGS = [
    *("autosum", f"--train_data={STORED / 'odd_tags.jsonl'}", *TINY, "--attention_units=2"),
    *("--max_length=4", "--min_count=1", "--batch_size=2", "--dev_every=2", "--drop_pleasantries"),
]


@pytest.mark.parametrize("name", ["autosum_first_rules", "autosum_second_rules"])
def test_a_run_with_no_model_yet_gets_the_vocabulary_that_its_rules_gave(command, name):
    shutil.copytree(STORED / name, "run")
    assert "at step 4 of 6" in command(*ODD_TAGS).err
    then = (STORED / f"{name}_vocabulary.txt").read_bytes()
    assert Path("run/model/vocabulary.txt").read_bytes() == then


@pytest.mark.parametrize("name", ["autosum_second_rules", "run_format_3"])
def test_a_stored_run_refuses_other_rows(command, name):
    shutil.copytree(STORED / name, "run")
    Path("other.jsonl").write_bytes((STORED / "odd_tags.jsonl").read_bytes().replace(b"AI", b"A"))
    tags = ["--asker_tags=老板"] if name == "run_format_3" else []
    errors = command(*ODD_TAGS, *tags, "--train_data=other.jsonl", status=1).err
    assert "other settings or data" in errors


def test_a_run_of_format_3_keeps_its_choices_whatever_the_rules_are_now(command, monkeypatch):
    for rule in ("nli_layers.tasks.run.hold_out", "nli_apps.autosum.count_chat_tokens"):
        monkeypatch.setattr(rule, None)
    assert_resumes(command, "run_format_3", *ODD_TAGS, "--asker_tags=老板")


def test_an_audits_stored_fold_keeps_its_labels(folder):
    arguments = write_fever_labels()
    rows = list(READERS["snli"].labelled("fever.jsonl", "train"))
    named = [row._replace(target=nli_meaning(row.target)) for row in rows]
    shutil.copytree(STORED / "snli_fever", "run")
    _, _, settings = cli.read_command(SETTINGS["snli"], arguments[1:])
    plan = PairPlan(settings, rows=Splits(named, [], [], list(NLI_LABELS)))
    assert Run(plan, Cluster()).fit().labels == ["NOT ENOUGH INFO", "REFUTES", "SUPPORTS"]
