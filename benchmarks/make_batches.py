"""Tokenises real rows for `benchmarks.precision`, which then needs no TensorFlow.

python -m benchmarks.make_batches SNLI_TRAIN AUTOMASTER_TRAIN batches.npz
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.recipes import reference_options
from nli_apps.autosum_workflow import AutosumWorkflow
from nli_apps.snli_workflow import SnliWorkflow

MAX_ROWS = 51_200
# One shape for all batches spares JAX a compilation for each.
LENGTH_PERCENTILE = 95


def main(snli_path: str, autosum_path: str, output: str) -> None:
    arrays: dict[str, Any] = {}
    for kind, path in ((SnliWorkflow, snli_path), (AutosumWorkflow, autosum_path)):
        app = kind.task_class.name
        workflow: Any = kind(reference_options(app))
        rows = workflow.read_training([Path(path)])[0][:MAX_ROWS]
        task = workflow.new_task(rows)
        _, examples = workflow.objective(task, task.model, rows, [])
        padded = examples.batch(np.arange(len(rows)))
        for name, lengths in examples.lengths.items():
            arrays[f"{app}_{name}"] = padded[name][
                :, : int(np.percentile(lengths, LENGTH_PERCENTILE))
            ]
        if app == "snli":
            arrays["snli_label"] = padded["chances"].argmax(axis=1, keepdims=True)
        arrays[f"{app}_vocabulary_size"] = np.array(len(task.vocabulary))
    np.savez_compressed(output, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
