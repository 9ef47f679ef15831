"""What it takes for a CPU run to repeat to the last bit."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from unittest import mock

import tensorflow as tf
from tensorflow.python.ops import gen_math_ops


@contextlib.contextmanager
def repeatable_on_cpu() -> Iterator[None]:
    """Fixes the order of every sum in the graphs that are traced and run inside this block.

    TensorFlow's own switch is not enough. Gradients are summed with `AddN`, which starts from
    whichever input's buffer happens to be free, so the rounding of three or more terms depends
    on timing. Here they are added two at a time, and the optimiser may not fuse them again.
    """
    if tf.config.list_physical_devices("GPU"):
        yield
        return

    def add_in_order(inputs: Sequence[tf.Tensor], name: str | None = None) -> tf.Tensor:
        return functools.reduce(lambda total, term: add_n([total, term], name), inputs)

    add_n = gen_math_ops.add_n
    fused = tf.config.optimizer.get_experimental_options().get("arithmetic_optimization", True)
    tf.config.experimental.enable_op_determinism()
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
    try:
        with mock.patch.object(gen_math_ops, "add_n", add_in_order):
            yield
    finally:
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": fused})
