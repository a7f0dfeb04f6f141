"""Follows another track's clock while both are still being recorded."""

import numpy as np

from rtbss.runtime import ring
from rtbss.runtime.atomics import observe
from rtbss.sync import search
from rtbss.sync.comparison import RATE, Track
from rtbss.sync.follower import BLOCK, REACH, Follower

_LOCK_SECONDS = 3
_TRIED_LAGS = 0, -0.18, 0, 0.18  # around what is expected, in turn: a wireless device can be that late
_KEPT_POINTS = 120
_SURE_POINTS, _SURE_SCATTERS, _SURE_SECONDS = 8, 8, 6e-5  # over which, and by how much, lags must change to be drift


class Recent:
    """A ring as audio that can be sliced. What has been overwritten is silence."""

    def __init__(self, source: ring.Ring) -> None:
        self._source = source

    def __len__(self) -> int:
        return observe(self._source.written)

    def __getitem__(self, part: slice) -> np.ndarray:
        start, stop, _ = part.indices(len(self))
        frames = np.zeros((max(stop - start, 0), self._source.frames.shape[1]), np.float32)
        first = max(start, ring.oldest(self._source) + ring.LARGEST_WRITE)
        if first < stop and (found := ring.read(self._source, first, stop)) is not None:
            frames[first - start :] = found
        return frames


class Listener:
    def __init__(self, reference: Track, other: Track) -> None:
        self.follower: Follower | None = None  # once they have had sound in common
        self._tracks, self._next, self._tries = (reference, other), _LOCK_SECONDS * RATE, 0

    def listen(self, expected_lag: float) -> bool:
        """Takes what is new, if it is enough. Returns whether it was."""
        reference, other = self._tracks
        lag = self.follower.lag_at(reference.seconds) if self.follower else expected_lag
        stop = round(min(reference.seconds, other.seconds - lag) * RATE)
        if not self.follower and stop >= self._next:
            tried, start = lag + _TRIED_LAGS[self._tries % len(_TRIED_LAGS)], stop - _LOCK_SECONDS * RATE
            lock = search.confirm(reference, other, start / RATE, stop / RATE, tried)
            self.follower, self._tries = lock and Follower(reference, other, lock), self._tries + 1
            self._next = start if lock else stop + BLOCK
        starts = range(max(self._next, stop - 4 * BLOCK), stop - BLOCK - REACH, BLOCK)
        if not (self.follower and starts):
            return False
        for start in starts:
            self.follower.take(start)
        self._next = starts[-1] + BLOCK
        del self.follower.points[:-_KEPT_POINTS]
        return True

    @property
    def sure_drift(self) -> float | None:
        """If it is more than moving heads could feign."""
        if not (follower := self.follower) or len(follower.points) < _SURE_POINTS:
            return None
        times, lags, _ = np.transpose(follower.points)
        (drift, _), residuals = np.polyfit(times, lags, 1, full=True)[:2]
        scatter = np.sqrt(residuals.sum() / len(times))
        return float(drift) if abs(drift) * np.ptp(times) > max(_SURE_SCATTERS * scatter, _SURE_SECONDS) else None
