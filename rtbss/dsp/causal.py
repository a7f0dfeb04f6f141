"""The causal FIR that is nearest to a wanted frequency response, by preconditioned conjugate gradients.

Cutting the response short would spoil its nulls. Here the error is weighted in each bin by a 2x2 Hermitian matrix,
so that it goes where it does least harm. Such a matrix is stored as four rows: its two diagonal entries, and the
real and imaginary parts of the entry above the diagonal.
"""

import numpy as np
from scipy import fft

from rtbss.dsp.jit import inlined, kernel, summing

_NEIGHBOURS = np.float32(0.15)  # each one's share in the smoothing, which saves about one step in eight


def fit_causal(goal: np.ndarray, weights: np.ndarray, taps: int, steps: int, start: np.ndarray | None) -> np.ndarray:
    """Filters (2 outputs, 2 microphones, taps) for `goal` (2, 2, bins) complex64 and `weights` (2, 4, bins) float32.

    Each output starts from `start` or from the goal cut short, whichever fits better.
    """
    starts = np.zeros((1 if start is None else 2, 2, 2, 2 * (goal.shape[-1] - 1)), np.float32)
    starts[0, ..., :taps] = fft.irfft(goal)[..., :taps]
    if start is not None:
        starts[1, ..., : min(taps, start.shape[-1])] = start[..., :taps]
    filters, residual = starts[0], fft.irfft(_take_best(starts, goal, fft.rfft(starts), weights))
    residual[..., taps:] = 0
    inverse, direction, alignment = _preconditioner(weights), np.zeros_like(filters), np.zeros(2)
    for left in reversed(range(steps)):
        descent = fft.rfft(residual)
        _weigh(inverse, descent)
        _turn(direction, fft.irfft(descent), residual, alignment, taps)
        bent = fft.rfft(direction)
        lengths = _lengths(alignment, _weigh(weights, bent), direction.shape[-1])
        _add(filters, lengths, direction, taps)
        if left:
            _add(residual, -lengths, fft.irfft(bent), taps)
    return filters[..., :taps].copy()


@kernel
def _take_best(starts: np.ndarray, goal: np.ndarray, responses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Moves each output's best start to the first place, and returns its weighted error. Overwrites `responses`."""
    least = np.zeros(2)
    for number in range(len(starts)):
        errors, wanted = responses[number].reshape(-1), goal.reshape(-1)
        for f in range(len(errors)):
            errors[f] = wanted[f] - errors[f]
        misfits = _weigh(weights, responses[number])
        for k in range(2):
            if number and misfits[k] < least[k]:
                _copy(starts[number, k].reshape(-1), starts[0, k].reshape(-1))
                _copy(responses[number, k].reshape(-1), responses[0, k].reshape(-1))
            least[k] = misfits[k]
    return responses[0]


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for n in range(len(source)):
        target[n] = source[n]


@summing
def _weigh(weights: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Multiplies each output's pair of spectra by its matrices, in place. Returns each output's weighted energy."""
    energies = np.zeros(2)
    for k in range(2):
        first, second, energy = spectra[k, 0], spectra[k, 1], np.float32(0)
        a, d, real, imaginary = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
        ends = _energy(weights[k], spectra[k], 0) + _energy(weights[k], spectra[k], -1)
        for f in range(len(first)):
            u, v = first[f], second[f]
            p, q = _times(a[f], d[f], real[f], imaginary[f], u, v)
            first[f], second[f] = p, q
            energy += (u.real * p.real + u.imag * p.imag) + (v.real * q.real + v.imag * q.imag)
        energies[k] = 2 * energy - ends  # the bins between the ends stand for their mirror images too
    return energies


@inlined
def _times(a: float, d: float, real: float, imaginary: float, u: complex, v: complex) -> tuple[complex, complex]:
    return (
        complex(a * u.real + real * v.real - imaginary * v.imag, a * u.imag + real * v.imag + imaginary * v.real),
        complex(d * v.real + real * u.real + imaginary * u.imag, d * v.imag + real * u.imag - imaginary * u.real),
    )


@inlined
def _energy(weights: np.ndarray, pair: np.ndarray, f: int) -> float:
    p, q = _times(weights[0, f], weights[1, f], weights[2, f], weights[3, f], pair[0, f], pair[1, f])
    return (pair[0, f].conjugate() * p + pair[1, f].conjugate() * q).real


@kernel
def _preconditioner(weights: np.ndarray) -> np.ndarray:
    """The inverse of the weights, smoothed a little, since the taps cannot resolve single bins."""
    inverse = weights.copy()
    for k in range(2):
        for part in range(4):
            row, smooth = weights[k, part], inverse[k, part, 1:]
            for f in range(len(row) - 2):
                smooth[f] = (row[f] + row[f + 2]) * _NEIGHBOURS + row[f + 1] * (np.float32(1) - 2 * _NEIGHBOURS)
        a, d, real, imaginary = inverse[k, 0], inverse[k, 1], inverse[k, 2], inverse[k, 3]
        for f in range(len(a)):
            scale = np.float32(1) / (a[f] * d[f] - real[f] * real[f] - imaginary[f] * imaginary[f])
            a[f], d[f], real[f], imaginary[f] = d[f] * scale, a[f] * scale, -real[f] * scale, -imaginary[f] * scale
    return inverse


@summing
def _turn(direction: np.ndarray, descent: np.ndarray, residual: np.ndarray, alignment: np.ndarray, taps: int) -> None:
    for k in range(2):
        latest = np.float32(0)
        for microphone in range(2):
            left, new = residual[k, microphone], descent[k, microphone]
            for n in range(taps):
                latest += left[n] * new[n]
        keep = np.float32(latest / alignment[k] if alignment[k] > 0 else 0)
        alignment[k] = latest
        for microphone in range(2):
            old, new = direction[k, microphone], descent[k, microphone]
            for n in range(taps):
                old[n] = new[n] + keep * old[n]


@kernel
def _lengths(alignment: np.ndarray, energies: np.ndarray, size: int) -> np.ndarray:
    lengths = np.zeros(2, np.float32)
    for k in range(2):
        lengths[k] = alignment[k] * size / energies[k] if energies[k] > 0 else 0
    return lengths


@kernel
def _add(target: np.ndarray, factors: np.ndarray, change: np.ndarray, taps: int) -> None:
    for k in range(2):
        for microphone in range(2):
            moved, along, factor = target[k, microphone], change[k, microphone], factors[k]
            for n in range(taps):
                moved[n] += factor * along[n]
