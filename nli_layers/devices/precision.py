"""Which device computes, and in which precision."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import keras
import tensorflow as tf

CPU_INFO = Path("/proc/cpuinfo")


def choose_precision(requested: str) -> tuple[str, str]:
    """The device's name, and the policy: for `auto`, mixed on a GPU and float32 on a CPU."""
    gpus = tf.config.list_physical_devices("GPU")
    device, automatic = "CPU", "float32"
    if gpus:
        details = tf.config.experimental.get_device_details(gpus[0])
        # Not bfloat16: every GPU's cuDNN recurrent kernels take float16.
        device, automatic = f"GPU ({details.get('device_name', 'unnamed')})", "mixed_float16"
    return device, automatic if requested == "auto" else requested


def misses_a_gpu() -> bool:
    """Whether NVIDIA's driver is installed, and TensorFlow sees no GPU though none is hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_driver = shutil.which("nvidia-smi") is not None
    return has_driver and not hidden and not tf.config.list_physical_devices("GPU")


@contextlib.contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Layers made inside this block take the policy `name`."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """By default a GPU rounds float32 products, which moves probabilities by about 2e-4."""
    if not tf.config.experimental.tensor_float_32_execution_enabled():
        yield
        return
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)


def has_fast_bfloat16() -> bool:
    """Whether this machine multiplies bfloat16 faster than float32, and does not emulate it."""
    if gpus := tf.config.list_physical_devices("GPU"):
        details = tf.config.experimental.get_device_details(gpus[0])
        return details.get("compute_capability", (0, 0)) >= (8, 0)
    # Only oneDNN uses a processor's instructions for it, and only on Linux.
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "1" or not CPU_INFO.exists():
        return False
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(CPU_INFO.read_text().split())
