"""Hides each pair's premise among ten other premises of the same file, for `evaluate`.

python -m benchmarks.make_documents PAIRS documents.jsonl
"""

import random
import sys
from pathlib import Path

from nli_layers.data.results import Result, write_json_lines
from nli_layers.data.rows import Row
from nli_layers.tasks.pairs.reading import pair_reader

OTHERS = 10


def main(path: str, output: str) -> None:
    rows, rng = list(pair_reader().labelled(path, "test")), random.Random(0)
    premises = sorted({row.texts[0] for row in rows})

    def document(row: Row) -> Result:
        premise, hypothesis = row.texts
        sentences = [x for x in rng.sample(premises, OTHERS + 1) if x != premise][:OTHERS]
        sentences.insert(rng.randint(0, OTHERS), premise)
        return {"premise": " ".join(sentences), "hypothesis": hypothesis, "label": row.target}

    write_json_lines(Path(output), map(document, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
