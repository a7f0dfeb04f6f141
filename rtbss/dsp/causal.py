"""The causal FIR that is nearest to a wanted frequency response, by preconditioned conjugate gradients.

Cutting the response short would spoil its nulls. Here the error is weighted in each bin by a 2x2 Hermitian matrix,
so that it goes where it does least harm. Such a matrix is stored as four rows: its two diagonal entries, and the
real and imaginary parts of the entry above the diagonal.
"""

import numpy as np
from scipy import fft

from rtbss.dsp.jit import kernel
from rtbss.dsp.lanes import WIDTH, load, spread, total


def fit_causal(goal: np.ndarray, weights: np.ndarray, taps: int, steps: int, start: np.ndarray | None) -> np.ndarray:
    """Filters (2 outputs, 2 microphones, taps) for `goal` (2, 2, bins) complex64 and `weights` (2, 4, bins) float32.

    Each output starts from `start` or from the goal cut short, whichever fits better.
    """
    size = 2 * (goal.shape[-1] - 1)
    filters = fft.irfft(goal)
    filters[..., taps:] = 0
    error = goal - fft.rfft(filters)
    if start is not None:
        earlier = np.zeros_like(filters)
        earlier[..., : min(taps, start.shape[-1])] = start[..., :taps]
        earlier_error = goal - fft.rfft(earlier)
        better = _misfit(weights, earlier_error) < _misfit(weights, error)
        filters[better], error[better] = earlier[better], earlier_error[better]

    inverse, padded = _inverted(weights), np.zeros((2, 2, size), np.float32)
    residual = padded.copy()
    residual[..., :taps] = fft.irfft(_weighted(weights, error))[..., :taps]
    direction, alignment = padded, np.zeros(2)
    for _ in range(steps):
        _turn(direction, fft.irfft(_weighted(inverse, fft.rfft(residual))), residual, alignment, taps)
        _advance(filters, residual, direction, fft.irfft(_weighted(weights, fft.rfft(direction))), alignment, taps)
    return filters[..., :taps].copy()


@kernel
def _weighted(weights: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Multiplies each output's pair of spectra by its matrices, in place."""
    for k in range(2):
        first, second = spectra[k, 0], spectra[k, 1]
        a, d, real, imaginary = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3]
        for f in range(len(first)):
            u, v = first[f], second[f]
            first[f] = complex(
                a[f] * u.real + real[f] * v.real - imaginary[f] * v.imag,
                a[f] * u.imag + real[f] * v.imag + imaginary[f] * v.real,
            )
            second[f] = complex(
                d[f] * v.real + real[f] * u.real + imaginary[f] * u.imag,
                d[f] * v.imag + real[f] * u.imag - imaginary[f] * u.real,
            )
    return spectra


@kernel
def _inverted(weights: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(weights)
    for k in range(2):
        for f in range(weights.shape[2]):
            a, d, real, imaginary = weights[k, 0, f], weights[k, 1, f], weights[k, 2, f], weights[k, 3, f]
            scale = np.float32(1) / (a * d - real * real - imaginary * imaginary)
            inverse[k, 0, f], inverse[k, 1, f] = d * scale, a * scale
            inverse[k, 2, f], inverse[k, 3, f] = -real * scale, -imaginary * scale
    return inverse


def _misfit(weights: np.ndarray, error: np.ndarray) -> np.ndarray:
    parts = error.view(np.float32)
    return _dots(parts, _weighted(weights, error.copy()).view(np.float32), parts.shape[-1])


@kernel
def _dots(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """Per output, the inner product over the first `count` values of both microphones."""
    sums = np.zeros(2)
    for k in range(2):
        for microphone in range(2):
            a, b, lanes = left[k, microphone], right[k, microphone], spread(0)
            for n in range(0, count - WIDTH + 1, WIDTH):
                lanes += load(a, (n,)) * load(b, (n,))
            sums[k] += total(lanes)
            for n in range(count - count % WIDTH, count):
                sums[k] += a[n] * b[n]
    return sums


@kernel
def _turn(direction: np.ndarray, descent: np.ndarray, residual: np.ndarray, alignment: np.ndarray, taps: int) -> None:
    latest = _dots(residual, descent, taps)
    for k in range(2):
        keep = np.float32(latest[k] / alignment[k] if alignment[k] > 0 else 0)
        alignment[k] = latest[k]
        for microphone in range(2):
            old, new = direction[k, microphone], descent[k, microphone]
            for n in range(taps):
                old[n] = new[n] + keep * old[n]


@kernel
def _advance(
    filters: np.ndarray, residual: np.ndarray, direction: np.ndarray, bent: np.ndarray, alignment: np.ndarray, taps: int
) -> None:
    curvature = _dots(direction, bent, taps)
    for k in range(2):
        step = np.float32(alignment[k] / curvature[k] if curvature[k] > 0 else 0)
        for microphone in range(2):
            moved, along = filters[k, microphone], direction[k, microphone]
            left, change = residual[k, microphone], bent[k, microphone]
            for n in range(taps):
                moved[n] += step * along[n]
            for n in range(taps):
                left[n] -= step * change[n]
