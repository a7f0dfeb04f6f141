"""Keeps the outputs from peaking far above the input, whatever the filters do."""

import math
from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined

HEADROOM = 3.0  # 9.5 dB over the input's fading peak: a talker freed of a cancelling rival may need 6 dB
_PEAK_SECONDS = 0.06  # fades faster than any room's echo, so a peak half a second old counts for nothing
_RELEASE_SECONDS = 0.02  # slow enough not to shape the waveform
_SILENCE = 1e-20  # keeps the fading peak clear of denormals


class Limiter(NamedTuple):
    fade: float
    release: float
    peak: np.ndarray  # (1,)
    gains: np.ndarray  # (2,)


def new_limiter(rate: int) -> Limiter:
    return Limiter(math.exp(-1 / (_PEAK_SECONDS * rate)), 1 / (_RELEASE_SECONDS * rate), np.zeros(1), np.ones(2))


@inlined
def limit(limiter: Limiter, heard: np.ndarray, out: np.ndarray, count: int) -> None:
    """Lowers `out` (2, frames) in place where it passes the headroom over `heard`, the input aligned with it."""
    peak, first, second = limiter.peak[0], limiter.gains[0], limiter.gains[1]
    for n in range(count):
        peak = max(peak * limiter.fade, max(abs(heard[0, n]), abs(heard[1, n]), _SILENCE))
        first = _next_gain(first + limiter.release, out[0, n], HEADROOM * peak)
        second = _next_gain(second + limiter.release, out[1, n], HEADROOM * peak)
        out[0, n] *= first
        out[1, n] *= second
    limiter.peak[0], limiter.gains[0], limiter.gains[1] = peak, first, second


@inlined
def _next_gain(wanted: float, sample: float, ceiling: float) -> float:
    return min(wanted, min(1.0, ceiling / (abs(sample) + _SILENCE)))
