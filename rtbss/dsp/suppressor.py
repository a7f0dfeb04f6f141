"""Pushes down what is left of the other talker, with 16 band gains for each output and no delay.

Each output is split by a chain of low-passes into bands that sum to it exactly, so with every gain at 1 nothing
changes. A band closes while it is no louder than the leak that the other output's recent sound would explain.
"""

import math
from typing import NamedTuple

import numpy as np

from rtbss.dsp.jit import inlined
from rtbss.dsp.lanes import WIDTH, aligned_zeros, larger, load, smaller, spread, store, total

import os

P = eval(f"dict({os.environ.get('P', '')})")
_LOWEST_HZ, _HIGHEST_HZ = 150, 6000  # centres of the outer bands
_FLOOR = P.get("floor", 0.03)
_POWER_SECONDS = P.get("pw", 0.004)
_ECHO_SECONDS = P.get("echo", 0.15)
_OPEN_SECONDS, _CLOSE_SECONDS = 0.001, P.get("close", 0.03)
_MARGIN = P.get("margin", 2.0)
_MOST = P.get("most", 0.03)
_UP = P.get("up", 0.5)
_WIDE = P.get("wide", 1.0)
_LEAK_SECONDS = P.get("ls", 0.5)
_TINY = 1e-18
_BAND, _LOW, _POWER, _ECHO, _LEAK, _GAIN, _SPLIT = range(7)


class Suppressor(NamedTuple):
    power_speed: float
    echo_fade: float
    open_speed: float
    close_speed: float
    leak_speed: float
    tuning: np.ndarray  # (3, 16)
    bands: np.ndarray  # (2 outputs, 7, 32)


def new_suppressor(rate: int) -> Suppressor:
    centres = np.geomspace(_LOWEST_HZ, min(_HIGHEST_HZ, 0.4 * rate), WIDTH)
    tuning = aligned_zeros(3, WIDTH)
    tuning[0] = np.tan(np.pi * centres / rate)
    tuning[1] = 1 / (1 + tuning[0] * (tuning[0] + 0.3))
    tuning[2] = np.append(1 - np.exp(-2 * np.pi * np.sqrt(centres[:-1] * centres[1:]) / rate), 1)
    bands = aligned_zeros(2, 7, 2 * WIDTH)
    bands[:, _GAIN, :WIDTH], bands[:, _LEAK] = 1, _MOST
    return Suppressor(
        1 / (_POWER_SECONDS * rate),
        math.exp(-1 / (_ECHO_SECONDS * rate)),
        1 / (_OPEN_SECONDS * rate),
        1 / (_CLOSE_SECONDS * rate),
        1 / (_LEAK_SECONDS * rate),
        tuning,
        bands,
    )


@inlined
def suppress(suppressor: Suppressor, out: np.ndarray, count: int) -> None:
    """Works on `out` (2, frames) in place."""
    bands, tuning = suppressor.bands, suppressor.tuning
    for n in range(count):
        for k in range(2):
            band, low = load(bands, (k, _BAND)), load(bands, (k, _LOW))
            passed = (band + load(tuning, (0,)) * (out[k, n] + 1e-12 - low)) * load(tuning, (1,))
            store(bands, (k, _BAND), 2 * passed - band + 1e-12)
            store(bands, (k, _LOW), low + 2 * load(tuning, (0,)) * passed)
            power = load(bands, (k, _POWER))
            power += (passed * passed + _TINY - power) * suppressor.power_speed
            store(bands, (k, _POWER), power)
            store(bands, (k, _ECHO), larger(power, load(bands, (k, _ECHO)) * suppressor.echo_fade))
        for k in range(2):
            power, other, leak = load(bands, (k, _POWER)), load(bands, (1 - k, _ECHO)), load(bands, (k, _LEAK))
            ratio = power / (other * leak)
            loud = load(bands, (1 - k, _POWER)) / other
            leak *= 1 + (smaller(ratio, 1 + _UP) - 1) * loud * suppressor.leak_speed * 4
            store(bands, (k, _LEAK), smaller(larger(leak, 1e-5), _MOST))
            ratio = smaller(ratio * (1 / _MARGIN), 100)
            ratio *= ratio
            wanted = ratio / (1 + ratio)
            wide = total(wanted) * (1 / WIDTH)
            wanted = smaller(larger(wanted * min(1, wide * 4) + min(1, _WIDE * 4 * wide * wide), _FLOOR), 1)
            gain = load(bands, (k, _GAIN))
            change = wanted - gain
            gain += larger(change, 0) * suppressor.open_speed + smaller(change, 0) * suppressor.close_speed
            store(bands, (k, _GAIN), gain)
            split = load(bands, (k, _SPLIT))
            split += (out[k, n] + _TINY - split) * load(tuning, (2,))
            store(bands, (k, _SPLIT), split)
            out[k, n] = total(split * (gain - load(bands, (k, _GAIN, 1))))
