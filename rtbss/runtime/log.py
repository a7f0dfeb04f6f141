"""A ring of rows of numbers with one writer, who never waits. Each reader keeps their own place in it."""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.atomics import counter, fence, observe, publish
from rtbss.runtime.jit import realtime

ROWS = 4096


class Log(NamedTuple):
    rows: np.ndarray  # (ROWS, 3)
    written: np.ndarray  # counter


def new_log() -> Log:
    return Log(np.full((ROWS, 3), 0, np.int64), counter())


@realtime
def note(log: Log, time: int, kind: int, subject: int) -> None:
    row = log.written[0] % ROWS
    fence()
    log.rows[row, 0], log.rows[row, 1], log.rows[row, 2] = time, kind, subject
    publish(log.written, log.written[0] + 1)


class Reader:
    def __init__(self, log: Log) -> None:
        self._log, self._read = log, 0

    def news(self) -> list[list[int]]:
        """The rows since the last call, less any that have been overwritten."""
        if (stop := observe(self._log.written)) == self._read:
            return []
        start, self._read = max(self._read, stop - ROWS), stop
        rows = self._log.rows.take(np.arange(start, stop), axis=0, mode="wrap")
        fence()
        return rows[max(observe(self._log.written) + 1 - ROWS - start, 0) :].tolist()
