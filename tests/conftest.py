import gc
import os
from pathlib import Path

import hypothesis
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The same kernels here and in subprocesses: other rounding could change a random sample.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# Each core has a worker of its own.
for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(name, "1")
# Tracing a graph makes many objects, and little garbage.
gc.set_threshold(100_000)
# JAX compiles every eager op, and these tests spend their time on that.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# A GPU's default is to round the inputs of float32 products to ten bits.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
# Several workers share a GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Real data, which is not part of the project."""
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return path
