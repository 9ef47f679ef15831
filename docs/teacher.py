"""Labels pairs with a Hugging Face cross-encoder, for `snli.py --teacher_data`.

    pip install torch transformers
    python teacher.py cross-encoder/nli-MiniLM2-L6-H768 pairs.jsonl > teacher.jsonl

The input is JSON Lines with `premise` and `hypothesis`. The output has one line for each, with
the texts too, so that it can also serve as dev rows.
"""

import itertools
import json
import sys

import torch
import transformers

SORTED_ROWS = 16_384


def main(name: str, path: str) -> None:
    device, batch_size = ("cuda", 1024) if torch.cuda.is_available() else ("cpu", 64)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).to(device)
    labels = [model.config.id2label[number].lower() for number in range(model.config.num_labels)]

    with open(path, encoding="utf-8-sig") as file, torch.inference_mode():
        rows = (json.loads(line) for line in file if line.strip())
        while pairs := [
            (r["premise"], r["hypothesis"]) for r in itertools.islice(rows, SORTED_ROWS)
        ]:
            chances = torch.empty(len(pairs), len(labels))
            by_length = torch.tensor([len(a) + len(b) for a, b in pairs]).argsort()
            for batch in by_length.split(batch_size):
                texts = [pairs[row] for row in batch.tolist()]
                inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
                chances[batch] = model(**inputs.to(device)).logits.softmax(-1).cpu()
            for (a, b), row in zip(pairs, chances.tolist(), strict=True):
                named = zip(labels, row, strict=True)
                result = {f"probability_{label}": float(f"{p:.4g}") for label, p in named}
                print(
                    json.dumps(
                        {"premise": a, "hypothesis": b, "label": labels[row.index(max(row))]}
                        | result
                    )
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
