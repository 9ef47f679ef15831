"""`classify` against transformers' zero-shot pipeline, both in batches and in float32.

python -m benchmarks.labels TEXTS LABELS.txt

LABELS.txt has a label on each line. Each side also reports its labels for the first rows.
"""

import argparse
import functools
import itertools
import zlib
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import Job, compare

MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
TEMPLATE = "This text is about {}."
ROWS = 4


def jobs(label: Callable[[list[str]], list[str]], texts: list[str]) -> dict[str, Job]:
    checksum, endless = (
        zlib.crc32(repr(label(texts[:ROWS])).encode()),
        itertools.cycle(texts[ROWS:]),
    )
    note = f"labels have the checksum {checksum:08x}"
    return {"texts": Job(lambda: label(list(itertools.islice(endless, ROWS))), ROWS, note=note)}


def ours(texts: list[str], labels: list[str]) -> dict[str, Job]:
    from nli_layers.tasks import PairClassifier

    task = PairClassifier.load(f"hf://{MODEL}")
    return jobs(lambda rows: [x["label"] for x in task.classify(rows, labels, TEMPLATE)], texts)


def peer(texts: list[str], labels: list[str], batch_size: int) -> dict[str, Job]:
    import transformers

    pipeline = transformers.pipeline("zero-shot-classification", MODEL, dtype="float32")
    ask = functools.partial(pipeline, hypothesis_template=TEMPLATE, batch_size=batch_size)
    return jobs(lambda rows: [x["labels"][0] for x in ask(rows, labels)], texts)


def main() -> None:
    from nli_layers.tasks.pairs.reading import text_reader

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--peer_batch", type=int, default=64)
    options = parser.parse_args()
    texts = [row.texts[0] for row in text_reader().unlabelled(options.texts)]
    labels = options.labels.read_text("utf-8").splitlines()
    compare(
        functools.partial(ours, texts, labels),
        functools.partial(peer, texts, labels, options.peer_batch),
    )


if __name__ == "__main__":
    main()
