"""Follows another track's lag from second to second, by the room's own echoes.

Each seat leaves a pattern in the correlation between two microphones. A clock moves all patterns alike, while a new
talker or a move brings a new one. So each block is matched against the patterns heard so far, without their direct
sound, which any seat's would resemble.
"""

from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtbss.dsp.delays import arrival
from rtbss.sync.comparison import BINS, FRAME, HOP, RATE, Frames, Track, by_lag, compare, frame_times, peak, turn
from rtbss.sync.search import Lock

_BLOCK_FRAMES = 8
BLOCK = _BLOCK_FRAMES * HOP  # samples: about a second
REACH = FRAME - HOP  # that a block reads past its end
_FINER = 8  # lags are tried at this many times the rate
_SMOOTHER = np.hanning(33).astype(np.float32) / 16  # 2 ms
_DIRECT = 3.0  # times a correlation's RMS: what is higher is direct sound
_MATCH = 6.5  # times the RMS; chance reaches 4.5
_AS_USUAL = 0.6  # of the usual match. A drop keeps it, and a move does not
_KEPT = 0.995  # of the patterns, for each block
_FITTED_POINTS = 90  # through which a line predicts the next lag
FIRST_SCATTER, LEAST_DROP = 1e-4, 1.8e-5  # seconds. The last is just under a sample at 48 kHz
_SCATTERS = 5  # that a drop must exceed
_NEAR = 3e-4  # seconds: as far as a head sways
_LONGEST_DROP = 2 * RATE
_LOCATING_FRAMES = 240  # before a drop is noticed, among which it is sought
_STRANGE_BLOCKS = 12  # of unknown talkers, after which their word is taken for a drop
_MOST_LEAD = 2.0  # nats of level: with more, a talker is no more surely at that microphone
_PATH_SECONDS = 0.03  # the longest that sound takes from one microphone to another, with its first echoes


class Point(NamedTuple):
    time: float
    lag: float  # without the drops so far
    weight: float


class Drop(NamedTuple):
    time: float
    change: float  # of the lag: negative if the other track lost the samples


class Follower:
    def __init__(self, reference: Track, other: Track, lock: Lock) -> None:
        self.points: list[Point] = []
        self.drops: list[Drop] = []
        self.line = lock
        self._tracks, self._lock = (reference, other), lock
        self._dropped = 0.0
        self._patterns = np.zeros(BINS, np.complex64)
        self._heights: deque[float] = deque(maxlen=30)
        self._misses: deque[float] = deque([FIRST_SCATTER] * 2, maxlen=120)
        self._suspected: tuple[int, float] | None = None  # a drop that one block has shown: where, and its change
        self._strange: list[tuple[int, float]] = []  # likewise for blocks of unknown talkers, far from the lag
        self._sides = np.zeros((2, BINS), np.complex64)  # while the reference is the louder, and while the other is
        self._direct_heights: deque[float] = deque(maxlen=30)
        self._ratios: deque[float] = deque(maxlen=300)

    def lag_at(self, time: float) -> float:
        return self.line.lag + self.line.drift * (time - self.line.time) + self._dropped

    @property
    def scatter(self) -> float:
        """Of the lags that are measured."""
        return 0.8 * sorted(self._misses)[len(self._misses) * 4 // 5]

    @property
    def directness(self) -> float:
        """How far the direct sound stands out of a block's correlation."""
        return median(self._direct_heights or [0])

    def turn_back(self, time: float) -> None:
        """Starts anew at that time, but for the patterns."""
        self.line, self._dropped = self.line._replace(time=time, lag=self.lag_at(time)), 0
        self.points, self.drops, self._suspected, self._lock = [], [], None, self.line

    def take(self, start: int) -> None:
        """The block from that sample of the reference on."""
        time = (start + (BLOCK + REACH) / 2) / RATE
        frames = self._compare(start, self.lag_at(time))
        pattern = _pattern(frames.coherence)
        matches = self._matches(pattern)
        (change, height), (near, near_height) = peak(matches), peak(matches, _NEAR)
        if near_height > max(_MATCH, height / 2):
            change, height = near, near_height
        elif height < _MATCH and self.points and (far := self._far_arrival(start, time, frames)):
            change, height = peak(self._matches(_pattern(self._compare(start, self.lag_at(time) + far).coherence)))
            change += far
            if height < _MATCH:
                self._wait_for_known(start, far)
                return
        if height > _MATCH and abs(change) < max(_SCATTERS * self.scatter, LEAST_DROP):
            self._suspected, self._strange = None, []
            self._add_point(Point(time, self.lag_at(time) + change - self._dropped, height**2), change, height)
            self._learn(frames, pattern, change)
        elif height > max(_MATCH, _AS_USUAL * median(self._heights or [0])):
            self._suspect(start, change)
        else:
            self._learn(frames, pattern, 0)

    def offset(self) -> tuple[float, float]:
        """What must be added to the lags for the two microphones' own talkers to be equally far from the other's.

        Also how far that then is, in seconds.
        """
        delays = []
        for side, direction in zip(self._sides, (1, -1), strict=True):
            matches = abs(by_lag(side if side.any() else self._sides.sum(0), _FINER))
            lags = (np.arange(len(matches)) - len(matches) // 2) / (_FINER * RATE)
            strong = lags[(matches >= matches.max() / 2) & (abs(lags - lags[matches.argmax()]) < _PATH_SECONDS)]
            delays.append(direction * (direction * strong).min())  # echoes come later than the direct sound
        return float(np.mean(delays)), float(delays[0] - delays[1]) / 2

    def _compare(self, start: int, lag: float) -> Frames:
        return compare(*self._tracks, start, _BLOCK_FRAMES, lag, self.line.drift)

    def _matches(self, pattern: np.ndarray) -> np.ndarray:
        return by_lag(pattern * self._patterns.conj(), _FINER)

    def _far_arrival(self, start: int, time: float, frames: Frames) -> float | None:
        """The change of the lag that the direct sound shows, if no seat could explain it."""
        (reference, other), lag = self._tracks, self.lag_at(time)
        change, height = peak(abs(by_lag(frames.coherence)))
        if height < _MATCH:  # it may be further than frames can show
            first = start + round(lag * RATE) - _LONGEST_DROP
            if (found := arrival(other.low(first, BLOCK + 2 * _LONGEST_DROP), reference.low(start, BLOCK))) is None:
                return None
            change = (first + found - start) / RATE - lag
        change -= self.offset()[0]
        return change if abs(change) > _PATH_SECONDS else None

    def _add_point(self, point: Point, change: float, height: float) -> None:
        self.points.append(point)
        self._heights.append(height)
        self._misses.append(abs(change))
        times, lags, weights = np.transpose(self.points[-_FITTED_POINTS:])
        weights /= weights.mean()
        time, lag = times @ weights / len(weights), lags @ weights / len(weights)
        spread = weights * (times - time)
        firmness = self._lock.seconds**3 / 24  # half that of the points in as long a time
        drift = (spread @ (lags - lag) + firmness * self._lock.drift) / (spread @ (times - time) + firmness)
        self.line = self.line._replace(time=float(time), lag=float(lag), drift=float(drift))

    def _learn(self, frames: Frames, pattern: np.ndarray, change: float) -> None:
        coherence, (first, second) = (
            frames.coherence * turn(change),
            frames.powers.sum((1, 2)) * frames.peaks.astype(float) ** 2,
        )
        strength = float(np.vdot(coherence, coherence).real) / BINS
        self._patterns = _KEPT * self._patterns + strength * pattern * turn(change)
        if (height := float(abs(by_lag(coherence, 2)).max())) > _MATCH:
            self._direct_heights.append(height)
            self._ratios.append(np.log(second / first))
            ratios, rank = sorted(self._ratios), len(self._ratios) // 20
            lead = min(max(self._ratios[-1] - (ratios[rank] + ratios[~rank]) / 2, -_MOST_LEAD), _MOST_LEAD)
            self._sides[int(lead > 0)] += coherence * np.float32(strength * (lead**2 + 1e-3))

    def _suspect(self, start: int, change: float) -> None:
        """Two blocks in a row must agree."""
        earlier, self._suspected = self._suspected, (start, change)
        if earlier and abs(change - earlier[1]) < max(_SCATTERS * self.scatter, LEAST_DROP):
            self._drop(min([earlier, *self._strange])[0], change)

    def _wait_for_known(self, start: int, change: float) -> None:
        """A new talker shows a drop only to within a few milliseconds."""
        self._strange = [one for one in self._strange if abs(one[1] - change) < _PATH_SECONDS] + [(start, change)]
        if len(self._strange) >= _STRANGE_BLOCKS:
            self._drop(self._strange[0][0], median(one[1] for one in self._strange))
            self._patterns[:] = 0

    def _drop(self, noticed: int, change: float) -> None:
        self.drops.append(Drop(self._locate(noticed, change), change))
        self._dropped, self._suspected, self._strange = self._dropped + change, None, []

    def _locate(self, noticed: int, change: float) -> float:
        """The time before which the frames best fit the old lag, and after which the new."""
        stop = noticed + BLOCK
        known = max([point.time for point in self.points[-2:-1]] + [drop.time for drop in self.drops[-1:]], default=0)
        count = int(np.clip((stop - known * RATE) // HOP, 2, _LOCATING_FRAMES))
        start = stop - count * HOP
        centre = (start + (count * HOP + REACH) / 2) / RATE
        latest = _pattern(
            self._compare(noticed, self.lag_at((noticed + (BLOCK + REACH) / 2) / RATE) + change).coherence
        )
        patterns = sum(one / (np.linalg.norm(one) + 1e-30) for one in (self._patterns, latest))
        old, new = (
            (
                compare(*self._tracks, start, count, self.lag_at(centre) + more, self.line.drift).phases
                @ np.conj(patterns)
            ).real
            for more in (0, change)
        )
        missing = np.minimum(np.arange(count) + round(max(-change, 0) * RATE / HOP), count - 1)  # these fit neither
        return float(centre + frame_times(count)[(old.cumsum() - new.cumsum()[missing]).argmax()] + HOP / 2 / RATE)


def _pattern(coherence: np.ndarray) -> np.ndarray:
    """The correlation, turned down wherever it stands out."""
    matches = by_lag(coherence, 2)
    matches /= 1 + (np.convolve(matches**2, _SMOOTHER, "same") / _DIRECT**2) ** 2
    return fft.rfft(fft.ifftshift(matches))[:BINS]
