"""A run that release 0.1.0 left unfinished, and where that release took it. Never regenerate."""

import shutil
from pathlib import Path

import numpy as np

from nli_layers.tasks import PairClassifier
from tests.shipped import sample

STORED = Path(__file__).with_name("stored")
ARGUMENTS = [
    *("snli", f"--train_data={sample('snli', 'dev')}", f"--dev_data={sample('snli', 'test')}"),
    *("--architecture=mean_pooling", "--nolexical_match", "--units=2", "--embedding_width=2"),
    *("--head_units=4", "--batch_size=10", "--epochs=2", "--export_dir="),
]


def test_it_resumes_to_the_same_state_but_not_under_a_flag_that_it_did_not_know(command):
    shutil.copytree(STORED / "run_format_1", "runs/snli")
    assert "encoder: bilstm, now" in command(*ARGUMENTS, "--encoder=transformer", status=1).err
    assert "at step 4 of 6" in command(*ARGUMENTS).err
    ours, theirs = (
        np.load("runs/snli/checkpoint.npz"),
        np.load(STORED / "run_format_1_finished.npz"),
    )
    for key in set(theirs) - {"progress"}:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-6)
    assert PairClassifier.load("runs/snli/model").temperature != 1
