"""From a fit's demixing rows to FIR filters that can be played with a given delay."""

import functools

import numpy as np

from rtbss.dsp import matrices
from rtbss.dsp.causal import fit_causal
from rtbss.iva.estimator import Iva
from rtbss.runtime.jit import realtime
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, store

_LEAK_WEIGHT = 7.0  # an error that lets another talker in counts this many times one that colours our own
_LEAST_LEAD, _MOST_LEAD = 0.7, 4.0  # a silent talker may come back at any moment
_LOADING = 1e-4  # keeps the weights invertible in float32
_LEAST_WEIGHT = 3e-3  # bins without sound still get sane gains, and the steps converge three times as fast
_ENVELOPE_HZ = 60  # to each side: the width over which a spectrum counts as smooth


def causal_filters(
    fit: Iva,
    delay: int,
    steps: int,
    start: np.ndarray | None = None,
    evidence: np.ndarray | None = None,
    microphone: int | None = None,
) -> np.ndarray:
    """Filters (talkers, microphones, taps). `start` is an earlier result, which may save steps.

    A talker who has had less `evidence` in the fit is expected to speak more than they did there. Each is heard at
    their own reference, or all at that `microphone`.
    """
    (talkers, microphones, bins), size = fit.demixing.shape, fit.grid.size
    lookahead = min(delay, size // 4)  # the rows hold little further ahead; the rest of the delay is idle
    idle, taps = delay - lookahead, size // 2 + lookahead // 256 * 256
    shares = np.ones(talkers) if evidence is None else np.sqrt(evidence + 1)
    filters, goal = np.zeros((talkers, microphones, idle + taps), np.float32), np.empty((microphones, size // 2), "F")
    weights, whitening = aligned_zeros(size // 2 // WIDTH, microphones, microphones, WIDTH), _whitening(fit)
    for k in range(talkers):
        added = _LEAK_WEIGHT * (shares[k] / shares).clip(_LEAST_LEAD, _MOST_LEAD) - 1
        added[k] = 0
        _weigh_errors(fit.mean, fit.mixing, fit.power, added * fit.levels, whitening[k] / fit.levels[k], weights)
        weights[fit.grid.groups :] = weights[fit.grid.groups - 1] * np.eye(microphones)[..., None]
        goal[:, :bins], goal[:, bins:] = fit.demixing[k], (np.arange(microphones) == fit.references[k])[:, None]
        if microphone is not None:
            goal[:, :bins] *= fit.mixing[microphone, k]
            goal[:, bins:] = (np.arange(microphones) == microphone)[:, None]
        goal *= _delay_response(size, lookahead)
        filters[k, :, idle:] = fit_causal(goal, weights, taps, steps, None if start is None else start[k, :, idle:])
    return filters


@functools.lru_cache(maxsize=16)
def _delay_response(size: int, delay: int) -> np.ndarray:
    return np.exp(-2j * np.pi * np.arange(size // 2) * delay / size).astype(np.complex64)


def _whitening(fit: Iva) -> np.ndarray:
    """(talkers, groups): the factor that halves each spectrum's slope in dB, so that quiet bands count too."""
    groups, reach = np.arange(fit.grid.groups), round(_ENVELOPE_HZ / fit.grid.bin_hz / WIDTH)
    sums = np.zeros((len(fit.power), len(groups) + 1))
    np.cumsum(np.einsum("kgl->kg", fit.power.reshape(len(sums), -1, WIDTH)), 1, float, sums[:, 1:])
    first, last = np.maximum(groups - reach, 0), np.minimum(groups + reach + 1, len(groups))
    return 1 / np.sqrt((sums[:, last] - sums[:, first]) / (WIDTH * (last - first)) + 1e-6)


@realtime
def _weigh_errors(
    mean: np.ndarray, mixing: np.ndarray, power: np.ndarray, added: np.ndarray, factors: np.ndarray, weights: np.ndarray
) -> None:
    """The input's covariance, with each talker `added` so many times more."""
    for group in range(len(mean)):
        for m in range(len(mixing)):
            for n in range(len(mixing)):
                store(weights, (group, m, n), load(mean, (group, m, n)) * factors[group])
        for talker in range(len(power)):
            if added[talker]:
                weight = load(power, (talker, group * WIDTH)) * (added[talker] * factors[group])
                matrices.add_outer(weights[group], mixing, talker, group * WIDTH, weight)
        for m in range(len(mixing)):
            store(weights, (group, m, m), load(weights, (group, m, m)) * (1 + _LOADING) + _LEAST_WEIGHT)
