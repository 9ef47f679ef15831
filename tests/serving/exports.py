"""The checks that every export must pass."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2


def meta_graph(export):
    [graph] = saved_model_pb2.SavedModel.FromString(
        (export / "saved_model.pb").read_bytes()
    ).meta_graphs
    return graph


def op_names(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for body in bodies for node in body}


def check_graph(export):
    """What the stock server, without a GPU or XLA, needs; and what its REST interface needs."""
    graph = meta_graph(export)
    assert not [
        op for op in op_names(graph.graph_def) if op.startswith(("Xla", "Cudnn", "Py", "Eager"))
    ]
    assert "CaseFoldUTF8" not in op_names(graph.graph_def)
    for function in graph.graph_def.library.function:
        assert not function.attr["_XlaMustCompile"].b
        for node in function.node_def:
            # The other forms need ICU's data.
            assert node.op != "NormalizeUTF8" or node.attr["normalization_form"].s in (
                b"NFC",
                b"NFD",
            )
            assert not {a.type for a in node.attr.values()} & {
                tf.float16.as_datatype_enum,
                tf.bfloat16.as_datatype_enum,
            }
    for name in ("serving_default", "explain"):
        signature = graph.signature_def[name]
        for info in signature.inputs.values():
            assert (tf.as_dtype(info.dtype), [d.size for d in info.tensor_shape.dim]) == (
                tf.string,
                [-1],
            )
        for info in signature.outputs.values():
            assert tf.as_dtype(info.dtype) in (tf.string, tf.float32, tf.bool)
            assert info.tensor_shape.dim[0].size == -1


def ask(export, requests):
    """Answers `(signature, {input: texts})` requests in a fresh process, with the C++ loader."""
    signatures = meta_graph(export).signature_def

    def wire(text):
        return (text if isinstance(text, bytes) else text.encode()).decode("latin-1")

    payload = [
        {
            "feeds": {
                signatures[name].inputs[k].name: list(map(wire, v)) for k, v in inputs.items()
            },
            "fetches": {key: info.name for key, info in signatures[name].outputs.items()},
        }
        for name, inputs in requests
    ]
    script = Path(__file__).with_name("load_like_the_server.py")
    done = subprocess.run(
        [sys.executable, script, export], input=json.dumps(payload), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def assert_same(answer, results):
    """An export's columns against `predict`'s rows."""
    assert set(answer) == set(results[0]) - {"error"}
    for key, column in answer.items():
        expected = [result[key] for result in results]
        if np.array(column).dtype.kind == "f":
            np.testing.assert_allclose(column, expected, rtol=1e-6, atol=1e-5)
        else:
            assert column == expected


def check_export(export, task, pairs, sizes=(1, 3, 64)):
    """The export obeys the server's rules, and equals `predict` in batches of each size."""
    check_graph(export)
    results = task.predict(*zip(*pairs, strict=True))
    slices = [slice(n, n + size) for size in sizes for n in range(0, len(pairs), max(size, 16))]
    requests = [
        ("serving_default", dict(zip(task.example, zip(*pairs[rows], strict=True), strict=True)))
        for rows in slices
    ]
    *answers, explained = ask(export, [*requests, ("explain", task.example)])
    for rows, answer in zip(slices, answers, strict=True):
        assert_same(answer, results[rows])
    assert {len(column) for column in explained.values()} == {2}
    return explained
