import numpy as np
import pytest
import tensorflow as tf

from nli_layers.training.trainer import TracedStep
from tests.apps.running import trainer


@pytest.fixture
def gpu(monkeypatch):
    return lambda: monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU"])


@pytest.mark.parametrize(
    ("has_gpu", "expected"),
    [(True, [[2, 64], [2, 128], [None, None], [2, 256]]), (False, [[None, None]])],
)
def test_only_a_gpu_gets_a_graph_for_each_power_of_two(has_gpu, expected, gpu):
    traced = []

    def update(batch, step, done, rate):
        traced.append(batch["source"].shape.as_list())
        return {"sum": tf.reduce_sum(batch["source"]) + tf.reduce_sum(batch["target"])}

    if has_gpu:
        gpu()
    step = TracedStep(update, ["source"], batch_size=2)
    for rows, width in [(2, 3), (2, 64), (2, 65), (1, 70), (2, 128), (2, 129)]:
        batch = {"source": np.ones((rows, width), "int32"), "target": np.ones((rows, 5), "int32")}
        assert step(batch, 0, 0.0, 0.0)["sum"] == rows * (width + 5)
    assert traced == expected


def test_fixed_shapes_change_no_metric_and_leave_the_loop_few_sizes_to_keep(gpu):
    def first_step(run):
        epoch, batch = next(run.batches())
        graph = run.step.function_for(batch).get_concrete_function().graph.as_graph_def()
        pops = [
            node
            for function in graph.library.function
            for node in function.node_def
            if node.op == "TensorListPopBack" and node.attr["element_dtype"].type == tf.int32
        ]
        return run.train_on(batch, epoch), len(pops)

    settings = {"units": 4, "embedding_width": 4, "attention_units": 4, "dropout": 0}
    plain, fixed = (trainer("autosum", batch_size=4, **settings) for _ in range(2))
    expected, plain_pops = first_step(plain)
    gpu()
    fixed.step = TracedStep(fixed._update, fixed.examples.looped, 4)
    metrics, pops = first_step(fixed)
    assert metrics == pytest.approx(expected, rel=1e-4)
    assert pops <= 2 < plain_pops
