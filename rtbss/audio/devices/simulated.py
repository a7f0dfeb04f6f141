"""A stand-in for a sound card: a thread that calls the real callback, paced by the clock."""

import contextlib
import os
import sys
import threading
import time

import numpy as np

from rtbss.audio.devices import callbacks
from rtbss.runtime.pinned import Pinned
from rtbss.separator import Separator

_PRIORITY = 10  # JACK's default


class SimulatedCard:
    def __init__(self, separator: Separator) -> None:
        self.realtime = False  # whether the system gave its thread an audio thread's priority
        self.overhead = 0.0  # seconds of processor time that the pacing took, and a real card would not
        self._rate = separator.rate
        microphones, routing = list(range(separator.microphones)), np.eye(separator.talkers, dtype=np.float32)
        self._capture = callbacks.new_capture(separator.processor.address, microphones, routing, separator.rate)
        self._pinned = Pinned(self._capture)
        self._callback = callbacks.without_gil(callbacks.capture_callback())

    def play(self, audio: np.ndarray, block: int, stop: threading.Event) -> np.ndarray:
        """Returns the seconds that the callback spent on each block of `audio` (frames, microphones) float32.

        Call it in a thread of its own, since it raises that thread's priority.
        """
        if sys.platform == "linux":
            with contextlib.suppress(PermissionError):
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_PRIORITY))
                self.realtime = True
        heard, played = np.zeros((2, block, audio.shape[1]), np.float32)
        times, log, seconds = np.zeros(3), self._capture.log["seconds"], np.zeros(len(audio) // block)
        arguments = heard.ctypes.data, played.ctypes.data, block, times.ctypes.data, 0, self._pinned.address
        started, used, first = time.monotonic(), time.thread_time(), int(self._capture.calls[0])
        for call in range(len(seconds)):
            if stop.is_set():
                break
            heard[:] = audio[call * block : (call + 1) * block]
            time.sleep(max(0.0, started + (call + 1) * block / self._rate - time.monotonic()))
            self._callback(*arguments)
            seconds[call] = log[(first + call) % len(log)]
        self.overhead += max(0.0, time.thread_time() - used - seconds.sum())
        return seconds
