"""Takes audio out of the path's rings and into outputs, aligned with the input and without the latency."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from rtbss.audio.outputs import Outputs
from rtbss.errors import RtbssError
from rtbss.runtime import ring

_SYNC_SECONDS = 0.4
_POLL_SECONDS = 0.1
_MOST_QUEUED_BYTES = 1 << 30  # 20 minutes of two microphones at 48 kHz: a disk that is further behind will not catch up
_SILENCE_FRAMES = 1 << 16  # a long gap is written in pieces of this size

Piece = tuple[np.ndarray, np.ndarray]  # talkers and microphones, each (frames, channels)


class Tap:
    def __init__(self, heard: ring.Ring, outputs: ring.Ring, delay: int) -> None:
        self._heard, self._outputs, self._delay = heard, outputs, delay
        self.position = 0  # in frames of input

    def pieces(self, stop: int, gaps: deque[tuple[int, int]] | None = None) -> Iterator[Piece]:
        """All that is new before input frame `stop`. Each of the `gaps` that is passed becomes silence."""
        while gaps and gaps[0][0] <= stop:
            frame, length = gaps.popleft()
            yield from self.pieces(frame)
            yield from self._silence(length)
        if self.position < stop:
            start, self.position = self.position, stop
            talkers = microphones = None
            if stop - start < len(self._heard.frames):
                talkers = ring.read(self._outputs, start + self._delay, stop + self._delay)
                microphones = ring.read(self._heard, start, stop)
            if talkers is None or microphones is None:
                raise RtbssError(
                    "the program stood still for so long that audio was lost: give it more of the processor"
                )
            yield talkers, microphones

    def _silence(self, frames: int) -> Iterator[Piece]:
        zeros = np.zeros((min(frames, _SILENCE_FRAMES), self._heard.frames.shape[1]), np.float32)
        for start in range(0, frames, _SILENCE_FRAMES):
            yield zeros[: frames - start, : self._outputs.frames.shape[1]], zeros[: frames - start]


class Recorder:
    """Writes in a thread of its own, so that a slow disk holds nothing up. `on_failure` gets what stopped it."""

    def __init__(self, outputs: Outputs, on_failure: Callable[[Exception], None]) -> None:
        self._outputs, self._on_failure = outputs, on_failure
        self._queue: queue.SimpleQueue[Piece | None] = queue.SimpleQueue()
        self._frames_in = self._frames_out = 0
        self._finish = outputs.take_over_finishing()  # which may wait for the reader too
        self._thread = threading.Thread(target=self._write, name="rtbss recorder", daemon=True)
        self._thread.start()

    def put(self, piece: Piece) -> None:
        if self.queued_frames * sum(part.shape[1] * part.itemsize for part in piece) > _MOST_QUEUED_BYTES:
            raise RtbssError("the output has fallen too far behind: write to a faster disk or reader")
        self._frames_in += len(piece[0])
        self._queue.put(piece)

    @property
    def queued_frames(self) -> int:
        return self._frames_in - self._frames_out

    def close(self, go_on_waiting: Callable[[int], bool]) -> bool:
        """Waits until all that was put has been written, and says if it was. The function gets the queued frames."""
        self._queue.put(None)
        while True:
            self._thread.join(_POLL_SECONDS)
            if not self._thread.is_alive() or not go_on_waiting(self.queued_frames):
                return not self._thread.is_alive()

    def _write(self) -> None:
        synced = time.monotonic()
        try:
            while (piece := self._queue.get()) is not None:
                self._outputs.write(*piece)
                self._frames_out += len(piece[0])
                if time.monotonic() - synced > _SYNC_SECONDS:
                    self._outputs.sync()
                    synced = time.monotonic()
            self._finish()
            self._outputs.sync()
        except Exception as error:
            self._on_failure(error)
