"""Whether the last ticks of input are worth learning from."""

import enum
from collections import deque

import numpy as np

from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, spread, total

PIECES = 4  # to a tick: 32 ms each, over which noise is steady and speech is not
_TICKS = 3
_STEADY = 2.0  # loudest piece over quietest. Hiss, fans and hum stay under 3 dB; speech nearly never does
_LIVELY = 300.0  # on the other channel meanwhile: any bleed would have shown
_FLAT_TOP = 2e-3  # share of samples at the very peak that only clipping explains
_BANG = 2.5  # times the highest peak of the last seconds
_BANG_TICKS = 2  # what lasts longer is the new level
_PEAK_TICKS = 40
_SAME = 1e-3  # of the power: channels that differ by less carry one signal


class Sound(enum.Enum):
    USABLE = enum.auto()
    ONE_SIGNAL = enum.auto()  # a dead microphone, no bleed, or the same signal on both channels
    SPOILED = enum.auto()  # by clipping, a bang, or the end of one signal


class Health:
    def __init__(self) -> None:
        self._powers = np.zeros((0, 3))
        self._peaks: deque[float] = deque(maxlen=_PEAK_TICKS)
        self._bangs = 0
        self.sound = Sound.USABLE

    def judge(self, frames: np.ndarray) -> Sound:
        """Takes one tick (frames, 2)."""
        block = np.ascontiguousarray(frames.T)
        latest = _change_powers(block)
        self._powers = np.concatenate([self._powers[-(_TICKS - 1) * PIECES :], latest])
        first, second, difference = latest.sum(0).tolist()
        swings = self._powers.max(0)[:2] / (self._powers.min(0)[:2] + 1e-60)
        if first == second == 0:
            self.sound = Sound.USABLE
        elif first == 0 or second == 0 or difference < _SAME * first:
            self.sound = Sound.ONE_SIGNAL
        elif swings.min() > _STEADY:
            spoiled = self._is_bang(block) or is_clipped(block) or self.sound is Sound.ONE_SIGNAL
            self.sound = Sound.SPOILED if spoiled else Sound.USABLE
        elif swings.max() > _LIVELY:
            self.sound = Sound.ONE_SIGNAL
        elif self.sound is not Sound.ONE_SIGNAL:
            self.sound = Sound.USABLE
        return self.sound

    def _is_bang(self, block: np.ndarray) -> bool:
        peak = float(max(block.max(), -block.min()))
        loud = len(self._peaks) > _PEAK_TICKS // 4 and peak > _BANG * max(self._peaks)
        self._bangs = self._bangs + 1 if loud else 0
        if 0 < self._bangs <= _BANG_TICKS:
            return True
        self._peaks.append(peak)
        return False


@kernel
def _change_powers(block: np.ndarray) -> np.ndarray:
    """Per piece, the power of the sample-to-sample change (deaf to hum) of each channel and of their difference."""
    powers, length = np.empty((PIECES, 3)), block.shape[1] // PIECES
    for piece in range(PIECES):
        first = second = difference = spread(0)
        for n in range(piece * length, (piece + 1) * length - WIDTH, WIDTH):
            u, v = load(block, (0, n + 1)) - load(block, (0, n)), load(block, (1, n + 1)) - load(block, (1, n))
            first += u * u
            second += v * v
            difference += (u - v) * (u - v)
        powers[piece, 0], powers[piece, 1], powers[piece, 2] = total(first), total(second), total(difference)
    return powers


@kernel
def is_clipped(block: np.ndarray) -> bool:
    """Whether either channel of `block` (2, samples) is flat at its peak, at whatever level."""
    for samples in block:
        peak, count, small = np.float32(0), 0, 0
        for sample in samples:
            peak = max(peak, abs(sample))
        for sample in samples:
            count += abs(sample) == peak
            small += 0 < abs(sample) < peak / 32  # none in a quiet signal of a few integer steps, which also has ties
        if count > max(3, _FLAT_TOP * len(samples)) and small:
            return True
    return False
