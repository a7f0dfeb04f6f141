"""Carries the outputs to a device on another clock, by resampling at a ratio that keeps its queue steady."""

import numpy as np
import soxr

from rtbss.audio.devices.callbacks import Playback
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe, publish

QUEUE_SECONDS = 4  # the room that the playback needs
_CUSHION_SECONDS = 0.06  # with the usual blocks of both devices
_PAUSE_SECONDS = 0.035  # of a Python thread, which the cushion must outlast beside longer blocks
_MOST_DRIFT = 2e-3  # ten times the worst of ordinary clocks, and still too little to hear as pitch
_SMOOTHING_SECONDS = 1.0  # the queue's length jumps with every block
_SETTLING_SECONDS = 8.0


class Bridge:
    def __init__(self, source: ring.Ring, rate: int, playback: Playback, playback_rate: int) -> None:
        self._source, self._rate, self._playback, self._playback_rate = source, rate, playback, playback_rate
        self._resampler = soxr.ResampleStream(
            rate * (1 + 2 * _MOST_DRIFT), playback_rate, source.frames.shape[1], vr=True
        )
        self._resampler.set_io_ratio(rate, playback_rate)
        self.source_block = 0  # the longest so far, in frames. Whoever knows it sets it
        self._fit_cushion()
        self._next = observe(source.written)
        self._excess = 0.0  # seconds in the queue beyond the cushion, smoothed
        self.drift = 0.0  # how much faster the source's clock runs

    @property
    def queued_seconds(self) -> float:
        return (observe(self._playback.queue.written) - observe(self._playback.taken)) / self._playback_rate

    def _fit_cushion(self) -> None:
        blocks = self.source_block / self._rate + observe(self._playback.longest_block) / self._playback_rate
        self._cushion = min(max(_CUSHION_SECONDS, _PAUSE_SECONDS + blocks), QUEUE_SECONDS / 4)
        publish(self._playback.cushion, round(self._cushion * self._playback_rate))

    def carry(self) -> None:
        """Moves on whatever is new. Call it every few milliseconds."""
        self._fit_cushion()
        stop = observe(self._source.written)
        room = round((3 * self._cushion - self.queued_seconds) * self._rate)
        start = max(self._next, stop - room)  # after a stall, skipping is better than lagging for minutes
        self._next = stop
        if start < stop and (frames := ring.read(self._source, start, stop)) is not None:
            ring.append(self._playback.queue, self._resampler.resample_chunk(frames))
            if observe(self._playback.playing):
                self._steer(len(frames) / self._rate)

    def _steer(self, seconds: float) -> None:
        """A critically damped PI loop."""
        self._excess += (self.queued_seconds - self._cushion - self._excess) * seconds / _SMOOTHING_SECONDS
        self.drift += self._excess * seconds / (2 * _SETTLING_SECONDS) ** 2
        self.drift = float(np.clip(self.drift, -_MOST_DRIFT, _MOST_DRIFT))
        haste = float(np.clip(self.drift + self._excess / _SETTLING_SECONDS, -_MOST_DRIFT, _MOST_DRIFT))
        self._resampler.set_io_ratio(self._rate * (1 + haste), self._playback_rate)
