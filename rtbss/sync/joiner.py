"""Joins devices that run on clocks of their own into one stream, on the first one's clock.

Timestamps give each clock roughly. Once two devices have heard the same sound, that gives it exactly.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import soxr

from rtbss.runtime import ring
from rtbss.samples import padded, sane
from rtbss.sync.comparison import Track
from rtbss.sync.listener import Listener, Recent

_RING_SECONDS = 8
_PATIENCE_SECONDS = 0.25  # beyond its blocks, for a device that gives nothing, before the others go on without it
_WINDOW_SECONDS = 0.5  # of timestamps, of which the earliest counts: a callback can only be late
_FITTED_WINDOWS = 240
_FIRMNESS = 200.0  # in seconds squared: how firmly the first timestamps are held to the nominal rate
_LOSS_SECONDS = 0.02  # timestamps that jump by more show lost frames
_MOST_HASTE = 2e-3
_SETTLING_SECONDS = 0.5
_JUMP_SECONDS = 0.002  # a larger error is not worth gliding out
_SKEW_SECONDS = 0.001  # that the filters bridge
# What a distance may explain while only one side has been heard. Behind a cardioid, an echo outweighs the direct sound.
_LONE_SKEW_SECONDS, _LONE_POINTS = 0.025, 20


class _Input:
    """One device's frames, without gaps: what it lost is silence."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.ring = rate, ring.new_ring(_RING_SECONDS * rate, channels)
        self.track = Track(Recent(self.ring), rate)
        self.latest: float | None = None  # the timestamp of its end
        self.block_seconds = 0.0
        self.absent = False
        self._owed = 0  # frames that were filled in, and are yet to come
        self._line = 0.0, np.inf, 0.0  # its own time; by how much timestamps are ahead of that; and how that grows
        self._windows: deque[tuple[float, float]] = deque(maxlen=_FITTED_WINDOWS)
        self._window = 0.0, np.inf  # its start, and the least that timestamps were further ahead than the line

    def ahead(self, seconds: float) -> float:
        """By how much timestamps are ahead of its own time."""
        return self._line[1] + self._line[2] * (seconds - self._line[0])

    @property
    def drift(self) -> float:
        return -self._line[2]

    def push(self, frames: np.ndarray, time: float) -> None:
        seconds = self.track.seconds
        if not self._windows and not self.absent:
            self._line = seconds, min(self._line[1], time - seconds), 0
        late = time - seconds - self.ahead(seconds)
        if self.absent:
            self.absent, self._window = False, (seconds, np.inf)
            self._make_up(late)
        elif seconds < self._window[0] + _WINDOW_SECONDS:
            self._window = self._window[0], min(self._window[1], late)
        else:
            self._end_window(seconds, min(self._window[1], late))
        skipped = min(self._owed, len(frames))
        self._owed -= skipped
        ring.append(self.ring, sane(frames[skipped:]))
        self.latest, self.block_seconds = time + len(frames) / self.rate, len(frames) / self.rate

    def fill_until(self, time: float) -> None:
        if self._line[1] == np.inf:
            self._line = 0, time, 0
        self.absent, self.latest = True, time
        self._make_up(max(time - self.track.seconds - self.ahead(self.track.seconds), 0))

    def _end_window(self, seconds: float, late: float) -> None:
        self._window = seconds, np.inf
        if abs(late) > _LOSS_SECONDS:
            self._make_up(late)
            return
        self._windows.append((seconds, self.ahead(seconds) + late))
        times, leads = np.transpose(self._windows)
        spread = times - times.mean()
        self._line = times.mean(), leads.mean(), spread @ (leads - leads.mean()) / (spread @ spread + _FIRMNESS)

    def _make_up(self, seconds: float) -> None:
        frames = round(seconds * self.rate)
        self._owed = max(-frames, 0)
        for start in range(0, frames, self.rate):
            ring.append(self.ring, np.zeros((min(self.rate, frames - start), self.ring.frames.shape[1]), np.float32))


class _Guest:
    """A device that is resampled to the first one's clock."""

    def __init__(self, first: _Input, own: _Input) -> None:
        self._first, self._own, self._listener = first, own, Listener(first.track, own.track)
        self.ready = np.zeros((0, own.ring.frames.shape[1]), np.float32)
        self._made = self._fed = 0  # frames, out of and into the resampler
        self._place = np.inf  # of the next that comes out, among its own frames
        self._resampler: soxr.ResampleStream | None = None
        self._bias: float | None = None  # between the follower's lag and ours

    @property
    def drift(self) -> float:
        follower = self._listener.follower
        return follower.line.drift if follower else self._own.drift - self._first.drift

    def advance(self) -> None:
        first, own, time = self._first, self._own, self._made / self._first.rate
        wanted = (time + self._lag(time)) * own.rate
        if not self._resampler or abs(wanted - self._place) > _JUMP_SECONDS * own.rate:
            self._resampler = soxr.ResampleStream(
                own.rate * (1 + 2 * _MOST_HASTE), first.rate, self.ready.shape[1], vr=True
            )
            self._place = self._fed = round(wanted)
        haste = self.drift + (wanted - self._place) / own.rate / _SETTLING_SECONDS
        ratio = own.rate / first.rate * (1 + min(max(haste, -_MOST_HASTE), _MOST_HASTE))
        if (count := min(len(own.track.audio) - self._fed, round(_SETTLING_SECONDS * own.rate))) > 0:
            self._resampler.set_io_ratio(ratio, 1)
            made = self._resampler.resample_chunk(padded(own.track.audio, self._fed, count).T.copy())
            self.ready, self._fed = np.concatenate([self.ready, made]), self._fed + count
            self._made, self._place = self._made + len(made), self._place + ratio * len(made)

    def _lag(self, time: float) -> float:
        stamped = self._stamped_lag(time)
        news, follower = self._listener.listen(stamped), self._listener.follower
        if not follower:
            return stamped
        if self._bias is None:
            # Sound cannot tell a late device from a far talker, so timestamps stand unless they are clearly wrong.
            then = max(time - follower.line.seconds, 0)
            self._bias = self._stamped_lag(then) - follower.lag_at(then)
        if news:
            offset, distance = follower.offset()
            # Under zero, both sides show one talker's echoes. Around it, they may show microphones that are close.
            lone = distance < _SKEW_SECONDS / 2 * (1 if len(follower.points) < _LONE_POINTS else -1)
            if abs(self._bias - offset) > (_LONE_SKEW_SECONDS if lone else abs(distance) + _SKEW_SECONDS):
                self._bias = offset
        return follower.lag_at(time) + self._bias

    def _stamped_lag(self, time: float) -> float:
        ahead = self._first.ahead(time)
        return ahead - self._own.ahead(time + ahead - self._own.ahead(time))


class Joiner:
    def __init__(self, rates: Sequence[int], channels: Sequence[int]) -> None:
        self._inputs = list(map(_Input, rates, channels, strict=True))
        self._guests = [_Guest(self._inputs[0], own) for own in self._inputs[1:]]
        self._done, self._started = 0, np.inf
        self.delay_seconds = 0.0  # by which what is pulled has lately been older than the newest frames

    @property
    def ppm(self) -> list[float]:
        """By how much each device's clock runs faster than the first one's."""
        return [0.0, *(round(1e6 * guest.drift, 1) for guest in self._guests)]

    def push(self, device: int, frames: np.ndarray, time: float) -> None:
        """Takes (frames, channels), of which the first was heard at that `time`, by a clock that all devices share."""
        self._started = min(self._started, time)
        self._inputs[device].push(frames, time)

    def pull(self) -> np.ndarray:
        """(frames, all channels): as far as every device has got, except one that has stopped."""
        first = self._inputs[0]
        newest = max((one.latest for one in self._inputs if one.latest is not None), default=-np.inf)
        for one in self._inputs:
            patience = _PATIENCE_SECONDS + 2 * max(other.block_seconds for other in self._inputs)
            if one.absent or (self._started if one.latest is None else one.latest) < newest - patience:
                one.fill_until(newest)
        if any(one.latest is None for one in self._inputs):
            return np.zeros((0, sum(one.ring.frames.shape[1] for one in self._inputs)), np.float32)
        for guest in self._guests:
            guest.advance()
        count = min(len(first.track.audio) - self._done, *(len(guest.ready) for guest in self._guests))
        parts = [first.track.audio[self._done : self._done + count]]
        for guest in self._guests:
            parts.append(guest.ready[:count])
            guest.ready = guest.ready[count:]
        self._done += count
        waiting = newest - self._done / first.rate - first.ahead(self._done / first.rate)
        self.delay_seconds += (waiting - self.delay_seconds) * min(count / first.rate, 1)
        return np.hstack(parts)
