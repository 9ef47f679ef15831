"""Real processes on loopback, and logical devices, against one plain process."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.objective import PairObjective
from tests.apps.running import NO_REPORT, trainer
from tests.serving.exports import check_export
from tests.shipped import sample, sample_pairs

pytestmark = pytest.mark.usefixtures("threads", "no_report")
# Neither file divides into even shares, and each ends in a batch of one row.
SHARED = ["--units=4", "--embedding_width=6", "--dropout=0", "--epochs=2", "--clip_norm=0.05"]
FLAGS = {
    "snli": ["--architecture=attention", "--head_dropout=0", "--batch_size=149"],
    "autosum": [
        *("--batch_size=7", "--attention_units=4", "--max_length=4", "--end_weight=2"),
        *("--teacher_forcing=0.5", "--coverage_weight=1"),
    ],
}
ON_TWO_DEVICES = """
import tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""


def arguments(app):
    data = [f"--{split}_data={sample(app, split)}" for split in ("train", "dev")]
    return [*data, *SHARED, *FLAGS[app], "--export_dir="]


def start(app, folder, *extra, before="", **environment):
    folder.mkdir(exist_ok=True)
    script = f"{before}\n{NO_REPORT}\nfrom nli_apps import cli\ncli.{app}()"
    return subprocess.Popen(
        [sys.executable, "-c", script, *arguments(app), *extra],
        cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def start_workers(app, folder, *extra):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    return [
        start(app, folder / f"worker_{n}", *extra, TF_CONFIG=json.dumps(config))
        for n, config in enumerate(configs)
    ]


def finish(*processes):
    try:
        errors = [process.communicate(timeout=600)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(errors)
    return errors


def assert_same_state(app, *folders):
    first, *others = (np.load(folder / f"runs/{app}/checkpoint.npz") for folder in folders)
    for other in others:
        assert set(other) == set(first)
        # The rest are dropout's seeds.
        for key in (key for key in first if first[key].dtype == "float32"):
            np.testing.assert_allclose(other[key], first[key], atol=2e-5, err_msg=key)


@pytest.mark.parametrize("app", FLAGS)
def test_two_devices_and_two_workers_reach_the_weights_of_one(app, command, tmp_path, monkeypatch):
    """The pair model's workers start from a checkpoint that only the chief has."""
    if app == "snli":
        with monkeypatch.context() as patch:
            patch.setattr(
                PairObjective, "after_step", lambda *_: signal.raise_signal(signal.SIGTERM)
            )
            command(app, *arguments(app), status=130)
        shutil.copytree("runs", tmp_path / "worker_0/runs")
    workers = start_workers(app, tmp_path)
    devices = start(app, tmp_path / "devices", before=ON_TWO_DEVICES)
    try:
        command(app, *arguments(app))
    finally:
        errors = finish(*workers, devices)
    assert all("on 2 × CPU" in text for text in errors)
    assert ["at step 1 of 4" in text for text in errors] == [app == "snli", app == "snli", False]
    assert_same_state(app, tmp_path, tmp_path / "devices", tmp_path / "worker_0")
    assert not list((tmp_path / "worker_1").iterdir())


def test_workers_tune_an_8_bit_table_in_float16_and_the_chief_exports(tmp_path, tiny_bert):
    small = {"units": 2, "head_units": 4, "architecture": "mean_pooling"}
    task = trainer("snli", embeddings=tiny_bert[0], freeze_embeddings=True, **small).objective.task
    task.save(tmp_path / "start")
    extra = [f"--init_from={tmp_path / 'start'}", "--precision=mixed_float16", "--export_dir=out"]
    errors = finish(*start_workers("snli", tmp_path, "--epochs=1", *extra))
    assert all("in mixed_float16" in text for text in errors)
    task = PairClassifier.load(tmp_path / "worker_0/runs/snli/model")
    check_export(tmp_path / "worker_0/out/1", task, sample_pairs("snli")[:3])
