import contextlib
import json
import math
import os
import random
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from nli_apps.settings.snli import SnliSettings
from nli_layers.data.batches import Examples
from nli_layers.data.rows import Row
from nli_layers.devices.precision import choose_precision, dtype_policy
from nli_layers.errors import InputError
from nli_layers.training.optimizers import scheduled_rate
from nli_layers.training.run_folder import Progress, RunFolder, RunRecord
from nli_layers.training.trainer import Trainer
from nli_layers.training.weights import seeded


class Toy:
    """Two weights under a loss of `slope * (3 w₁ + 4 w₂)`, with scripted dev scores."""

    def __init__(self, scores=(), slope=1.0, dropout=0.0, stop_at=None):
        x = keras.Input((2,))
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        self.model = keras.Model(x, dense(keras.layers.Dropout(dropout, seed=0)(x)))
        self.scores, self.slope, self.stop_at, self.saved = list(scores), slope, stop_at, []

    def metrics(self, batch, share, step, done):
        x = tf.cast(batch["x"], tf.float32) * [3, 4]
        outputs = tf.cast(self.model(x, training=True), tf.float32)
        return {"loss": self.slope * share.mean(outputs[:, 0])}

    def dev_scores(self):
        return {"score": self.scores.pop(0) if self.scores else 0.0}

    def after_step(self, step):
        self.step = step
        if step == self.stop_at:
            os.kill(os.getpid(), signal.SIGTERM)

    def save(self, folder):
        self.saved.append(self.step)


def plain_settings(**changes):
    plain = {"learning_rate": 0.001, "schedule": "constant", "warmup": 0, "patience": 0}
    return SnliSettings.of(plain | changes)


def trainer(toy, path, values=("1",) * 6, **settings):
    def encode(text, *_):
        return {"x": tf.RaggedTensor.from_tensor(tf.strings.to_number(text, tf.int32)[:, None])}

    toy.examples = Examples(encode, [Row((value, "")) for value in values], ("x", "x"))
    return Trainer(toy, plain_settings(batch_size=2, **settings), RunFolder(path))


def test_only_kernels_decay(tmp_path):
    toy, ids = Toy(), keras.Input((1,), dtype="int32")
    table = keras.layers.Embedding(2, 1, embeddings_initializer="ones")
    dense = keras.layers.Dense(1, kernel_initializer="ones", bias_initializer="ones")
    toy.model = keras.Model(ids, dense(table(ids)))
    toy.metrics = lambda batch, share, *_: {"loss": share.mean(toy.model(batch["x"])[:, 0, 0])}
    run = trainer(toy, tmp_path, learning_rate=0.1, weight_decay=0.5)
    run.train_on(*next(run.batches())[::-1])
    # Adam's first step is as long as its rate.
    weights = np.concatenate([x.ravel() for x in toy.model.get_weights()])
    np.testing.assert_allclose(weights, [1, 1 - 0.1, 1 - 0.05 - 0.1, 1 - 0.1], atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "mixed_float16"])
def test_muon_steps_about_equally_far_along_a_steep_and_a_shallow_direction(tmp_path, precision):
    with dtype_policy(precision):
        toy, x = Toy(), keras.Input((2,))
        dense = keras.layers.Dense(2, use_bias=False, kernel_initializer="zeros")
        toy.model = keras.Model(x, dense(x))
    [kernel] = toy.model.weights
    # This gradient's singular values are 21 and 1. Adam's first step would have 2 and 0.
    gradient = tf.constant([[11.0, 10], [10, 11]])
    toy.metrics = lambda *_: {"loss": tf.reduce_sum(kernel * gradient)}
    run = trainer(toy, tmp_path, optimizer="muon")
    run.train_on(*next(run.batches())[::-1])
    shorter, longer = np.linalg.eigvalsh(-kernel.numpy())
    assert 0 < longer < 2 * shorter


@pytest.mark.parametrize(("min_batches", "sizes"), [(1, [2] * 3), (3, [2] * 3), (50, [1] * 6)])
def test_a_small_file_gets_smaller_batches(tmp_path, min_batches, sizes):
    run = trainer(Toy(), tmp_path, epochs=1, min_batches=min_batches)
    seen = []
    for epoch, batch in run.batches():
        run.train_on(batch, epoch)
        seen.append(len(batch["x"]))
    assert seen == sizes


@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"schedule": "step"}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ({"schedule": "cosine"}, [1, 0.9330127, 0.75, 0.5, 0.25, 0.0669873]),
        ({"schedule": "linear", "warmup": 0.34}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
    ],
)
def test_schedules(settings, factors):
    schedule = plain_settings(epochs=6, learning_rate=2, **settings)
    assert [scheduled_rate(schedule, step, 1) / 2 for step in range(6)] == pytest.approx(factors)


def test_it_keeps_the_best_stops_early_and_ends_at_the_low_rate(tmp_path):
    toy = Toy(scores=[1, 3, 2, 3, 2])
    progress = trainer(toy, tmp_path, patience=2, final_epochs=1, learning_rate=0.1).train()
    assert toy.saved == [3, 6, 12] and progress.best_epoch == 4
    assert [row["learning_rate"] for row in progress.history] == pytest.approx([0.1] * 4 + [1e-5])
    # Under a constant gradient, each of Adam's steps is as long as the rate.
    np.testing.assert_allclose(toy.model.get_weights()[0], -(1.2 + 3e-5), rtol=1e-4)


@pytest.mark.parametrize(("start", "saved", "best_epoch"), [(2, [9], 3), (3, [], 0)])
def test_only_an_epoch_that_beats_the_starting_model_is_kept(tmp_path, start, saved, best_epoch):
    toy = Toy(scores=[1, 2, 3])
    progress = trainer(toy, tmp_path, epochs=3, patience=1).train(lambda: {"score": start})
    assert (toy.saved, progress.best_epoch, len(progress.history)) == (saved, best_epoch, 3)
    assert trainer(Toy(), tmp_path, epochs=3).progress.starting_scores == {"score": start}


def test_dev_is_checked_every_few_epochs_and_after_the_last(tmp_path):
    history = trainer(Toy(), tmp_path, epochs=5, dev_every=2).train().history
    assert [row["epoch"] for row in history if "dev_score" in row] == [2, 4, 5]


@pytest.mark.parametrize(
    ("precision", "deterministic"),
    [("float32", False), ("float32", True), ("mixed_float16", False)],
)
def test_gradients_are_clipped_after_unscaling(tmp_path, precision, deterministic):
    settings = {"epochs": 1, "clip_norm": 0.05, "deterministic": deterministic}
    with dtype_policy(precision):
        run = trainer(Toy(slope=0.1), tmp_path, ("1", "1"), **settings)
    assert isinstance(run.optimizer, keras.optimizers.LossScaleOptimizer) == (
        precision != "float32"
    )
    assert run.train().history[0]["gradient_norm"] == pytest.approx(0.5, rel=1e-2)
    [momentum] = [v for v in run.optimizer.variables if "momentum" in v.name]
    np.testing.assert_allclose(momentum.numpy()[:, 0], [0.003, 0.004], rtol=1e-2)


def test_a_layers_regulariser_is_part_of_the_loss(tmp_path):
    toy = Toy(slope=0)
    [kernel] = toy.model.weights
    kernel.assign([[3], [4]])
    kernel.regularizer = keras.regularizers.L2(0.1)
    [epoch] = trainer(toy, tmp_path, ("1", "1"), epochs=1).train().history
    assert (epoch["loss"], epoch["gradient_norm"]) == pytest.approx((2.5, 1))


def test_a_resumed_run_loses_no_step_and_repeats_no_row(tmp_path):
    def batches_of(folder, **options):
        run, seen = trainer(Toy(**options), tmp_path / folder, "123456", epochs=3), []
        train_on = run.train_on
        run.train_on = lambda batch, epoch: (
            seen.append(batch["x"].tolist()) or train_on(batch, epoch)
        )
        with contextlib.suppress(KeyboardInterrupt):
            run.train()
        return seen

    before, after = batches_of("stopped", stop_at=4), batches_of("stopped")
    assert (len(before), len(after)) == (4, 5) and before + after == batches_of("whole")


def test_a_run_stopped_within_an_epoch_resumes_to_the_same_weights(tmp_path):
    def train(folder, **options):
        toy = Toy(dropout=0.5, **options)
        trainer(toy, tmp_path / folder, "123456", epochs=3, schedule="cosine").train()
        return toy.model.get_weights()[0].tolist()

    with pytest.raises(KeyboardInterrupt):
        train("stopped", stop_at=4)
    assert json.loads(np.load(tmp_path / "stopped/checkpoint.npz")["progress"].item())["step"] == 4
    assert train("stopped") == train("whole")


def test_a_loss_that_is_not_finite_stops_the_run_and_saves_nothing(tmp_path):
    toy = Toy(slope=math.inf)
    with pytest.raises(InputError, match="not finite at step 1"):
        trainer(toy, tmp_path).train()
    assert not toy.saved and not (tmp_path / "checkpoint.npz").exists()


def test_a_folder_is_never_taken_from_another_run_or_from_the_user(tmp_path):
    run = RunFolder(tmp_path / "run")
    record = RunRecord({"seed": 1}, {}, [], {}, "", {})
    with run.claimed():
        run.write_record(record)
        run.save([], Progress())
        with pytest.raises(InputError, match="Another process"), run.claimed():
            pass
    with pytest.raises(InputError, match="Another process"):
        run.write_record(record)
    with pytest.raises(InputError, match="seed: 1, now 2"):
        run.check_same(run.read_record()["settings"], {"seed": 2})
    with pytest.raises(InputError, match="holds no run"), RunFolder(tmp_path).claimed():
        pass


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_keras_still_asks_the_optimiser_to_sum_the_gradients(tmp_path, monkeypatch, name):
    """If it no longer called this private method, several replicas' would be summed twice."""
    run, asked = trainer(Toy(), tmp_path, optimizer=name), []
    owner = next(x for x in type(run.optimizer).__mro__ if "_all_reduce_sum_gradients" in vars(x))
    assert owner.__module__.startswith("nli_layers")
    monkeypatch.setattr(owner, "_all_reduce_sum_gradients", lambda _, x: asked.append(x) or x)
    run.train_on(*next(run.batches())[::-1])
    assert asked


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_deterministic_step_runs_its_ops_in_one_thread(tmp_path, deterministic):
    toy, executors = Toy(), []
    metrics = toy.metrics

    def noting(*arguments):
        executors.append(context.context().function_call_options.executor_type)
        return metrics(*arguments)

    toy.metrics = noting
    trainer(toy, tmp_path, epochs=1, deterministic=deterministic).train()
    assert set(executors) == {"SINGLE_THREADED_EXECUTOR" if deterministic else ""}
    assert not context.context().function_call_options.executor_type


def test_a_deterministic_step_that_would_hang_is_refused(tmp_path):
    with dtype_policy("mixed_float16"), pytest.raises(InputError, match="branches"):
        trainer(Toy(), tmp_path, deterministic=True).train()


def test_a_deterministic_run_is_refused_on_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["gpu"])
    with pytest.raises(InputError, match="one CPU"):
        trainer(Toy(), tmp_path, deterministic=True)


@pytest.mark.parametrize(("gpus", "expected"), [([], "float32"), (["gpu"], "mixed_float16")])
def test_precision_is_mixed_on_a_gpu_only(monkeypatch, gpus, expected):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: gpus)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {})
    assert choose_precision("auto")[1] == expected
    assert choose_precision("mixed_bfloat16")[1] == "mixed_bfloat16"


def test_a_seed_fixes_new_layers_and_leaves_pythons_generator_as_it_was():
    def draw(seed):
        with seeded(seed):
            return keras.initializers.RandomNormal()((2,)).numpy().tolist()

    before = random.getstate()
    assert draw(1) == draw(1) != draw(2) and random.getstate() == before
