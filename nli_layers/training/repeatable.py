"""What it takes for a CPU run to repeat to the last bit."""

import contextlib
import functools
import random
from collections.abc import Iterator, Sequence

import tensorflow as tf
from tensorflow.python.ops import gen_math_ops


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fixes the weights and the dropout of the layers that are made in this block.

    Keras draws their seeds from Python's generator, which is left as it was found.
    """
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@contextlib.contextmanager
def repeatable_on_cpu() -> Iterator[None]:
    """Fixes the order of every sum in the graphs that are traced and run inside this block.

    Gradients are summed with `AddN`, which starts from whichever input's buffer happens to be
    free, so the rounding of three or more terms depends on timing. Here they are added two at a
    time, and the optimiser may not fuse them again. That gives the same sums, rounding aside.

    This is the only override of anything in TensorFlow. Runs still drift under its op determinism
    and with one inter-op thread, and its single-threaded executor is up to a third slower.
    """
    if tf.config.list_physical_devices("GPU"):
        yield
        return

    def add_in_order(inputs: Sequence[tf.Tensor], name: str | None = None) -> tf.Tensor:
        return functools.reduce(lambda total, term: add_n([total, term], name), inputs)

    add_n = gen_math_ops.add_n
    fused = tf.config.optimizer.get_experimental_options().get("arithmetic_optimization")
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
    gen_math_ops.add_n = add_in_order
    try:
        yield
    finally:
        gen_math_ops.add_n = add_n
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": fused})
