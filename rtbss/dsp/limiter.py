"""Keeps the outputs from peaking far above the input, whatever the filters do."""

import math
from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import realtime

HEADROOM = 3.0  # 9.5 dB over the input's fading peak: a talker freed of a cancelling rival may need 6 dB
_PEAK_SECONDS = 0.06  # fades faster than any room's echo, so a peak half a second old counts for nothing
_RELEASE_SECONDS = 0.02  # slow enough not to shape the waveform
_SILENCE = 1e-20  # keeps the fading peak clear of denormals


class Limiter(NamedTuple):
    fade: float
    release: float
    peak: np.ndarray  # (1,)
    gains: np.ndarray  # (outputs,)


def new_limiter(rate: int, outputs: int) -> Limiter:
    return Limiter(math.exp(-1 / (_PEAK_SECONDS * rate)), 1 / (_RELEASE_SECONDS * rate), np.zeros(1), np.ones(outputs))


@realtime
def limit(limiter: Limiter, heard: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Lowers those columns of `out` where they pass the headroom over `heard`, the input aligned with it."""
    peak = limiter.peak[0]
    for n in range(np.uint64(start), np.uint64(stop)):
        loudest = _SILENCE
        for m in range(len(heard)):
            loudest = max(loudest, abs(heard[m, n]))
        peak = max(peak * limiter.fade, loudest)
        for k in range(len(out)):
            if limiter.gains[k] < 1 or abs(out[k, n]) > HEADROOM * peak:
                limiter.gains[k] = min(
                    limiter.gains[k] + limiter.release, 1.0, HEADROOM * peak / (abs(out[k, n]) + _SILENCE)
                )
                out[k, n] *= limiter.gains[k]
    limiter.peak[0] = peak
