"""The causal FIR that is nearest to a wanted frequency response, by preconditioned conjugate gradients.

Cutting the response short would spoil its nulls. Here the error e in each bin counts as e R eᴴ, for a Hermitian R,
so that it goes where it does least harm. The filters of one output are paired, as `fourier` has it.
"""

import numpy as np

from rtbss.dsp import matrices
from rtbss.dsp.fourier import set_packed, transform, unpacked
from rtbss.runtime.jit import inlined, kernel, realtime
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, load_complex, spread, store, store_complex, total


def fit_causal(goal: np.ndarray, weights: np.ndarray, taps: int, steps: int, start: np.ndarray | None) -> np.ndarray:
    """One output's filters (inputs, taps) for `goal` (inputs, bins) complex64, with half as many bins as its window.

    `weights` (groups, inputs, inputs, 16) hold each R, packed. It begins from the filters `start` or from the goal cut
    short, whichever fits better.
    """
    inputs, pairs, size = len(goal), (len(goal) + 1) // 2, 2 * goal.shape[1]
    wanted, found, residual, other, other_residual = np.zeros((5, pairs, size + WIDTH), np.complex64)
    room, inverse = aligned_zeros(2 * pairs, 2, WIDTH), np.empty_like(weights)
    _pack(goal, wanted)
    transform(wanted, found, False)
    found[:, taps:] = 0
    misfit = _misfit(found, wanted, weights, residual, room)
    if start is not None:
        kept = min(taps, start.shape[1])
        other.real[:, :kept], other.imag[: inputs // 2, :kept] = start[::2, :kept], start[1::2, :kept]
        if _misfit(other, wanted, weights, other_residual, room) < misfit:
            found, residual = other, other_residual
    transform(residual, residual, False)
    residual[:, taps:] = 0
    _invert(weights, inverse)
    _descend(found, residual, weights, inverse, taps, steps, room)
    return np.stack([found.real[:, :taps], found.imag[:, :taps]], 1).reshape(-1, taps)[:inputs]


@realtime
def _pack(goal: np.ndarray, spectra: np.ndarray) -> None:
    for pair in range(len(spectra)):
        for f in range(0, goal.shape[1], WIDTH):
            second = load_complex(goal, (2 * pair + 1, f)) if 2 * pair + 1 < len(goal) else (spread(0), spread(0))
            set_packed(spectra, pair, f, load_complex(goal, (2 * pair, f)) + second)


def _misfit(filters: np.ndarray, wanted: np.ndarray, weights: np.ndarray, error: np.ndarray, room: np.ndarray) -> float:
    """Also leaves the weighted `error`."""
    transform(filters, error, True)
    return _weigh(weights, np.subtract(wanted, error, out=error), room)


@kernel
def _descend(
    filters: np.ndarray,
    residual: np.ndarray,
    weights: np.ndarray,
    inverse: np.ndarray,
    taps: int,
    steps: int,
    room: np.ndarray,
) -> None:
    direction, work, alignment = np.zeros(filters.shape, np.complex64), np.empty(filters.shape, np.complex64), 0.0
    for step in range(steps):
        transform(residual, work, True)
        earlier, alignment = alignment, _weigh(inverse, work, room)
        transform(work, work, False)
        _blend(direction, alignment / earlier if earlier > 0 else 0, work, 1.0, taps)
        transform(direction, work, True)
        curvature = _weigh(weights, work, room)
        length = alignment / curvature if curvature > 0 else 0
        _blend(filters, 1.0, direction, length, taps)
        if step < steps - 1:
            transform(work, work, False)
            _blend(residual, 1.0, work, -length, taps)


@inlined
def _blend(signals: np.ndarray, kept: float, others: np.ndarray, added: float, taps: int) -> None:
    for row in range(len(signals)):
        for n in range(0, taps, WIDTH):
            own, other = load_complex(signals, (row, n)), load_complex(others, (row, n))
            store_complex(signals, (row, n), own[0] * kept + other[0] * added, own[1] * kept + other[1] * added)


@realtime
def _weigh(weights: np.ndarray, spectra: np.ndarray, room: np.ndarray) -> float:
    """Turns each bin's row e into e R, in place, and returns the sum of e R eᴴ."""
    inputs, energy = weights.shape[1], spread(0)
    for group in range(len(weights)):
        for pair in range(len(spectra)):
            parts = unpacked(spectra, pair, group * WIDTH)
            for part in range(4):
                store(room, (2 * pair + part // 2, part % 2), parts[part])
        for pair in range(len(spectra)):
            first = _column(weights, group, room, 2 * pair)
            second = _column(weights, group, room, 2 * pair + 1) if 2 * pair + 1 < inputs else (spread(0), spread(0))
            energy += (first[0] * load(room, (2 * pair, 0)) + first[1] * load(room, (2 * pair, 1))) + (
                second[0] * load(room, (2 * pair + 1, 0)) + second[1] * load(room, (2 * pair + 1, 1))
            )
            set_packed(spectra, pair, group * WIDTH, first + second)
    return float(total(energy))


@inlined
def _column(weights: np.ndarray, group: int, errors: np.ndarray, n: int) -> tuple:
    own = load(weights, (group, n, n))
    real, imaginary = own * load(errors, (n, 0)), own * load(errors, (n, 1))
    for m in range(weights.shape[1]):
        if m != n:
            a, b = load(weights, (group, min(m, n), max(m, n))), load(weights, (group, max(m, n), min(m, n)))
            b = b if m < n else 0 - b
            real += load(errors, (m, 0)) * a - load(errors, (m, 1)) * b
            imaginary += load(errors, (m, 0)) * b + load(errors, (m, 1)) * a
    return real, imaginary


@kernel
def _invert(weights: np.ndarray, inverse: np.ndarray) -> None:
    matrix = np.empty((weights.shape[1], weights.shape[1], 2, WIDTH))
    for group in range(len(weights)):
        matrices.unpack(weights[group], matrix)
        matrices.invert(matrix)
        matrices.pack(matrix, inverse[group])
