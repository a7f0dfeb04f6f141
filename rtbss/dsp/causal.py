"""The causal FIR that is nearest to a wanted frequency response, by preconditioned conjugate gradients.

Cutting the response short would spoil its nulls. Here the error is weighted in each bin by a 2x2 Hermitian matrix,
so that it goes where it does least harm. Such a matrix is stored as four rows: its two diagonal entries, and the
real and imaginary parts of the entry above the diagonal.
"""

import numpy as np

from rtbss.dsp.fourier import pack, packed, transform, unpacked
from rtbss.runtime.jit import inlined, kernel, summing

_NEIGHBOURS = np.float32(0.15)  # each one's share in the smoothing, which saves about one step in eight


@kernel
def fit_causal(goal: np.ndarray, weights: np.ndarray, taps: int, steps: int, start: np.ndarray) -> np.ndarray:
    """Filters (2 outputs, 2 microphones, taps) for `goal` (2, 2, bins) complex64 and `weights` (2, 4, bins) float32.

    Each output starts from `start`, which may have no taps, or from the goal cut short, whichever fits better.
    """
    wanted, filters = pack(goal, 2 * (goal.shape[-1] - 1)), np.empty((2, 2, taps), np.float32)
    for k in range(2):
        found, residual = _best_start(wanted[k : k + 1], weights[k], start[k], taps)
        _descend(found, residual, weights[k], taps, steps)
        for n in range(taps):
            filters[k, 0, n], filters[k, 1, n] = found[0, n].real, found[0, n].imag
    return filters


@kernel
def _best_start(wanted: np.ndarray, weights: np.ndarray, start: np.ndarray, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """One output's pair of filters as a complex signal (1, size), and its weighted error in time."""
    starts = np.zeros((2 if start.shape[1] else 1, wanted.shape[1]), np.complex64)
    transform(wanted, starts[:1], False)
    starts[0, taps:] = 0
    for n in range(min(taps, start.shape[1])):
        starts[1, n] = complex(start[0, n], start[1, n])
    errors, best, least = np.empty_like(starts), 0, np.inf
    transform(starts, errors, True)
    for number in range(len(starts)):
        for f in range(errors.shape[1]):
            errors[number, f] = wanted[0, f] - errors[number, f]
        misfit = _weigh(weights, errors[number])
        if misfit < least:
            best, least = number, misfit
    residual = errors[best : best + 1]
    transform(residual, residual, False)
    residual[0, taps:] = 0
    return starts[best : best + 1], residual


@kernel
def _descend(filters: np.ndarray, residual: np.ndarray, weights: np.ndarray, taps: int, steps: int) -> None:
    direction, work, inverse = np.zeros_like(filters), np.empty_like(filters), _preconditioner(weights)
    moved, left = filters[0].view(np.float32), residual[0].view(np.float32)
    along, latest = direction[0].view(np.float32), work[0].view(np.float32)
    alignment = 0.0
    for step in range(steps):
        transform(residual, work, True)
        earlier, alignment = alignment, _weigh(inverse, work[0])
        transform(work, work, False)
        keep = np.float32(alignment / earlier if earlier > 0 else 0)
        for n in range(2 * taps):
            along[n] = latest[n] + keep * along[n]
        transform(direction, work, True)
        curvature = _weigh(weights, work[0])
        length = np.float32(alignment / curvature if curvature > 0 else 0)
        for n in range(2 * taps):
            moved[n] += length * along[n]
        if step < steps - 1:
            transform(work, work, False)
            for n in range(2 * taps):
                left[n] -= length * latest[n]


@summing
def _weigh(weights: np.ndarray, spectrum: np.ndarray) -> float:
    """Multiplies a packed pair of spectra by the matrices, in place, and returns its weighted energy."""
    half, energy = len(spectrum) // 2, np.float32(0)
    # With the upper half turned around, as whole words, the loop vectorizes.
    upper, words = spectrum[half:].view(np.int64), np.empty(half, np.int64)
    for f in range(1, half):
        words[f] = upper[np.uint64(half - f)]
    mirrors = words.view(np.complex64)
    for f in range(1, half):
        spectrum[f], mirrors[f], more = _weighed(weights, f, spectrum[f], mirrors[f])
        energy += more + more
    for f in range(1, half):
        upper[np.uint64(half - f)] = words[f]
    for f in 0, half:  # which are their own mirror images
        own, mirrored, more = _weighed(weights, f, spectrum[f], spectrum[f])
        spectrum[f] = (own + mirrored) * np.float32(0.5)
        energy += more
    return float(energy)


@inlined
def _weighed(weights: np.ndarray, f: int, own: complex, mirror: complex) -> tuple[complex, complex, float]:
    a, d, real, imaginary = weights[0, f], weights[1, f], weights[2, f], weights[3, f]
    u, v = unpacked(own, mirror)
    p = complex(a * u.real + real * v.real - imaginary * v.imag, a * u.imag + real * v.imag + imaginary * v.real)
    q = complex(d * v.real + real * u.real + imaginary * u.imag, d * v.imag + real * u.imag - imaginary * u.real)
    own, mirror = packed(p, q)
    return own, mirror, (u.real * p.real + u.imag * p.imag) + (v.real * q.real + v.imag * q.imag)


@kernel
def _preconditioner(weights: np.ndarray) -> np.ndarray:
    """The inverse of the weights, smoothed a little, since the taps cannot resolve single bins."""
    inverse = np.empty_like(weights)
    for part in range(4):
        row, smooth = weights[part], inverse[part]
        smooth[0], smooth[-1] = row[0], row[-1]
        for f in range(len(row) - 2):
            smooth[f + 1] = (row[f] + row[f + 2]) * _NEIGHBOURS + row[f + 1] * (np.float32(1 - 2 * _NEIGHBOURS))
    a, d, real, imaginary = inverse[0], inverse[1], inverse[2], inverse[3]
    for f in range(len(a)):
        scale = np.float32(1) / (a[f] * d[f] - real[f] * real[f] - imaginary[f] * imaginary[f])
        a[f], d[f], real[f], imaginary[f] = d[f] * scale, a[f] * scale, -real[f] * scale, -imaginary[f] * scale
    return inverse
