"""How far a long prediction has come."""

import datetime
import logging
import time

log = logging.getLogger(__name__)

SECONDS_PER_LINE = 10


class RowProgress:
    """Logs a line now and then, and none for a short job."""

    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._started = self._last_line = time.monotonic()

    def add(self, rows: int) -> None:
        self._done, now = self._done + rows, time.monotonic()
        if now - self._last_line >= SECONDS_PER_LINE and self._done < self._total:
            self._last_line = now
            left = (now - self._started) * (self._total - self._done) / self._done
            done, total = f"{self._done:,}", f"{self._total:,}"
            log.info(
                "%s of %s rows, about %s left", done, total, datetime.timedelta(0, round(left))
            )
