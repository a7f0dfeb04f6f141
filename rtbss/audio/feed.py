"""Runs audio from a file or a pipe through a separator, and writes what comes out, aligned with it."""

from collections.abc import Callable

import numpy as np

from rtbss.audio.outputs import Outputs
from rtbss.audio.recorder import Tap
from rtbss.separator import Separator


class Feed:
    def __init__(self, separator: Separator, outputs: Outputs, each_second: Callable[[], None]) -> None:
        """The function is called at least that often."""
        self._separator, self._outputs, self._each_second = separator, outputs, each_second
        state = separator.processor.state
        self._tap = Tap(state.heard, state.separated, state.delay)

    def push(self, frames: np.ndarray, block: int | None = None) -> None:
        """Takes any number of (frames, microphones), in calls of at most `block`."""
        rate = self._separator.rate
        block = min(block or rate, rate)  # the rings hold a few seconds
        for start in range(0, len(frames), block):
            self._separator.process(frames[start : start + block])
            if start // rate != (start + block) // rate:
                self._write()
        self._write()

    def finish(self) -> None:
        self._separator.flush()
        self._write()

    def _write(self) -> None:
        self._each_second()
        if self._outputs.writers:
            for piece in self._tap.pieces(self._separator.processor.frames - self._separator.latency_samples):
                self._outputs.write(*piece)
