"""Trains both reference models and the convolutional pair model under each precision policy.

KERAS_BACKEND=jax python -m benchmarks.precision batches.npz

It prints their speed and loss, and needs only Keras and any one back end.
`benchmarks.make_batches` writes the file.
"""

import argparse
import statistics
import tempfile
import time
import zipfile
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

import nli_layers  # noqa: F401 (registers the layers)

MODELS = ("snli", "convolutional", "autosum")
POLICIES = ("float32", "mixed_float16", "mixed_bfloat16")
# The first round pays for compiling, and is not timed.
ROUNDS = 5


def reference_model(app: str, policy: str, arrays: Mapping[str, np.ndarray]) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(path := f"{folder}/model.keras", "w") as archive:
            archive.writestr("config.json", arrays[f"{app}_{policy}"].tobytes())
            archive.writestr("model.weights.h5", arrays[f"{app}_weights"].tobytes())
        return keras.saving.load_model(path)


def training_data(app: str, arrays: Mapping[str, np.ndarray], rows: int) -> tuple[Any, np.ndarray]:
    """Inputs and targets, with the file's rows repeated as need be."""

    def column(name: str) -> np.ndarray:
        return arrays[f"{app}_{name}"].take(range(rows), axis=0, mode="wrap")

    if app != "autosum":
        return {name: column(name) for name in ("premise", "hypothesis")}, column("label")[:, 0]
    inputs = {name: column(name) for name in ("source", "source_ids")}
    return inputs | {"previous_ids": column("target")[:, :-1]}, column("target")[:, 1:]


def measure(
    app: str, policy: str, arrays: Mapping[str, np.ndarray], batch_size: int, steps: int
) -> tuple[float, float]:
    """The median rows a second, and the last round's mean loss."""
    keras.config.set_dtype_policy(policy)
    keras.utils.set_random_seed(0)
    model = reference_model(app, policy, arrays)
    padding = 0 if app == "autosum" else None
    # `compile` adds loss scaling under mixed_float16.
    model.compile(
        keras.optimizers.Adam(0.001, global_clipnorm=5.0),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=padding),
    )
    inputs, targets = training_data(app, arrays, batch_size * steps)
    rates = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        history = model.fit(inputs, targets, batch_size=batch_size, shuffle=False, verbose=0)
        rates.append(len(targets) / (time.perf_counter() - started))
    return statistics.median(rates[1:]), history.history["loss"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches")
    parser.add_argument("--batch_size", type=int, default=512)
    parser.add_argument("--steps", type=int, default=40, help="in each round")
    options = parser.parse_args()
    with np.load(options.batches) as file:
        arrays = dict(file)
    print(f"Keras {keras.version()} on {keras.backend.backend()}, {keras.ops.ones(1).device}")
    for app in MODELS:
        for policy in POLICIES:
            rate, loss = measure(app, policy, arrays, options.batch_size, options.steps)
            print(f"{app:13} {policy:15} {rate:8,.0f} rows/s   loss {loss:.3f}", flush=True)


if __name__ == "__main__":
    main()
