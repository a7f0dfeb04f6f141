"""Where each moment of a reference lies in another track, found over a whole recording."""

from typing import NamedTuple

import numpy as np

from rtbss.sync import search
from rtbss.sync.comparison import RATE, Track
from rtbss.sync.follower import BLOCK, FIRST_SCATTER, LEAST_DROP, REACH, Drop, Follower
from rtbss.sync.search import Lock

_SMOOTHING_SECONDS = 120  # to each side: clocks wander by a few ppm in an hour, and heads by far more
_KNOT_SECONDS = 20
_DROP_SECONDS = 40  # to each side, over which a drop is measured
_DROP_POINTS, _SIDE_POINTS, _DROP_SCATTERS = 30, 4, 10  # to each side of a small one, usually and at least; its size
_STILL_SCATTERS, _STILL_SECONDS, _STILL_DRIFT = 4, 1e-5, 3e-7  # lags that change by less are those of one clock
_SKEW_SECONDS = 0.003  # that the engine bridges by itself
_LONE_SKEW_SECONDS = 0.008  # that a distance may explain, where only one side was heard
_UNSURE_SKEW_SECONDS, _SURE_POINTS = 0.03, 25  # that an echo may explain, until so many blocks have been heard
_CLOSE_DIRECTNESS = 20  # with more, the microphones stand together, and no echo passes for the direct sound
_SURE_SECONDS, _SURE_SCATTERS = 8e-4, 15  # lags that change by this much are no talkers' delays
_FEW_BLOCKS, _MORE_BLOCKS = 12, 60  # a few nearly always show one clock, and spare the usual recording a search
_LOOSE_SECONDS = 4  # that a mere guess at the drift is worth
_FAR = 1e6  # seconds: lines are carried on so far past both ends


class Clock(NamedTuple):
    """Lags in seconds, joined by straight lines. At a drop, two knots have the same time."""

    times: np.ndarray
    lags: np.ndarray

    @classmethod
    def steady(cls, lag: float = 0) -> Clock:
        return cls(np.array([-_FAR, _FAR]), np.full(2, float(lag)))

    def place(self, times: np.ndarray | float) -> np.ndarray:
        """The other track's time."""
        return times + np.interp(times, self.times, self.lags)

    def time_of(self, place: float) -> float:
        return float(np.interp(place, np.maximum.accumulate(self.times + self.lags), self.times))

    @property
    def drops(self) -> list[Drop]:
        knots = np.flatnonzero(np.diff(self.times) == 0)
        return [Drop(float(self.times[n]), float(self.lags[n + 1] - self.lags[n])) for n in knots]

    def drift(self, start: float, stop: float) -> float:
        """How much faster the other's clock runs, as a mean between those times."""
        dropped = sum(drop.change for drop in self.drops if start < drop.time < stop)
        return float(self.place(stop) - self.place(start) - dropped) / max(stop - start, 1e-9) - (stop > start)

    def then(self, further: Clock) -> Clock:
        """For a third track, whose clock is known against the other's."""
        smooth, drops = self.without_drops(), self.drops
        times = np.unique([*self.times, *map(self.time_of, further.times)])
        lags = further.without_drops().place(smooth.place(times)) - times
        return Clock(times, lags).with_drops(
            drops + [Drop(self.time_of(one.time), one.change) for one in further.drops]
        )

    def inverse(self) -> Clock:
        """The reference's lag behind the other track."""
        smooth = self.without_drops()
        drops = [Drop(float(self.place(drop.time - 1e-6)), -drop.change) for drop in self.drops]
        return Clock(smooth.times + smooth.lags, -smooth.lags).with_drops(drops)

    def with_drops(self, drops: list[Drop]) -> Clock:
        times, lags = self
        for time, change in drops:
            knot, lag = int(np.searchsorted(times, time)), np.interp(time, times, lags)
            times, lags = np.insert(times, knot, [time] * 2), np.insert(lags, knot, [lag] * 2)
            lags[knot + 1 :] += change
        return Clock(times, lags)

    def without_drops(self) -> Clock:
        jumps = np.diff(self.times, prepend=-np.inf) == 0
        return Clock(self.times[~jumps], (self.lags - np.cumsum(np.diff(self.lags, prepend=0) * jumps))[~jumps])


ONE_CLOCK = Clock.steady()


def measure(reference: Track, other: Track, most_seconds: float) -> Clock | None:
    """None if they have no sound in common. They may have started up to `most_seconds` apart."""
    likely = reference.rate == other.rate
    if _is_one_clock(reference, other, _FEW_BLOCKS, False) or _is_one_clock(reference, other, _MORE_BLOCKS, likely):
        return ONE_CLOCK
    if not (lock := search.find(reference, other, most_seconds)):
        return None
    follower = _followed(reference, other, lock)
    drift, error = _drift_within_turns(follower)
    if abs(drift - follower.line.drift) > _STILL_SCATTERS * error:
        follower = _followed(reference, other, lock._replace(drift=drift, seconds=_LOOSE_SECONDS))
    return _fitted(follower, likely)


def _drift_within_turns(follower: Follower) -> tuple[float, float]:
    """And its standard error. If each talker speaks only once, their delays can pass for a drift; here they cannot."""
    times, lags = np.diff(np.reshape(follower.points, (-1, 3))[:, :2], axis=0).T
    if len(drifts := (lags / times)[times < 1.5 * BLOCK / RATE]) < _SIDE_POINTS:
        return 0, np.inf
    drift = float(np.median(drifts))
    return drift, float(2 * np.median(abs(drifts - drift)) + FIRST_SCATTER / len(drifts) ** 2) / len(drifts) ** 0.5


def _followed(reference: Track, other: Track, lock: Lock) -> Follower:
    follower, start = Follower(reference, other, lock), round(lock.time * RATE)
    while start > BLOCK and start / RATE + follower.lag_at(start / RATE) > BLOCK / RATE:
        follower.take(start := start - BLOCK)
    follower.turn_back(start / RATE)
    while (stop := (start + BLOCK) / RATE) < min(reference.seconds, other.seconds - follower.lag_at(stop)):
        follower.take(start)
        start += BLOCK
    return follower


def _is_one_clock(reference: Track, other: Track, blocks: int, likely: bool) -> bool:
    last = round(min(reference.seconds, other.seconds) * RATE) - BLOCK - REACH
    follower, count = Follower(reference, other, Lock(0, 0, 0, _LOOSE_SECONDS)), min(last // BLOCK + 1, blocks)
    for start in np.linspace(0, last, max(count, 0)).astype(int).tolist():
        follower.take(start)
    return len(follower.points) >= max(count // 3, 2) and _fitted(follower, likely) is ONE_CLOCK


def _fitted(follower: Follower, likely: bool) -> Clock:
    """Where one clock is `likely`, it has the benefit of the doubt."""
    (offset, distance), line = follower.offset(), follower.line
    times, lags, weights = np.transpose(
        follower.points
        if len(follower.points) > 2
        else [(line.time + more, line.lag + more * line.drift, 1) for more in (-line.seconds / 2, line.seconds / 2)]
    )
    drops = []
    for time, change in follower.drops:
        near = abs(times - time) < _DROP_SECONDS
        more = _solved([times[near] - time, times[near] > time], lags[near], weights[near], [line.drift, 0])[2]
        real = bool(abs(change + more) > LEAST_DROP)
        lags[times > time] -= more if real else -change
        drops += [Drop(time, change + more)] * real
    while small := _small_drop(times, lags, weights):
        lags[times > small.time] -= small.change
        drops.append(small)
    knots = np.linspace(times[0], times[-1], 2 + int(np.ptp(times) / _KNOT_SECONDS))
    nearness = (np.exp(-0.5 * ((times - knot) / _SMOOTHING_SECONDS) ** 2) + 1e-9 for knot in knots)
    smooth, drifts = np.transpose(
        [
            _solved([times - knot], lags, weights * near, [line.drift])
            for knot, near in zip(knots, nearness, strict=True)
        ]
    )
    scatter = max(1.5 * np.median(abs(lags - np.interp(times, knots, smooth))), FIRST_SCATTER / len(times) ** 1.5)
    change, (drift, error) = float(np.ptp(smooth)), _drift_within_turns(follower)
    still = change < max(_STILL_SCATTERS * scatter, _STILL_SECONDS, _STILL_DRIFT * np.ptp(times))
    sure = not likely or change > _SURE_SECONDS or abs(drift) > _STILL_SCATTERS * error
    if still or not (sure or (len(times) > _SURE_POINTS and change > _SURE_SCATTERS * scatter)):
        lag, slack = smooth.mean() + offset, _UNSURE_SKEW_SECONDS if likely else _LONE_SKEW_SECONDS
        if follower.directness > _CLOSE_DIRECTNESS:
            slack = _LONE_SKEW_SECONDS
        elif distance > _SKEW_SECONDS / 3 and len(times) > _SURE_POINTS:
            slack = distance + _SKEW_SECONDS
        clock = ONE_CLOCK if abs(lag) < slack else Clock.steady(lag)
    else:
        ends = smooth[0] - drifts[0] * (knots[0] + _FAR), smooth[-1] + drifts[-1] * (_FAR - knots[-1])
        clock = Clock(np.array([-_FAR, *knots, _FAR]), np.array([ends[0], *smooth, ends[1]]) + offset)
    return clock.with_drops(drops) if drops else clock


def _small_drop(times: np.ndarray, lags: np.ndarray, weights: np.ndarray) -> Drop | None:
    """One that the follower took for scatter, and that stands out in hindsight."""
    for start in range(0, max(len(times) - _DROP_POINTS, 1), _DROP_POINTS):
        near, ys, roots = (one[start : start + 2 * _DROP_POINTS] for one in (times, lags, np.sqrt(weights)))
        if len(near) < 4 * _SIDE_POINTS:
            continue
        line = np.linalg.qr(np.column_stack([roots, roots * (near - near[0])]))[0]
        steps = (near[:, None] > near[_SIDE_POINTS - 1 : -_SIDE_POINTS]) * roots[:, None]
        steps, rest = (one - line @ (line.T @ one) for one in (steps, ys * roots))
        changes = rest @ steps / np.square(steps).sum(0)
        best = int((changes * (rest @ steps)).argmax())
        scatter = np.linalg.norm(rest - changes[best] * steps[:, best]) / np.linalg.norm(roots)
        if abs(changes[best]) > max(_DROP_SCATTERS * scatter, LEAST_DROP):
            return Drop(float(near[best + _SIDE_POINTS - 1 :][:2].mean()), float(changes[best]))
    return None


def _solved(columns: list[np.ndarray], lags: np.ndarray, weights: np.ndarray, guesses: list[float]) -> np.ndarray:
    """A constant, and a factor for each column, by weighted least squares. Too few lags leave the `guesses`."""
    system, guess = np.column_stack([np.ones(len(lags)), *columns]), np.array([0, *guesses])
    weighted = system.T * weights / (weights.max(initial=0) + 1e-30)
    loading = np.diag([1e-12] + [1e-3] * len(columns))
    return guess + np.linalg.solve(weighted @ system + loading, weighted @ (lags - system @ guess))
