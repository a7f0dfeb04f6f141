"""From a fit's demixing rows to FIR filters that can be played with a given delay."""

import functools

import numpy as np

from rtbss.dsp.causal import fit_causal
from rtbss.iva.demixing import squared
from rtbss.iva.estimator import Iva
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, total

_LEAK_WEIGHT = 7.0  # an error that lets the other talker in counts this many times one that colours our own
_LEAST_LEAD, _MOST_LEAD = 0.7, 4.0  # the silent talker may come back at any moment
_LOADING = 1e-4  # keeps the weights invertible in float32
_LEAST_WEIGHT = 3e-3  # bins without sound still get sane gains, and the steps converge three times as fast
_ENVELOPE_HZ = 60  # to each side: the width over which a spectrum counts as smooth


def causal_filters(fit: Iva, delay: int, steps: int, start: np.ndarray | None = None, lead: float = 1) -> np.ndarray:
    """Filters (2 outputs, 2 microphones, taps). `start` is an earlier result, which may save steps.

    `lead` is how much more of the first talker than of the second is expected, beside what was fitted.
    """
    size, bins = fit.grid.size, fit.grid.bins
    lookahead = min(delay, size // 4)  # the rows hold little further ahead; the rest of the delay is idle
    idle = delay - lookahead
    goal, weights = np.zeros((2, 2, size // 2 + 1), np.complex64), np.zeros((2, 4, size // 2 + 1), np.float32)
    reach = round(_ENVELOPE_HZ / fit.grid.bin_hz / WIDTH)
    leak_weights = _LEAK_WEIGHT * np.array([1 / lead, lead]).clip(_LEAST_LEAD, _MOST_LEAD)
    _aim(fit.rows, fit.power, fit.levels, _whitening(fit.power, reach), leak_weights, goal, weights)
    goal[0, 0, bins:] = goal[1, 1, bins:] = 1
    weights[:, :2, bins:] = weights[:, :2, bins - 1 : bins]
    goal *= _delay_response(size, lookahead)
    taps = size // 2 + lookahead // 256 * 256
    start = np.zeros((2, 2, 0), np.float32) if start is None else np.ascontiguousarray(start[..., idle:])
    filters = fit_causal(goal, weights, taps, steps, start)
    return np.pad(filters, ((0, 0), (0, 0), (idle, 0))) if idle else filters


@functools.lru_cache(maxsize=16)
def _delay_response(size: int, delay: int) -> np.ndarray:
    return np.exp(-2j * np.pi * np.arange(size // 2 + 1) * delay / size).astype(np.complex64)


@kernel
def _whitening(power: np.ndarray, reach: int) -> np.ndarray:
    """Per output and group, the factor that halves the spectrum's slope in dB, so that quiet bands count too."""
    groups = power.shape[1] // WIDTH
    factors = np.empty((2, groups))
    for k in range(2):
        for group in range(groups):
            near, level = range(max(group - reach, 0), min(group + reach + 1, groups)), 0.0
            for other in near:
                level += total(load(power, (k, other * WIDTH)))
            factors[k, group] = 1 / np.sqrt(level / (WIDTH * len(near)) + 1e-6)
    return factors


@kernel
def _aim(
    rows: np.ndarray,
    power: np.ndarray,
    levels: np.ndarray,
    whitening: np.ndarray,
    leak_weights: np.ndarray,
    goal: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fills in the goal, and weights errors by the two talkers' covariances at the microphones."""
    for f in range(len(rows)):
        a, b, c, d = rows[f, 0, 0], rows[f, 0, 1], rows[f, 1, 0], rows[f, 1, 1]
        goal[0, 0, f], goal[0, 1, f], goal[1, 0, f], goal[1, 1, f] = a, b, c, d
        # The talkers' directions are the columns of the inverse: (d, -c) and (-b, a), over the determinant.
        scale = 1 / (squared(a * d - b * c) + 1e-12)
        for k in range(2):
            factor = scale * whitening[k, f // WIDTH] / levels[k]
            first = factor * power[0, f] * levels[0] * (leak_weights[1] if k else 1)
            second = factor * power[1, f] * levels[1] * (1 if k else leak_weights[0])
            cross = -(d * c.conjugate() * first + b * a.conjugate() * second)
            weights[k, 0, f] = (squared(d) * first + squared(b) * second) * (1 + _LOADING) + _LEAST_WEIGHT
            weights[k, 1, f] = (squared(c) * first + squared(a) * second) * (1 + _LOADING) + _LEAST_WEIGHT
            weights[k, 2, f], weights[k, 3, f] = cross.real, -cross.imag
