"""The requests that TF Serving replays before it takes traffic.

The package that defines these messages pins its own TensorFlow, so the few fields are written
directly. Their numbers are those of `prediction_log.proto`, `predict.proto` and `model.proto`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf


def write_warmup_requests(export: Path, example: Mapping[str, Sequence[str]]) -> None:
    """One request with the first row of `example`, and one with all its rows."""
    path = export / "assets.extra" / "tf_serving_warmup_requests"
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for rows in (slice(1), slice(None)):
            writer.write(_prediction_log({name: texts[rows] for name, texts in example.items()}))


def _prediction_log(inputs: Mapping[str, Sequence[str]]) -> bytes:
    request = _field(1, _field(3, b"serving_default"))  # model_spec.signature_name
    for name, texts in inputs.items():
        tensor = tf.make_tensor_proto(list(texts), tf.string).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol-buffer field."""
    header, size = [number << 3 | 2], len(payload)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + payload
