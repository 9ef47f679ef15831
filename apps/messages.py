"""The library's messages, on standard error."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from nli_layers.terminal import printable

LOGGERS = ("nli_layers", "nli_apps")


@contextlib.contextmanager
def shown_on_stderr(spell: Callable[[str], str] = str) -> Iterator[None]:
    """Shows them during this block, unless one of our loggers has been given a level or handler."""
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
        print(printable(self._spell(record.getMessage())), file=sys.stderr)
