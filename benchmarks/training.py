"""Training a reference model, against the same in PyTorch, on the same bucketed batches.

python -m benchmarks.training snli SNLI_TRAIN
python -m benchmarks.training autosum AUTOMASTER_TRAIN
"""

import functools
import itertools
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Job, compare

STEPS = {"snli": 30, "autosum": 4}
KEYWORDS: dict[str, dict[str, Any]] = {
    "snli": {},
    "autosum": {"teacher_forcing": 1, "final_teacher_forcing": 1},
}
# The backward pass costs twice the forward one.
PASSES = 3


def ours(app: str, path: Path, handover: Path) -> dict[str, Job]:
    """Leaves the batches and the vocabulary's size in `handover`, for the peer."""
    from benchmarks.flops import pair_flops, summary_flops
    from benchmarks.recipes import reference_trainer

    trainer = reference_trainer(app, path, run_dir=handover.parent, **KEYWORDS[app])
    batches = [batch for _, batch in itertools.islice(trainer.batches(), STEPS[app])]
    model = trainer.objective.model
    handover.write_bytes(pickle.dumps((batches, model.get_layer("embedding").input_dim)))

    count = sum(len(batch[trainer.examples.bucket_by[0]]) for batch in batches)
    first, second = (
        sum(np.count_nonzero(batch[name]) for batch in batches) / count
        for name in trainer.examples.bucket_by
    )
    flops = (
        pair_flops(model, first + second) if app == "snli" else summary_flops(model, first, second)
    )
    job = Job(
        lambda: [trainer.train_on(b, 1) for b in batches],
        count,
        PASSES * flops * count,
        f"{model.count_params():,} weights",
    )
    return {app: job}


def peer(app: str, handover: Path) -> dict[str, Job]:
    import torch

    from benchmarks.torch_models import PairModel, SummaryModel

    arrays, vocabulary_size = pickle.loads(handover.read_bytes())
    batches = [{name: torch.from_numpy(x) for name, x in batch.items()} for batch in arrays]
    model = (PairModel if app == "snli" else SummaryModel)(vocabulary_size)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def train() -> None:
        for batch in batches:
            optimizer.zero_grad()
            model(batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()

    return {app: Job(train, 0, note=f"{sum(p.numel() for p in model.parameters()):,} weights")}


def main(app: str, path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        handover = Path(folder, "batches")
        compare(
            functools.partial(ours, app, Path(path), handover),
            functools.partial(peer, app, handover),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
