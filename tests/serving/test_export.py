import importlib
import json
import shutil
import socket
import subprocess
import time
import urllib.request

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from tensorflow.core.framework import tensor_pb2

from nli_layers.serving import export as exporter
from nli_layers.tasks import PairClassifier, Summarizer
from tests.serving.exports import ask, assert_same, check_export, meta_graph, op_names
from tests.shipped import PRESETS, READERS, sample_pairs


@pytest.fixture(scope="module", params=[PairClassifier, Summarizer], ids=lambda kind: kind.name)
def exported(request, tmp_path_factory):
    task = request.param.load(PRESETS / request.param.name)
    return task, task.export(tmp_path_factory.mktemp("saved_models") / task.name)


@pytest.fixture(scope="module")
def answers(exported):
    """To odd requests. One process serves them all, since loading takes longer than answering."""
    task, export = exported
    odd = [b"\xff\xfe\x00 abc \xe5\x8f", "发a ".encode() * 500_000]
    inputs = {name: [texts[0], *odd] for name, texts in task.example.items()}
    nothing = {name: [] for name in task.example}
    requests = [("serving_default", inputs), ("serving_default", nothing), ("explain", nothing)]
    return dict(zip(["odd", "empty", "empty explained"], ask(export, requests), strict=True))


def test_the_servers_loader_gives_what_predict_gives(exported):
    task, export = exported
    pairs = (sample_pairs(task.name) * 2)[:64]
    first, second = pairs[0]
    pairs[1:3] = [(f"{first} " * 9, f"{second} " * 7), ("", "")]
    pairs[3:5] = [("Кот спит.", "猫在睡觉。"), ("Ｔhe ﬁrst CAFÉ", "Straße ½")]
    pairs[16] = (f"{first} " * 99, second[:1])
    explained = check_export(export, task, pairs)
    attention = explained["attention" if task.name == "autosum" else "premise_attention"]
    np.testing.assert_allclose(np.sum(attention[0][0]), 1, rtol=1e-5)


def test_a_huge_or_invalid_string_does_not_spoil_its_batch(exported, answers):
    task, _ = exported
    assert answers["odd"]["truncated"] == [False, False, True]
    alone = task.predict(*(texts[:1] for texts in task.example.values()))
    assert_same({key: column[:1] for key, column in answers["odd"].items()}, alone)


def test_an_empty_batch_gives_empty_outputs(exported, answers):
    for answer in (answers["empty"], answers["empty explained"]):
        assert "truncated" in answer and not any(answer.values())
    assert exported[0].predict([], []) == []


# The fields of TF Serving's PredictionLog that a warm-up record uses.
PREDICTION_LOG = """
name: "log.proto" syntax: "proto3"
message_type { name: "Log" field { name: "predict_log" number: 6 type_name: "Predict" } }
message_type { name: "Predict" field { name: "request" number: 1 type_name: "Request" } }
message_type { name: "Request" field { name: "model_spec" number: 1 type_name: "Spec" }
  field { name: "inputs" number: 2 type_name: "Entry" label: LABEL_REPEATED } }
message_type { name: "Spec" field { name: "signature_name" number: 3 type: TYPE_STRING } }
message_type { name: "Entry" field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_BYTES } }
"""


def test_warm_up_records_are_requests_for_the_default_signature(exported):
    task, export = exported
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(PREDICTION_LOG, descriptor_pb2.FileDescriptorProto()))
    log_class = message_factory.GetMessageClass(pool.FindMessageTypeByName("Log"))
    *_, last = tf.data.TFRecordDataset(str(export / "assets.extra/tf_serving_warmup_requests"))
    request = log_class.FromString(last.numpy()).predict_log.request
    assert request.model_spec.signature_name == "serving_default"
    tensors = {
        entry.key: tensor_pb2.TensorProto.FromString(entry.value) for entry in request.inputs
    }
    assert {k: [x.decode() for x in t.string_val] for k, t in tensors.items()} == task.example


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on the PATH"
)
def test_tf_serving_answers_over_rest(exported):
    task, export = exported
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        port, grpc_port = a.getsockname()[1], b.getsockname()[1]
    command = ["tensorflow_model_server", f"--rest_api_port={port}", f"--port={grpc_port}"]
    command += [f"--model_name={task.name}", f"--model_base_path={export.parent}"]
    pairs = sample_pairs(task.name)[:3]
    body = json.dumps({"instances": [dict(zip(task.example, p, strict=True)) for p in pairs]})
    url = f"http://127.0.0.1:{port}/v1/models/{task.name}:predict"
    server, deadline = subprocess.Popen(command), time.monotonic() + 120
    try:
        while True:
            try:
                with urllib.request.urlopen(url, body.encode(), timeout=60) as response:
                    rows = json.load(response)["predictions"]
                break
            except OSError:
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
    finally:
        server.kill()
        server.wait()
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    assert_same(columns, task.predict(*zip(*pairs, strict=True)))


def export_lstm(folder):
    model = keras.Sequential(
        [keras.Input((1, 1)), keras.layers.Bidirectional(keras.layers.LSTM(1))]
    )

    def serve(text):
        return {"state": model(tf.strings.to_number(text)[:, None, None])}

    signature = exporter.Signature(serve, [tf.TensorSpec([None], tf.string, name="text")])
    return serve, lambda: exporter.export_version(
        folder, model, [], {"serve": signature}, {"text": ["1"]}
    )


def test_an_export_traced_with_a_gpu_in_sight_holds_no_cudnn(tmp_path, monkeypatch):
    serve, export = export_lstm(tmp_path)
    rnn = importlib.import_module("keras.src.backend.tensorflow.rnn")
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    assert "CudnnRNNV3" not in op_names(meta_graph(export()).graph_def)
    traced = tf.function(serve).get_concrete_function(tf.TensorSpec([None], tf.string))
    assert "CudnnRNNV3" in op_names(traced.graph.as_graph_def())


def test_a_version_takes_the_next_number_and_appears_only_whole(tmp_path, monkeypatch):
    def full_disk(draft, example):
        assert sorted(path.name for path in tmp_path.glob("[0-9]*")) == ["1", "10", "9"]
        raise OSError("No space left on device")

    _, export = export_lstm(tmp_path)
    assert export() == tmp_path / "1"
    (tmp_path / "9").mkdir()
    assert export() == tmp_path / "10"
    monkeypatch.setattr(exporter, "write_warmup_requests", full_disk)
    with pytest.raises(OSError, match="No space"):
        export()
    assert len(list(tmp_path.iterdir())) == 3


def test_the_export_equals_predict_on_real_dev_rows(exported, shared):
    task, export = exported
    name = {"snli": "snli/dev.jsonl.gz", "autosum": "automaster/dev.csv"}[task.name]
    pairs = [row.texts for row in READERS[task.name].unlabelled(shared / name)][:64]
    check_export(export, task, pairs, sizes=[64])
