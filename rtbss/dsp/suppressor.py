"""Pushes down what is left of the other talker, with 16 band gains for each output and no delay.

A talker keeps their microphone's level, and a leak is under it. So each band has a bar, as a share of the
microphone's recent peak, which follows how much has lately leaked there. Once the output passes a bar, all bands stay
open for a while. The bands are differences of low-passes, which sum to the output exactly: while its talker speaks,
an output is unchanged.
"""

import math
from typing import NamedTuple

import numpy as np

from rtbss.dsp.jit import inlined
from rtbss.dsp.lanes import WIDTH, aligned_zeros, larger, load, smaller, store, total

_LOWEST_HZ, _HIGHEST_HZ = 150, 6000  # centres of the outer bands
_DAMPING = 0.3  # 1 / Q of the bands that measure
_FLOOR = 0.03  # -30 dB; a deeper one saves a recognizer no more errors
_LOWEST_BAR, _HIGHEST_BAR = 0.04, 0.23  # a low one lets a quiet talker through, a high one keeps a room's echo out
_OVER_LEAK = 14.0  # where a bar settles, in times the leak's power
_BAR_SECONDS = 0.015  # of a loud microphone, to move by a factor of e
_ALONE = 2.0  # times its bar, at which one band by itself is half open
_POWER_SECONDS = 0.003
_PEAK_SECONDS = 0.3  # outlasts the other talker's echo
_HOLD_SECONDS = 0.48  # bridges the gaps between words
_OPEN_SECONDS, _CLOSE_SECONDS = 0.0005, 0.03
_TINY = 1e-14  # keeps every state clear of denormals
_OUTPUT, _MICROPHONE = range(2)


class Suppressor(NamedTuple):
    power_speed: float
    peak_fade: float
    bar_speed: float
    sample_seconds: float
    open_speed: float
    close_speed: float
    tangents: np.ndarray  # (16,): of the bands that measure, which are state-variable filters
    normalizers: np.ndarray  # (16,)
    split_speeds: np.ndarray  # (16,): of the low-passes; the last one passes all
    integrators: np.ndarray  # (2 channels, output | microphone, 2, 16)
    powers: np.ndarray  # (2 channels, output | microphone, 16)
    peaks: np.ndarray  # (2, 16): the microphone's
    bars: np.ndarray  # (2, 16)
    holds: np.ndarray  # (2,): seconds for which all bands stay open
    gains: np.ndarray  # (2, 32): the second half stays 0
    splits: np.ndarray  # (2, 16)


def new_suppressor(rate: int) -> Suppressor:
    centres = np.geomspace(_LOWEST_HZ, min(_HIGHEST_HZ, 0.4 * rate), WIDTH)
    tangents, gains = np.tan(np.pi * centres / rate).astype(np.float32), aligned_zeros(2, 2 * WIDTH)
    gains[:, :WIDTH] = 1
    borders = np.sqrt(centres[:-1] * centres[1:])
    return Suppressor(
        power_speed=1 / (_POWER_SECONDS * rate),
        peak_fade=math.exp(-1 / (_PEAK_SECONDS * rate)),
        bar_speed=1 / (_BAR_SECONDS * rate),
        sample_seconds=1 / rate,
        open_speed=1 / (_OPEN_SECONDS * rate),
        close_speed=1 / (_CLOSE_SECONDS * rate),
        tangents=tangents,
        normalizers=1 / (1 + tangents * (tangents + np.float32(_DAMPING))),
        split_speeds=np.append(1 - np.exp(-2 * np.pi * borders / rate), 1).astype(np.float32),
        integrators=aligned_zeros(2, 2, 2, WIDTH),
        powers=aligned_zeros(2, 2, WIDTH),
        peaks=aligned_zeros(2, WIDTH),
        bars=np.full((2, WIDTH), _LOWEST_BAR, np.float32),
        holds=np.zeros(2),
        gains=gains,
        splits=aligned_zeros(2, WIDTH),
    )


@inlined
def suppress(state: Suppressor, heard: np.ndarray, out: np.ndarray, count: int) -> None:
    """Works on `out` (2, frames) in place. `heard` is the input aligned with it."""
    for n in range(count):
        for k in range(2):
            excess = smaller(larger(_over_bar(state, k, heard[k, n], out[k, n]), 0.01), 100)
            excess *= excess
            excess *= excess
            speaking = total(excess / (1 + excess)) > 1  # one whole band's worth
            state.holds[k] = _HOLD_SECONDS if speaking else state.holds[k] - state.sample_seconds
            gain = load(state.gains, (k,))
            change = larger(excess / (_ALONE**4 + excess), 1.0 if state.holds[k] > 0 else _FLOOR) - gain
            gain += larger(change, 0) * state.open_speed + smaller(change, 0) * state.close_speed
            store(state.gains, (k,), gain)
            split = load(state.splits, (k,))
            split += (out[k, n] - split) * load(state.split_speeds, (0,))
            store(state.splits, (k,), split + _TINY)
            out[k, n] = total(split * (gain - load(state.gains, (k, 1))))


@inlined
def _over_bar(state: Suppressor, k: int, heard: float, out: float) -> float:
    """Each band's power at output `k`, in times its bar. Moves the bars."""
    microphone, bar = _band_power(state, k, _MICROPHONE, heard), load(state.bars, (k,))
    peak = larger(microphone, load(state.peaks, (k,)) * state.peak_fade)
    store(state.peaks, (k,), peak)
    loudness = larger(microphone / peak, _TINY)
    over = larger(_band_power(state, k, _OUTPUT, out) / (peak * bar), _TINY)
    pull = loudness * smaller(_OVER_LEAK * over - loudness, loudness)
    store(state.bars, (k,), smaller(larger(bar + bar * pull * state.bar_speed, _LOWEST_BAR), _HIGHEST_BAR))
    return over


@inlined
def _band_power(state: Suppressor, k: int, source: int, sample: float) -> float:
    band, low = load(state.integrators, (k, source, 0)), load(state.integrators, (k, source, 1))
    tangents = load(state.tangents, (0,))
    passed = (band + tangents * (sample - low)) * load(state.normalizers, (0,))
    store(state.integrators, (k, source, 0), 2 * passed - band + _TINY)
    store(state.integrators, (k, source, 1), low + 2 * tangents * passed)
    power = load(state.powers, (k, source))
    power += (larger(passed * passed, _TINY**2) - power) * state.power_speed
    store(state.powers, (k, source), power)
    return power
