"""Real processes on loopback, and logical devices, against one plain process."""

import json
import shutil
import signal
import socket

import numpy as np
import pytest

from nli_layers.tasks import PairClassifier
from nli_layers.tasks.pairs.objective import PairObjective
from tests.apps.processes import AppProcess
from tests.apps.running import trainer
from tests.serving.exports import check_export
from tests.shipped import sample, sample_pairs

pytestmark = pytest.mark.usefixtures("no_report")
# Neither file divides into even shares, and each ends in a batch of one row.
SHARED = ["--units=4", "--embedding_width=6", "--dropout=0", "--epochs=2", "--clip_norm=0.05"]
FLAGS = {
    "snli": [
        "--architecture=attention",
        "--head_dropout=0",
        "--batch_size=149",
        *("--optimizer=muon", "--weight_decay=0.5"),
    ],
    "autosum": [
        *("--batch_size=7", "--attention_units=4", "--max_length=4", "--end_weight=2"),
        *("--teacher_forcing=0.5", "--coverage_weight=1"),
    ],
}


def arguments(app):
    data = [f"--{split}_data={sample(app, split)}" for split in ("train", "dev")]
    return [*data, *SHARED, *FLAGS[app], "--export_dir="]


def start_workers(app, folder, *extra):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    return [
        AppProcess(
            app, [*arguments(app), *extra], folder / f"worker_{n}", TF_CONFIG=json.dumps(config)
        )
        for n, config in enumerate(configs)
    ]


def finish(*processes):
    statuses, errors = zip(*(process.finish() for process in processes), strict=True)
    assert set(statuses) == {0}, "\n".join(errors)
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
    devices = AppProcess(app, arguments(app), tmp_path / "devices", cpu_devices=2)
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
