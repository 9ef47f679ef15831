"""SavedModels for TF Serving, with the requests that it replays before it takes traffic.

The package that defines those messages pins its own TensorFlow, so the few fields are written
directly. Their numbers are those of `prediction_log.proto`, `predict.proto` and `model.proto`.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import tensorflow as tf

from nli_layers.atomic import staged
from nli_layers.data.batches import Tensors


class Signature(NamedTuple):
    """A function of string tensors, each with the batch as its first axis, and their names."""

    function: Callable[..., Tensors]
    inputs: Sequence[tf.TensorSpec]


def export_version(
    export_dir: Path,
    model: keras.Model,
    resources: Iterable[object],
    signatures: Mapping[str, Signature],
    example: Mapping[str, Sequence[str]],
) -> Path:
    """Writes the next numbered version under `export_dir`, and returns its folder.

    Args:
        export_dir: What TF Serving calls the model's base path.
        model, resources: The state that the signatures use: weights, tables and tokenisers.
        signatures: The first is `serving_default`. An output `error` is left out.
        example: Its inputs by name, with a few rows to warm the server up on.
    """
    archive = keras.export.ExportArchive()
    # The archive finds the weights by itself; tracking the model too would store them twice.
    for resource in resources:
        archive.track(resource)
    with _without_cudnn(model):
        for name, (function, specs) in signatures.items():
            # Traced here, once. The archive would trace a plain function twice.
            endpoint = tf.function(_taking_empty_batches(function), autograph=False)
            archive.add_endpoint(name, endpoint.get_concrete_function(*specs), list(specs))

    newest = newest_version(export_dir)
    version = export_dir / str(int(newest.name) + 1 if newest else 1)
    # The server polls for numbered folders, so it must not see this one until it is whole.
    with staged(version) as draft:
        archive.write_out(str(draft), verbose=False)
        write_warmup_requests(draft, example)
    return version


def newest_version(export_dir: Path) -> Path | None:
    """The one that TF Serving would serve."""
    numbered = [path for path in export_dir.glob("*") if path.name.isdecimal()]
    return max(numbered, key=lambda path: int(path.name), default=None)


def _taking_empty_batches(function: Callable[..., Tensors]) -> Callable[..., Tensors]:
    """Not every op takes no rows, so an empty batch runs as one empty row, which is then cut."""

    def endpoint(*columns: tf.Tensor) -> Tensors:
        rows = tf.shape(columns[0])[0]
        outputs = function(*map(_not_empty, columns))
        return {key: values[:rows] for key, values in outputs.items() if key != "error"}

    return endpoint


def _not_empty(texts: tf.Tensor) -> tf.Tensor:
    missing = tf.maximum(1 - tf.shape(texts), 0)
    return tf.pad(texts, tf.stack([tf.zeros_like(missing), missing], axis=1), constant_values="")


@contextlib.contextmanager
def _without_cudnn(model: keras.Model) -> Iterator[None]:
    """A graph traced with a GPU in sight would hold cuDNN ops, which a CPU server cannot run."""
    settings = [
        (rnn, rnn.use_cudnn) for rnn in model._flatten_layers() if hasattr(rnn, "use_cudnn")
    ]
    for rnn, _ in settings:
        rnn.use_cudnn = False
    try:
        yield
    finally:
        for rnn, setting in settings:
            rnn.use_cudnn = setting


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
