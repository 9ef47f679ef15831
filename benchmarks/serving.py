"""An snli export against a cross-encoder, from raw strings to labels.

python -m benchmarks.serving PAIRS [--model=FOLDER] [--peer=pytorch]
"""

import argparse
import functools
import itertools
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import Job, compare

CROSS_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
ROWS, BATCH_SIZE, SINGLE_ROWS = 1024, 64, 100

Pairs = Sequence[tuple[str, str]]


def jobs(
    label: Callable[[Pairs], object], pairs: Pairs, *, sort: bool, flops: float = 0.0
) -> dict[str, Job]:
    """Each round takes rows that neither side has seen. `flops` is for the average pair."""

    def rounds(size: int) -> Iterator[Pairs]:
        rows = itertools.cycle(pairs)
        while True:
            yield list(itertools.islice(rows, size))

    many, few = rounds(ROWS), rounds(1)

    def batches() -> None:
        rows = next(many)
        rows = sorted(rows, key=lambda pair: len(pair[0]) + len(pair[1])) if sort else rows
        for start in range(0, ROWS, BATCH_SIZE):
            label(rows[start : start + BATCH_SIZE])

    return {
        f"batches of {BATCH_SIZE}": Job(batches, ROWS, flops * ROWS),
        "one pair": Job(lambda: label(next(few)), 1, flops, repeats=SINGLE_ROWS),
    }


def ours(pairs: Pairs, model: str | None) -> dict[str, Job]:
    """The batches come as a server gets them, unsorted."""
    import tensorflow as tf

    from benchmarks.flops import pair_flops
    from nli_layers.tasks import PairClassifier

    task = PairClassifier.load(model)
    with tempfile.TemporaryDirectory() as folder:
        export = tf.saved_model.load(str(task.export(folder)))

    def label(batch: Pairs) -> object:
        premise, hypothesis = map(tf.constant, zip(*batch, strict=True))
        serve = export.signatures["serving_default"]
        return serve(premise=premise, hypothesis=hypothesis)["label"].numpy()

    tokens = int(tf.size(task.tokenize(tf.constant([text for pair in pairs for text in pair]))[0]))
    return jobs(label, pairs, sort=False, flops=pair_flops(task.model, tokens / len(pairs)))


def peer(pairs: Pairs, runtime: str) -> dict[str, Job]:
    """The batches are sorted by length, which spares it most padding."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(CROSS_ENCODER)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(CROSS_ENCODER)
    in_int8 = _int8_logits(model) if runtime == "ctranslate2" else None

    @torch.inference_mode()
    def label(batch: Pairs) -> object:
        if in_int8:
            logits = in_int8(tokenizer(list(batch))["input_ids"])
        else:
            logits = model(**tokenizer(list(batch), padding=True, return_tensors="pt")).logits
        return [model.config.id2label[number] for number in logits.argmax(-1).tolist()]

    return jobs(label, pairs, sort=True)


def _int8_logits(model: Any) -> Callable[[list[list[int]]], Any]:
    """CTranslate2 runs the encoder on all cores, and PyTorch the head on one."""
    import ctranslate2
    import numpy as np
    import torch

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(CROSS_ENCODER).convert(f"{folder}/model")
        threads = torch.get_num_threads()
        encoder = ctranslate2.Encoder(f"{folder}/model", compute_type="int8", intra_threads=threads)
    torch.set_num_threads(1)
    return lambda ids: model.classifier(
        torch.from_numpy(np.asarray(encoder.forward_batch(ids).last_hidden_state)[:, :1].copy())
    )


def main() -> None:
    from nli_layers.tasks.pairs.reading import pair_reader

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("--model", help="default: the preset")
    parser.add_argument("--peer", choices=["ctranslate2", "pytorch"], default="ctranslate2")
    options = parser.parse_args()
    pairs = [row.texts for row in pair_reader().unlabelled(Path(options.pairs))]
    random.Random(0).shuffle(pairs)
    compare(
        functools.partial(ours, pairs, options.model), functools.partial(peer, pairs, options.peer)
    )


if __name__ == "__main__":
    main()
