"""Asks an export about a few rows, with TensorFlow alone.

python saved_models/query.py saved_models/snli/1 premise="A dog runs." hypothesis="It moves."
"""

import json
import sys

import tensorflow as tf
import tensorflow_text  # noqa: F401 (registers the tokenisers' ops)


def main(export: str, *texts: str) -> None:
    """`texts` are `name=text`. Each time that a name comes again, it starts another row."""
    inputs: dict[str, list[str]] = {}
    for name, text in (argument.split("=", 1) for argument in texts):
        inputs.setdefault(name, []).append(text)
    model = tf.saved_model.load(export)
    outputs = model.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})
    for row, asked in enumerate(zip(*inputs.values(), strict=True)):
        result = {key: outputs[key].numpy().tolist()[row] for key in sorted(outputs)}
        print(*asked, json.dumps(result, default=bytes.decode, ensure_ascii=False), sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
