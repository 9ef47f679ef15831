"""What the apps set in their process: where messages go, a quiet start, rare garbage collection."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator

LOGGERS = ("nli_layers", "nli_apps")


@contextlib.contextmanager
def shown_on_stderr(spell: Callable[[str], str] = str) -> Iterator[None]:
    """Shows our messages during this block, unless one of our loggers has a level or a handler."""
    loggers = [logging.getLogger(name) for name in LOGGERS]
    if any(logger.level or logger.handlers for logger in loggers):
        yield
        return
    for logger in loggers:
        logger.handlers, logger.propagate = [_StderrHandler(spell)], False
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger in loggers:
            logger.handlers, logger.propagate = [], True
            logger.setLevel(logging.NOTSET)


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up each time, since the progress bar swaps it while it is drawn."""

    def __init__(self, spell: Callable[[str], str]) -> None:
        super().__init__()
        self._spell = spell

    def emit(self, record: logging.LogRecord) -> None:
        from nli_layers.errors import printable  # Not before the flags are read: it loads Keras.

        print(printable(self._spell(record.getMessage())), file=sys.stderr)


@contextlib.contextmanager
def quiet_start() -> Iterator[None]:
    """Hides what TensorFlow writes straight to file descriptor 2 while it is imported."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # TensorFlow leaves oneDNN off on some CPUs where it does speed these models up.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Otherwise TensorFlow reserves nearly all the memory of every GPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    stderr = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Modules, rows and graphs are millions of long-lived objects, which are slow to search."""
    before = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
