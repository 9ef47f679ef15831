"""Runs an export as TF Serving does: `python load_like_the_server.py EXPORT < requests.json`.

It loads the export with `TF_LoadSessionFromSavedModel`, the C++ loader that the server calls, and
runs its graph in a session. It imports neither Keras, nli_layers nor TensorFlow's Python package.
A request is `{"feeds": {tensor: [latin-1 strings]}, "fetches": {name: tensor}}`.
"""

import ctypes
import importlib.util
import json
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

TF_STRING, TSTRING_BYTES = 7, 24
NUMPY_TYPES = {1: np.float32, 10: np.bool_}
# Those of tensorflow-text's op libraries that the stock server links, and the exports may use.
TEXT_LIBRARIES = (
    "ops/_normalize_ops.so",
    "ops/_regex_split_ops.so",
    "ops/_sentencepiece_tokenizer.so",
    "ops/_wordpiece_tokenizer.so",
    "metrics/_text_similarity_metric_ops.so",
)


def package(name):
    return Path(importlib.util.find_spec(name).origin).parent


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


ctypes.CDLL(str(package("tensorflow") / "libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(package("tensorflow") / "libtensorflow_cc.so.2"), ctypes.RTLD_GLOBAL)


def call(name, *arguments, gives=c_void_p):
    function = getattr(library, name)
    function.restype = gives
    result = function(*arguments)
    return c_void_p(result) if gives is c_void_p else result


status = call("TF_NewStatus")


def checked(name, *arguments):
    result = call(name, *arguments, status)
    if call("TF_GetCode", status, gives=c_int):
        sys.exit(f"{name}: {call('TF_Message', status, gives=c_char_p).decode()}")
    return result


def cells(tensor, count):
    start = call("TF_TensorData", tensor).value or 0
    return [c_void_p(start + TSTRING_BYTES * n) for n in range(count)]


def to_tensor(texts):
    size = c_size_t(TSTRING_BYTES * len(texts))
    tensor = call("TF_AllocateTensor", TF_STRING, byref(c_int64(len(texts))), 1, size)
    for cell, text in zip(cells(tensor, len(texts)), texts, strict=True):
        call("TF_StringInit", cell)
        call("TF_StringCopy", cell, text.encode("latin-1"), c_size_t(len(text)))
    return tensor


def to_list(tensor):
    rank = call("TF_NumDims", tensor, gives=c_int)
    shape = [call("TF_Dim", tensor, axis, gives=c_int64) for axis in range(rank)]
    kind = call("TF_TensorType", tensor, gives=c_int)
    if kind == TF_STRING:
        values = [
            ctypes.string_at(
                call("TF_StringGetDataPointer", cell),
                call("TF_StringGetSize", cell, gives=c_size_t),
            ).decode()
            for cell in cells(tensor, int(np.prod(shape)))
        ]
        return np.array(values, object).reshape(shape).tolist()
    size = call("TF_TensorByteSize", tensor, gives=c_size_t)
    data = ctypes.string_at(call("TF_TensorData", tensor), size)
    return np.frombuffer(data, NUMPY_TYPES[kind]).reshape(shape).tolist()


def ports(graph, names):
    found = (name.split(":") for name in names)
    outputs = [
        Output(call("TF_GraphOperationByName", graph, op.encode()), int(n)) for op, n in found
    ]
    return (Output * len(outputs))(*outputs)


def run(session, graph, feeds, fetches):
    inputs = (c_void_p * len(feeds))(*map(to_tensor, feeds.values()))
    outputs = (c_void_p * len(fetches))()
    checked(
        "TF_SessionRun",
        *(session, None, ports(graph, feeds), inputs, len(feeds)),
        *(ports(graph, fetches.values()), outputs, len(fetches), None, 0, None),
    )
    return {name: to_list(c_void_p(x)) for name, x in zip(fetches, outputs, strict=True)}


def main():
    for name in TEXT_LIBRARIES:
        checked("TF_LoadLibrary", bytes(package("tensorflow_text") / "python" / name))
    graph, options = call("TF_NewGraph"), call("TF_NewSessionOptions")
    tags = byref(c_char_p(b"serve"))
    export = sys.argv[1].encode()
    session = checked("TF_LoadSessionFromSavedModel", options, None, export, tags, 1, graph, None)
    answers = [run(session, graph, **request) for request in json.load(sys.stdin)]
    assert not {"keras", "nli_layers", "tensorflow"} & set(sys.modules)
    json.dump(answers, sys.stdout, allow_nan=False)


if __name__ == "__main__":
    main()
