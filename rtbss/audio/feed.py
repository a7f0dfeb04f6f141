"""Runs audio from a file or a pipe through a separator, and writes what comes out, aligned with it."""

import numpy as np

from rtbss.audio.outputs import Outputs
from rtbss.audio.recorder import Tap
from rtbss.separator import Separator


class Feed:
    def __init__(self, separator: Separator, outputs: Outputs) -> None:
        self._separator, self._outputs = separator, outputs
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
        if self._outputs.writers:
            for piece in self._tap.pieces(self._separator.processor.frames - self._separator.latency_samples):
                self._outputs.write(*piece)
