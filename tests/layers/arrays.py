"""Random inputs, and each back end's way to differentiate and to compile."""

import keras
import numpy as np
from hypothesis import strategies

seeds = strategies.integers(0, 2**31)


def to_numpy(outputs):
    def convert(x):
        floating = "float" in keras.backend.standardize_dtype(x.dtype)
        return keras.ops.convert_to_numpy(keras.ops.cast(x, "float32") if floating else x)

    return keras.tree.map_structure(convert, outputs)


def to_tensors(inputs):
    return keras.tree.map_structure(keras.ops.convert_to_tensor, inputs)


def assert_close(actual, expected, tolerance=1e-5):
    for a, b in zip(*map(keras.tree.flatten, (actual, expected)), strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance, equal_nan=False)


def normal(random, *shape):
    return random.normal(size=shape).astype("float32")


def any_mask(random, batch, length):
    """Holes anywhere, and now and then a row with nothing."""
    return random.random((batch, length)) < random.choice([0.0, 0.6, 0.6, 1.0], size=(batch, 1))


def repadded(random, x, mask, extra):
    """`x` with `extra` more padding, and other content in all of it."""
    mask = np.pad(mask, ((0, 0), (0, extra)))
    x = np.pad(x, ((0, 0), (0, extra)) + ((0, 0),) * (x.ndim - 2))
    x[~mask] = random.choice([np.nan, np.inf, -1e4, 3.0])
    return x, mask


def softmax(scores):
    powers = np.exp(scores - np.max(scores, initial=-np.inf))
    return powers / powers.sum()


def randomise(layer, random, deviation=0.5):
    layer.set_weights([normal(random, *w.shape) * deviation for w in layer.get_weights()])


def gradients(function, *inputs):
    """Of the sum of the squares of all outputs, by each input."""

    def total(*tensors):
        outputs = keras.tree.flatten(function(*tensors))
        return sum(keras.ops.sum(keras.ops.cast(x, "float32") ** 2) for x in outputs)

    tensors = to_tensors(inputs)
    if keras.backend.backend() == "jax":
        import jax

        return to_numpy(jax.grad(total, range(len(tensors)))(*tensors))
    if keras.backend.backend() == "torch":
        import torch

        tensors = [x.requires_grad_() for x in tensors]
        return to_numpy(torch.autograd.grad(total(*tensors), tensors))
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(tensors)
        loss = total(*tensors)
    return to_numpy(tape.gradient(loss, tensors))


def compiled(function, *example):
    """Under XLA or, on PyTorch, as the graph that it traces on the `example` inputs."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    if keras.backend.backend() == "torch":
        import torch

        with torch.no_grad():
            return torch.jit.trace(function, example, check_trace=False)
    import tensorflow as tf

    return tf.function(function, jit_compile=True, autograph=False)
