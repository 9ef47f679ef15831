"""An snli model against a cross-encoder in another runtime, from raw strings to labels.

python -m benchmarks.serving PAIRS [--model=FOLDER] [--peer=onnxruntime] [--precision=...]

The peer runs the same model if that is an hf:// name, and otherwise nli-MiniLM2-L6-H768.
"""

import argparse
import functools
import itertools
import os
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import Job, compare

CROSS_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"
HUB = "hf://"
BATCH_SIZE, SINGLE_ROWS = 64, 100

Pairs = Sequence[tuple[str, str]]
Label = Callable[[Pairs], object]
# From a tokeniser and some pairs to their logits.
Logits = Callable[[Any, Pairs], Any]


def jobs(pairs: Pairs, rows: int, export: Label, predict: Label) -> dict[str, Job]:
    """Each round takes rows that neither side has seen, as long as the file lasts."""

    def rounds(size: int) -> Iterator[Pairs]:
        endless = itertools.cycle(pairs)
        while True:
            yield list(itertools.islice(endless, size))

    def job(label: Label, size: int, repeats: int = 1) -> Job:
        taken = rounds(size)
        return Job(lambda: label(next(taken)), size, repeats=repeats)

    single = min(SINGLE_ROWS, rows // 4)
    return {
        f"the export, batches of {BATCH_SIZE}": job(export, rows),
        "the export, one pair": job(export, 1, single),
        "predict": job(predict, rows),
        "predict, one pair": job(predict, 1, single),
    }


def ours(pairs: Pairs, options: argparse.Namespace) -> dict[str, Job]:
    """The export's batches come as a server gets them, unsorted."""
    import tensorflow as tf

    from nli_layers.tasks import PairClassifier

    task = PairClassifier.load(options.model)
    if options.model.startswith(HUB):
        # It reads the whole premise, as the peer does.
        settings = task.settings | {"model": task.settings["model"] | {"long_premise": 0}}
        task = PairClassifier(task.model, task.vocabularies, settings)
    if options.precision != "float32":
        task = task.with_precision(options.precision)
    with tempfile.TemporaryDirectory() as folder:
        loaded = tf.saved_model.load(str(task.export(folder)))

    def export(rows: Pairs) -> None:
        for start in range(0, len(rows), BATCH_SIZE):
            batch = zip(*rows[start : start + BATCH_SIZE], strict=True)
            premise, hypothesis = map(tf.constant, batch)
            serve = loaded.signatures["serving_default"]
            serve(premise=premise, hypothesis=hypothesis)["label"].numpy()

    return jobs(pairs, options.rows, export, lambda rows: task.predict(*zip(*rows, strict=True)))


def peer(pairs: Pairs, options: argparse.Namespace) -> dict[str, Job]:
    """All of a round's rows are sorted by length, which spares it most padding."""
    import torch
    import transformers

    name = options.model.removeprefix(HUB) if options.model.startswith(HUB) else CROSS_ENCODER
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype="float32")
    logits_of = PEERS[options.peer](model.eval())

    @torch.inference_mode()
    def label(rows: Pairs) -> object:
        rows, size = sorted(rows, key=lambda pair: len(pair[0]) + len(pair[1])), options.peer_batch
        batches = (logits_of(tokenizer, rows[at : at + size]) for at in range(0, len(rows), size))
        return [model.config.id2label[n] for logits in batches for n in logits.argmax(-1).tolist()]

    return jobs(pairs, options.rows, label, label)


def in_pytorch(model: Any) -> Logits:
    return lambda tokenizer, rows: (
        model(**tokenizer(rows, padding=True, return_tensors="pt")).logits
    )


def in_onnx_runtime(model: Any) -> Logits:
    """In float32, with all of its graph optimisations, on all cores."""
    import onnxruntime
    import torch

    names, ones = ["input_ids", "attention_mask"], torch.ones((2, 9), dtype=torch.long)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        axes = {name: {0: "batch", 1: "length"} for name in names}
        path = f"{folder}/model.onnx"
        torch.onnx.export(
            model, (ones, ones.tril(7)), path, input_names=names, dynamic_axes=axes, dynamo=False
        )
        session = onnxruntime.InferenceSession(path, options)

    def logits(tokenizer: Any, rows: Pairs) -> Any:
        inputs = tokenizer(rows, padding=True, return_tensors="np")
        return session.run(None, {name: inputs[name] for name in names})[0]

    return logits


def in_ctranslate2(model: Any) -> Logits:
    """It runs the encoder in int8 on all cores, and PyTorch the head on one."""
    import ctranslate2
    import numpy as np
    import torch

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(model.name_or_path).convert(f"{folder}/model")
        threads = torch.get_num_threads()
        encoder = ctranslate2.Encoder(f"{folder}/model", compute_type="int8", intra_threads=threads)
    torch.set_num_threads(1)

    def logits(tokenizer: Any, rows: Pairs) -> Any:
        states = encoder.forward_batch(tokenizer(rows)["input_ids"]).last_hidden_state
        return model.classifier(torch.from_numpy(np.asarray(states)[:, :1].copy()))

    return logits


PEERS: dict[str, Callable[[Any], Logits]] = {
    "ctranslate2": in_ctranslate2,
    "onnxruntime": in_onnx_runtime,
    "pytorch": in_pytorch,
    "pytorch_bfloat16": lambda model: in_pytorch(model.bfloat16()),
}


def main() -> None:
    from nli_apps.settings.schema import resolved
    from nli_layers.tasks.pairs.reading import pair_reader

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs")
    parser.add_argument("--model", type=resolved, default="builtin:presets/snli")
    parser.add_argument("--precision", choices=["float32", "mixed_bfloat16"], default="float32")
    parser.add_argument("--peer", choices=PEERS, default="ctranslate2")
    parser.add_argument("--peer_batch", type=int, default=BATCH_SIZE)
    parser.add_argument("--rows", type=int, default=1024, help="in each round")
    parser.add_argument("--premise_words", type=int, help="cut each premise to so many")
    options = parser.parse_args()
    pairs = [row.texts for row in pair_reader().unlabelled(Path(options.pairs))]
    if options.premise_words:
        pairs = [(" ".join(a.split()[: options.premise_words]), b) for a, b in pairs]
    random.Random(0).shuffle(pairs)
    compare(functools.partial(ours, pairs, options), functools.partial(peer, pairs, options))


if __name__ == "__main__":
    main()
