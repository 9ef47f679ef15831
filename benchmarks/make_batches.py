"""Prepares rows and models for `benchmarks.precision`, which then needs no TensorFlow.

python -m benchmarks.make_batches SNLI_TRAIN AUTOMASTER_TRAIN batches.npz
"""

import itertools
import sys
import tempfile
import zipfile
from typing import Any

import numpy as np

from benchmarks.precision import MODELS, POLICIES
from benchmarks.recipes import reference_trainer
from nli_layers.tasks.pairs.reading import pair_reader
from nli_layers.tasks.summaries.reading import chat_reader

MAX_ROWS = 51_200
# One shape for all batches spares JAX a compilation for each.
LENGTH_PERCENTILE = 95
# The sizes of snli.cfg, on the reference recipe's vocabulary.
CONVOLUTIONAL: dict[str, Any] = {
    "architecture": "convolutional",
    "embedding_width": 128,
    "units": 128,
    "head_units": 256,
}


def main(snli_path: str, autosum_path: str, output: str) -> None:
    arrays: dict[str, Any] = {}
    recipes = [
        ("snli", snli_path, {}),
        ("snli", snli_path, CONVOLUTIONAL),
        ("autosum", autosum_path, {}),
    ]
    for model, (app, path, changes) in zip(MODELS, recipes, strict=True):
        reader = pair_reader() if app == "snli" else chat_reader()
        found = itertools.islice(reader.labelled(path, "train"), MAX_ROWS)
        rows = [(*row.texts, row.target) for row in found]
        for policy in POLICIES:
            with tempfile.TemporaryDirectory() as folder:
                trainer = reference_trainer(app, rows, precision=policy, run_dir=folder, **changes)
                trainer.objective.model.save(saved := f"{folder}/model.keras")
                with zipfile.ZipFile(saved) as archive:
                    # The weights are float32 under every policy, and are kept once.
                    for key, member in ((policy, "config.json"), ("weights", "model.weights.h5")):
                        arrays[f"{model}_{key}"] = np.frombuffer(archive.read(member), "uint8")
        examples = trainer.examples
        padded = examples.batch(np.arange(len(examples)))
        for name, lengths in examples.lengths.items():
            width = int(np.percentile(lengths, LENGTH_PERCENTILE))
            arrays[f"{model}_{name}"] = padded[name][:, :width]
        if app == "snli":
            arrays[f"{model}_label"] = padded["targets"].argmax(axis=1, keepdims=True)
    np.savez_compressed(output, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
