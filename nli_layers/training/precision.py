"""Which device trains, and in which precision."""

import contextlib
from collections.abc import Iterator

import keras
import tensorflow as tf


def choose_precision(requested: str) -> tuple[str, str]:
    """The device's name, and the policy: for `auto`, mixed on a GPU and float32 on a CPU."""
    gpus = tf.config.list_physical_devices("GPU")
    device, automatic = "CPU", "float32"
    if gpus:
        details = tf.config.experimental.get_device_details(gpus[0])
        # Not bfloat16: every GPU's cuDNN recurrent kernels take float16.
        device, automatic = f"GPU ({details.get('device_name', 'unnamed')})", "mixed_float16"
    return device, automatic if requested == "auto" else requested


@contextlib.contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Layers made inside this block take the policy `name`."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
