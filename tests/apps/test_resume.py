"""Real processes, stopped by real signals."""

import signal
import time

import numpy as np

from tests.apps.processes import AppProcess
from tests.shipped import sample

ARGUMENTS = [
    f"--train_data={sample('autosum', 'train')}",
    *("--units=6", "--embedding_width=6", "--attention_units=4", "--max_length=4", "--epochs=4"),
    *("--patience=0", "--batch_size=4", "--final_teacher_forcing=0.5", "--seed=5", "--export_dir="),
    *("--run_dir=.", "--deterministic"),
]


def train(folder, stop_when=None, stop_with=None):
    """The exit status and the messages of a run that is signalled once a pattern matches."""
    process = AppProcess("autosum", ARGUMENTS, folder)
    while stop_when and process.is_alive() and not any(folder.glob(stop_when)):
        time.sleep(0.001)
    if stop_with:
        process.send(stop_with)
    return process.finish()


def test_a_run_that_is_interrupted_and_then_killed_in_a_save_ends_as_an_undisturbed_one(tmp_path):
    stopped, whole = tmp_path / "stopped", tmp_path / "whole"
    status, errors = train(stopped, "checkpoint.npz", signal.SIGINT)
    assert status == 130 and "Saved at step" in errors and "Traceback" not in errors
    status, errors = train(stopped, ".unfinished-*/checkpoint.npz", signal.SIGKILL)
    assert status == -signal.SIGKILL and "Resuming" in errors
    status, errors = train(stopped)
    assert status == 0 and "Resuming" in errors and not any(stopped.rglob(".unfinished-*"))

    assert train(whole)[0] == 0
    ours, theirs = (np.load(folder / "checkpoint.npz") for folder in (stopped, whole))
    arrays = set(theirs) - {"progress"}
    assert len(arrays) > 10 and all(np.array_equal(ours[key], theirs[key]) for key in arrays)
