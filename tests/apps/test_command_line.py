import json
import os
import re
import subprocess
import sys

import pytest
import tensorflow as tf

from nli_apps import cli
from tests.apps.running import SETTINGS
from tests.manual import ROOT
from tests.shipped import FLAGS, PRESETS, sample


@pytest.mark.parametrize("flagfile", sorted(FLAGS.iterdir()), ids=lambda path: path.name)
def test_every_flagfile_is_accepted(flagfile):
    kind = SETTINGS["snli" if flagfile.name.startswith("snli") else "autosum"]
    arguments = [f"--flagfile=builtin:flags/{flagfile.name}", "--train_data=a.csv,b.csv"]
    command, _, settings = cli.read_command(kind, arguments)
    assert (command, settings.train_data) == ("train", ["a.csv", "b.csv"])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["snli"], 2, "train needs --train_data"),
        (["snli", "--epoch=3"], 2, "Did you mean --epochs?"),
        (["snli", "--epochs=0"], 2, "--epochs=0"),
        (["autosum", "audit"], 2, "Unknown command"),
        (["snli", "audit"], 2, "give --input"),
        (["snli", "augment", "--input=a", "--output=b.csv"], 2, "Name it FILE.jsonl"),
        (["snli", "--train_data=a,b", "--teacher_data=c"], 2, "one entry for each file"),
        (["autosum", "--train_data=a", "--train_weights=0"], 2, "above zero"),
        (["autosum", "predict", "a", "b", "--candidates=turns"], 2, "one of extracts, samples"),
        (["snli", "guess"], 2, "Unknown command"),
        (["snli", "predict", "only one"], 2, "two texts"),
        (["snli", "--flagfile=gone.cfg"], 2, "gone.cfg"),
        (["snli", "--train_data=x", "--attention_heads=3"], 2, "must divide"),
        (["snli", "--train_data=gone.csv"], 1, "gone.csv: No such file"),
        (["snli", "predict", "a", "b", "--output=."], 1, "a folder or a device"),
        (["snli", "explain", "a", "b", "--output=map.png"], 2, "FILE.html"),
        (["snli", "export", "--model=."], 1, "not a model folder"),
        (["snli", "export", f"--model={PRESETS / 'autosum'}"], 1, "a model for autosum"),
        (["snli", f"--train_data={sample('autosum', 'dev')}"], 1, "no premise column"),
        (["autosum", "--train_data=x", "--noattention"], 2, "--nopointer"),
        (["autosum", "predict", "a", "b", "--min_length=999"], 1, "more than --max_length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_line_or_two(command, arguments, status, message):
    output, errors = command(*arguments, status=status)
    assert not output and message in errors and len(errors.splitlines()) <= 2


def test_a_full_disk_gets_one_line_and_leaves_no_export(command, monkeypatch, tmp_path):
    def save(*arguments, **options):
        raise tf.errors.ResourceExhaustedError(None, None, "{{node}} x; No space left on device")

    monkeypatch.setattr("nli_layers.serving.export.write_warmup_requests", save)
    stored = ROOT / "tests/serving/stored/snli_format_1"
    errors = command("snli", "export", f"--model={stored}", "--export_dir=out", status=1).err
    assert errors == "x; No space left on device\n" and not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("visible", "told"), [("0", True), ("", False)])
def test_a_driver_without_a_gpu_is_reported_unless_it_is_hidden(
    command, monkeypatch, visible, told
):
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    assert ("sees no GPU" in command("snli", "export", "--model=.", status=1).err) == told
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_without_a_network_a_pretrained_models_error_names_it(command, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    arguments = [f"--train_data={sample('snli', 'dev')}", "--embeddings=hf://not/cached"]
    errors = command("snli", *arguments, status=1).err
    assert "over the network" in errors and "config.json" not in errors


def test_the_audit_never_overwrites_its_input_with_the_cleaned_copy(command, tmp_path):
    (tmp_path / "cleaned.jsonl").write_text("kept")
    errors = command("snli", "audit", "--input=cleaned.jsonl", "--run_dir=.", status=1).err
    assert "would be overwritten" in errors


def test_output_never_overwrites_an_input(command, tmp_path):
    (tmp_path / "rows.csv").write_text("premise,hypothesis\na,b\n")
    command("snli", "predict", "--input=rows.csv", f"--output={tmp_path}/rows.csv", status=1)
    assert (tmp_path / "rows.csv").read_text() == "premise,hypothesis\na,b\n"


@pytest.mark.parametrize("app", ["snli", "autosum"])
def test_help_comes_without_tensorflow_in_any_locale(app):
    arguments = [sys.executable, "-X", "importtime", ROOT / f"apps/{app}.py", "--help"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(arguments, capture_output=True, text=True, check=True, env=environment)
    assert "--train_data" in done.stdout
    assert "absl" in done.stderr and "keras" not in done.stderr


@pytest.mark.parametrize("app", ["snli", "autosum"])
def test_help_lists_the_flags_of_one_command(command, app):
    for name, used in SETTINGS[app].commands.items():
        listed = re.findall(r"(?m)^  --(?:\[no\])?(\w+):", command(app, name, "--help").out)
        assert set(listed) - {"help"} == used


def test_the_preset_answers_with_no_noise(tmp_path):
    texts = ["A man plays a guitar.", "A person makes music."]
    arguments = [sys.executable, ROOT / "apps/snli.py", "predict", *texts]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["label"] == "entailment"


def test_predicting_imports_nothing_from_training(tmp_path):
    program = "import sys; from nli_apps import cli; cli.snli(); print(*sys.modules)"
    arguments = [sys.executable, "-c", program, "predict", "a", "b"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert "nli_layers.tasks" in done.stdout and "nli_layers.training" not in done.stdout


def test_without_tensorflow_text_an_app_says_so_in_one_line(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    _, errors = command("snli", "predict", "a", "b", status=1)
    assert errors.startswith("The apps need tensorflow_text,") and len(errors.splitlines()) == 1
