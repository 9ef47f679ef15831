"""Labels pairs with a Hugging Face cross-encoder, for `snli.py --teacher_data`.

    pip install torch transformers ctranslate2
    python teacher.py cross-encoder/nli-MiniLM2-L6-H768 pairs.jsonl --int8 > teacher.jsonl

The input is JSON Lines with `premise` and `hypothesis`. The output has one line for each, with
the texts too, so that it can also serve as dev rows.
"""

import argparse
import concurrent.futures
import itertools
import json
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

SORTED_ROWS = 8192

# From the tokeniser's unpadded columns to logits.
Scorer = Callable[[dict[str, list[list[int]]]], torch.Tensor]


def float_scorer(model: Any, tokenizer: Any) -> Scorer:
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    return lambda rows: model(**tokenizer.pad(rows, return_tensors="pt").to(model.device)).logits


def int8_scorer(model: Any, workers: int) -> Scorer:
    """CTranslate2 scales each token's states on their own. PyTorch's one scale ruins a teacher."""
    import ctranslate2

    if model.config.model_type not in ("roberta", "xlm-roberta"):
        raise SystemExit(f"--int8 needs a RoBERTa-style model, not {model.config.model_type}.")
    # The converter loads the encoder alone, and would report the rest as missing.
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(model.name_or_path).convert(f"{folder}/model")
        encoder = ctranslate2.Encoder(
            f"{folder}/model", compute_type="int8", inter_threads=workers, intra_threads=1
        )
    torch.set_num_threads(1)
    return lambda rows: model.classifier(
        torch.tensor(np.array(encoder.forward_batch(rows["input_ids"]).last_hidden_state))
    )


def main(name: str, path: str, int8: bool) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    labels = [model.config.id2label[number].lower() for number in range(model.config.num_labels)]
    model.requires_grad_(False)
    workers = torch.get_num_threads() if int8 else 1
    score = int8_scorer(model, workers) if int8 else float_scorer(model, tokenizer)
    batch_size = 1024 if model.device.type == "cuda" else 8 if int8 else 32

    with (
        open(path, encoding="utf-8-sig") as file,
        concurrent.futures.ThreadPoolExecutor(workers) as pool,
    ):
        rows = (json.loads(line) for line in file if line.strip())
        while pairs := [
            (r["premise"], r["hypothesis"]) for r in itertools.islice(rows, SORTED_ROWS)
        ]:
            columns = tokenizer(pairs, truncation=True)
            order = torch.tensor([len(ids) for ids in columns["input_ids"]]).argsort()
            batches = [
                {key: [column[n] for n in batch.tolist()] for key, column in columns.items()}
                for batch in order.split(batch_size)
            ]
            probabilities = (
                torch.cat(list(pool.map(score, batches))).softmax(-1).cpu()[order.argsort()]
            )
            for (a, b), row in zip(pairs, probabilities.tolist(), strict=True):
                result = {"premise": a, "hypothesis": b, "label": labels[row.index(max(row))]}
                for label, chance in zip(labels, row, strict=True):
                    result[f"probability_{label}"] = float(f"{chance:.4g}")
                print(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Labels pairs with a cross-encoder.")
    parser.add_argument("name", help="The model's name on Hugging Face, or its folder.")
    parser.add_argument("path", help="The pairs.")
    parser.add_argument("--int8", action="store_true", help="Faster on a CPU; needs ctranslate2.")
    main(**vars(parser.parse_args()))
