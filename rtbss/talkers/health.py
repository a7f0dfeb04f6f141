"""What is wrong with the channels, if anything. The learner and the console both go by it."""

import enum
import itertools
from collections import deque

import numpy as np

from rtbss.runtime.jit import realtime
from rtbss.runtime.simd import WIDTH, load, spread, total

PIECES = 4  # to a tick: 32 ms each, over which noise is steady and speech is not
LASTING_TICKS = 6  # for which a fault must hold, before users are told
_TICKS = 3
_STEADY = 2.0  # loudest piece over quietest. Hiss, fans and hum stay under 3 dB; speech nearly never does
_LIVELY = 300.0  # on another channel meanwhile: any bleed would have shown
_FAINT = 1e-5  # of the loudest channel's power: more than any gain setting and distance explain
_SUSPECT_TICKS = 8  # after which such a channel counts as silent, while others could still be separated
_FLAT_TOP = 2e-3  # share of samples at the very peak that only clipping explains
_BANG = 2.5  # times the highest peak of the last seconds
_BANG_TICKS = 2  # what lasts longer is the new level
_PEAK_TICKS = 40
_SAME = 1e-3  # of a channel's power: if others explain all but this, it has no signal of its own
_STILL_MIXED = 1e-2  # nor, after that, until they leave this much
_MIX_SPEED = 0.1  # per tick of sound: how fast a change in a mix is followed


class Fault(enum.Enum):
    NONE = enum.auto()
    SILENT = enum.auto()  # muted or unplugged, or out of everyone's reach
    COPY = enum.auto()  # of another channel
    MIX = enum.auto()  # of other channels


class Sound(enum.Enum):
    USABLE = enum.auto()
    ONE_SIGNAL = enum.auto()  # at most one channel is without a fault
    SPOILED = enum.auto()  # by clipping, a bang, or the end of one signal


class Health:
    def __init__(self, channels: int) -> None:
        self.faults = [Fault.NONE] * channels
        self.sound = Sound.USABLE
        self.clipped = [False] * channels
        self.powers = np.zeros(channels)  # in the last tick
        self._pieces = [deque[float](maxlen=_TICKS * PIECES) for _ in range(channels)]  # their powers
        self._products = np.zeros((channels, channels))  # over the last second of sound
        self._steady_ticks, self._faint_ticks = [0] * channels, [0] * channels
        self._peaks: deque[float] = deque(maxlen=_PEAK_TICKS)
        self._bangs = 0

    def judge(self, frames: np.ndarray) -> Sound:
        """Takes one tick (frames, channels)."""
        block, latest = np.ascontiguousarray(frames.T), np.empty((PIECES, *self._products.shape))
        _change_products(block, latest)
        products = latest.sum(0)
        for pieces, powers in zip(self._pieces, latest.diagonal(0, 1, 2).T.tolist(), strict=True):
            pieces.extend(powers)
        self.powers, self.clipped = products.diagonal(), [False] * len(block)
        if not any(self.powers.tolist()):
            self.sound = Sound.USABLE
            return self.sound
        swings = [max(pieces) / (min(pieces) + 1e-60) for pieces in self._pieces]
        self._find_faults(products, swings)
        usable = [m for m, fault in enumerate(self.faults) if fault is Fault.NONE]
        if len(usable) < 2:
            self.sound = Sound.ONE_SIGNAL
        elif sum(swings[m] > _STEADY for m in usable) > 1:
            self.clipped = [m in usable and is_clipped(block[m]) for m in range(len(block))]
            spoiled = self._is_bang(block) or any(self.clipped)
            self.sound = Sound.SPOILED if spoiled or self.sound is Sound.ONE_SIGNAL else Sound.USABLE
        elif self.sound is not Sound.ONE_SIGNAL:
            self.sound = Sound.USABLE
        return self.sound

    def _find_faults(self, products: np.ndarray, swings: list[float]) -> None:
        """With plain numbers, which for so few are much faster than arrays."""
        powers, before, lively = self.powers.tolist(), self.faults, max(swings) > _LIVELY
        for m, power in enumerate(powers):
            self._steady_ticks[m] = self._steady_ticks[m] + lively if swings[m] <= _STEADY else 0
            self._faint_ticks[m] = self._faint_ticks[m] + 1 if power < _FAINT * max(powers) else 0
        patience = _SUSPECT_TICKS if self._steady_ticks.count(0) > 1 else 1
        self.faults = [Fault.NONE] * len(powers)
        for m, power in enumerate(powers):
            now = not power or self._steady_ticks[m] >= patience or self._faint_ticks[m] >= _SUSPECT_TICKS
            if now or (swings[m] <= _STEADY and before[m] is Fault.SILENT):
                self.faults[m] = Fault.SILENT
        for m, n in itertools.combinations(range(len(powers)), 2):
            if self.faults[m] is self.faults[n] is Fault.NONE:
                same = powers[m] + powers[n] - 2 * products[m, n] < _SAME * powers[m]
                self.faults[n] = Fault.COPY if same else Fault.NONE
        if self.faults.count(Fault.NONE) > 2:
            self._find_mixes(products, before)

    def _find_mixes(self, products: np.ndarray, before: list[Fault]) -> None:
        # Only sound replaces sound: in a long pause, rounding would hide a mix.
        self._products += products - self._products * min(
            _MIX_SPEED, products.trace() / (self._products.trace() + 1e-60)
        )
        sizes = np.sqrt(self._products.diagonal()) + 1e-30
        correlations = self._products / np.outer(sizes, sizes)
        left = [m for m, fault in enumerate(self.faults) if fault is Fault.NONE]
        while len(left) > 2 and (spectrum := np.linalg.eigvalsh(correlations[np.ix_(left, left)]))[0] < _STILL_MIXED:
            if spectrum[-2] < _STILL_MIXED:  # one talker on a desk, who says nothing about the channels
                break
            bars = {m: _STILL_MIXED if before[m] is Fault.MIX else _SAME for m in left}
            shares = {m: _unmixed_share(correlations, m, [n for n in left if n != m]) / bars[m] for m in reversed(left)}
            if shares[mix := min(shares, key=shares.__getitem__)] > 1:
                break
            self.faults[mix] = Fault.MIX
            left.remove(mix)

    def _is_bang(self, block: np.ndarray) -> bool:
        peak = float(max(block.max(), -block.min()))
        loud = len(self._peaks) > _PEAK_TICKS // 4 and peak > _BANG * max(self._peaks)
        self._bangs = self._bangs + 1 if loud else 0
        if 0 < self._bangs <= _BANG_TICKS:
            return True
        self._peaks.append(peak)
        return False


def _unmixed_share(correlations: np.ndarray, channel: int, others: list[int]) -> float:
    """What no sum of the `others` explains. A microphone is the mix less the rest, so no gain may be negative."""
    while others:
        gains = np.linalg.solve(
            correlations[np.ix_(others, others)] + 1e-6 * np.eye(len(others)), correlations[others, channel]
        )
        if gains.min() >= 0:
            return float(1 - gains @ correlations[others, channel])
        others.pop(gains.argmin())
    return 1.0


@realtime
def _change_products(block: np.ndarray, products: np.ndarray) -> None:
    """For each piece and each two channels, the product of their sample-to-sample changes (deaf to hum)."""
    length = block.shape[1] // PIECES
    for piece in range(PIECES):
        for m in range(len(block)):
            for other in range(m + 1):
                sums = spread(0)
                for n in range(piece * length, (piece + 1) * length - WIDTH, WIDTH):
                    change = load(block, (m, n + 1)) - load(block, (m, n))
                    sums += change * (load(block, (other, n + 1)) - load(block, (other, n)))
                products[piece, m, other] = products[piece, other, m] = total(sums)


@realtime
def is_clipped(samples: np.ndarray) -> bool:
    """Whether one channel is flat at its peak, at whatever level."""
    peak, count, small = np.float32(0), 0, 0
    for n in range(len(samples)):
        peak = max(peak, abs(samples[n]))
    for n in range(len(samples)):
        count += abs(samples[n]) == peak
        small += 0 < abs(samples[n]) < peak / 32  # none in a quiet signal of a few integer steps, which also has ties
    return count > max(3, _FLAT_TOP * len(samples)) and small > 0
