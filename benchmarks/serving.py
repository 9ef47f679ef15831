"""The snli preset's export against a cross-encoder in PyTorch, from raw strings to labels.

python -m benchmarks.serving SNLI_DEV
"""

import functools
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import Job, compare

PEER = "cross-encoder/nli-MiniLM2-L6-H768"
ROWS, BATCH_SIZE, SINGLE_ROWS = 256, 64, 50

Pairs = Sequence[tuple[str, str]]


def jobs(label: Callable[[Pairs], object], pairs: Pairs, flops: float = 0.0) -> dict[str, Job]:
    """Both sides get batches of similar lengths. `flops` is for the average pair."""
    ordered = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))
    batches = [ordered[start : start + BATCH_SIZE] for start in range(0, len(pairs), BATCH_SIZE)]
    singles = [[pair] for pair in pairs[:SINGLE_ROWS]]
    return {
        f"batches of {BATCH_SIZE}": Job(
            lambda: list(map(label, batches)), len(pairs), flops * len(pairs)
        ),
        "one pair": Job(lambda: list(map(label, singles)), len(singles), flops * len(singles)),
    }


def ours(pairs: Pairs) -> dict[str, Job]:
    import tensorflow as tf

    from benchmarks.flops import pair_flops
    from nli_layers.tasks import PairClassifier

    task = PairClassifier.load()
    with tempfile.TemporaryDirectory() as folder:
        export = tf.saved_model.load(str(task.export(folder)))

    def label(batch: Pairs) -> object:
        premise, hypothesis = map(tf.constant, zip(*batch, strict=True))
        serve = export.signatures["serving_default"]
        return serve(premise=premise, hypothesis=hypothesis)["label"].numpy()

    tokens = int(tf.size(task.tokenize(tf.constant([text for pair in pairs for text in pair]))[0]))
    return jobs(label, pairs, pair_flops(task.model, tokens / len(pairs)))


def peer(pairs: Pairs) -> dict[str, Job]:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(PEER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(PEER)

    @torch.inference_mode()
    def label(batch: Pairs) -> object:
        logits = model(**tokenizer(list(batch), padding=True, return_tensors="pt")).logits
        return [model.config.id2label[number] for number in logits.argmax(-1).tolist()]

    return jobs(label, pairs)


def main(path: str) -> None:
    from nli_layers.tasks.pairs.rows import pair_reader

    rows = list(pair_reader().unlabelled(Path(path)))
    pairs = [row.texts for row in random.Random(0).sample(rows, ROWS)]
    compare(functools.partial(ours, pairs), functools.partial(peer, pairs))


if __name__ == "__main__":
    main(*sys.argv[1:])
