"""The algebra of each frequency bin: y = W x, for `demixing` W (talkers, microphones, bins) complex64.

`mixing` A (microphones, talkers, bins) holds where each talker is heard, so that W A = I.
"""

from typing import Any

import numpy as np

from rtbss.dsp import matrices
from rtbss.runtime.complex_simd import (
    conjugate,
    get,
    if_positive,
    imaginary,
    joined,
    narrowed,
    put,
    real,
    root,
    squared,
    widened,
)
from rtbss.runtime.jit import inlined, kernel, realtime
from rtbss.runtime.simd import WIDTH, larger, load, load_complex, spread, store, total

_DEGENERATE = 1e-12  # a squared size or volume, of which rounding would be a large part


@kernel
def update(covariances: np.ndarray, pairs: np.ndarray, demixing: np.ndarray, mixing: np.ndarray) -> None:
    """IP2 (Ono 2018): gives each of the `pairs` of rows in turn the least code length, while the others are held.

    `covariances` (groups, talkers, ...) are each row's V, packed. Every row must be in a pair.
    """
    talkers, microphones = demixing.shape[:2]
    inverses, steered = np.empty((talkers, microphones, microphones, 2, WIDTH)), np.empty((2, microphones, 2, 2, WIDTH))
    rows, columns = np.empty((talkers, microphones, 2, WIDTH)), np.empty((microphones, talkers, 2, WIDTH))
    for group in range(len(covariances)):
        matrices.read(mixing, group * WIDTH, columns)
        for k in range(talkers):
            matrices.unpack(covariances[group, k], inverses[k])
            matrices.invert(inverses[k])
        for number in range(len(pairs)):
            _update_pair(inverses, pairs[number, 0], pairs[number, 1], rows, columns, steered)
        matrices.write(rows, demixing, group * WIDTH)
        matrices.write(columns, mixing, group * WIDTH)


@realtime
def _update_pair(
    inverses: np.ndarray, j: int, k: int, rows: np.ndarray, columns: np.ndarray, steered: np.ndarray
) -> None:
    first, second = _reduced(inverses[j], columns, j, k, steered[0]), _reduced(inverses[k], columns, j, k, steered[1])
    a, b, c, d = _eigenvectors(first, second)
    _set_row(rows, j, first, a, b, steered[0])
    _set_row(rows, k, second, c, d, steered[1])
    # Woodbury's identity keeps W A = I.
    volume = a * d - b * c
    scale = conjugate(volume) / squared(volume)
    for m in range(len(columns)):
        u, v = get(columns, (m, j)) * scale, get(columns, (m, k)) * scale
        put(columns, (m, j), u * d - v * c)
        put(columns, (m, k), v * a - u * b)
    for other in range(len(rows)):
        if other != j and other != k:
            u, v = matrices.dot(rows, j, columns, other), matrices.dot(rows, k, columns, other)
            for m in range(len(columns)):
                put(columns, (m, other), get(columns, (m, other)) - get(columns, (m, j)) * u - get(columns, (m, k)) * v)


@inlined
def _reduced(inverse: np.ndarray, columns: np.ndarray, j: int, k: int, steered: np.ndarray) -> tuple:
    """V as the pair's two outputs see it, (Aᴴ V⁻¹ A)⁻¹ for their columns: its diagonal, and the entry above."""
    first = second = cross = joined(0, 0)
    for m in range(len(columns)):
        u, v = matrices.dot(inverse, m, columns, j), matrices.dot(inverse, m, columns, k)
        put(steered, (m, 0), u)
        put(steered, (m, 1), v)
        first += conjugate(get(columns, (m, j))) * u
        second += conjugate(get(columns, (m, k))) * v
        cross += conjugate(get(columns, (m, j))) * v
    scale = 1 / (real(first) * real(second) - squared(cross))
    return real(second) * scale, real(first) * scale, cross * (0 - scale)


@inlined
def _set_row(rows: np.ndarray, k: int, reduced: tuple, a: Any, b: Any, steered: np.ndarray) -> None:
    """The row that lets least through, of those that pass the pair's present outputs by `a` and `b`."""
    u, v = a * reduced[0] + b * conjugate(reduced[2]), a * reduced[2] + b * reduced[1]
    for m in range(len(steered)):
        put(rows, (k, m), u * conjugate(get(steered, (m, 0))) + v * conjugate(get(steered, (m, 1))))


@inlined
def _eigenvectors(first: tuple, second: tuple) -> tuple:
    """Those of adj(V₀) V₁, as the rows of a 2x2 matrix, with unit length. The first takes the larger eigenvalue."""
    (a, b, c), (p, q, r) = first, second
    scale = 1 / ((a + b) * (p + q))
    upper, lower = (r * b - c * q) * scale, conjugate(r * a - c * p) * scale
    half = joined((b * p - a * q) * 0.5, imaginary(conjugate(c) * r)) * scale
    gap, plain = real(half * half + upper * lower), real(half) + 1e-300
    gap = root(if_positive(gap, gap, 0)) + 1e-15
    # Of the two forms of each eigenvector, the one that does not cancel.
    far = half + if_positive(plain, gap, 0 - gap)
    a, b = _unit_row(if_positive(plain, far, upper), if_positive(plain, lower, 0 - far))
    c, d = _unit_row(if_positive(plain, upper, far), if_positive(plain, 0 - far, lower))
    apart = squared(a * d - b * c) - _DEGENERATE
    return if_positive(apart, a, 1), if_positive(apart, b, 0), if_positive(apart, c, 0), if_positive(apart, d, 1)


@inlined
def _unit_row(a: Any, b: Any) -> tuple:
    scale = 1 / root(squared(a) + squared(b))
    return conjugate(a) * scale, conjugate(b) * scale


@kernel
def project_back(
    mean: np.ndarray, references: np.ndarray, demixing: np.ndarray, mixing: np.ndarray, power: np.ndarray
) -> None:
    """Scales each row to give its talker as its reference microphone has them (Matsuoka and Nakashima 2001).

    Also sets `mixing`, and the outputs' `power`, for the `mean` covariance C. What the talkers leave unexplained is
    taken to be uncorrelated with them, as in OverIVA (Scheibler and Ono 2019): A = C Wᴴ (W C Wᴴ)⁻¹.
    """
    talkers, microphones = demixing.shape[:2]
    rows, covariance = np.empty((talkers, microphones, 2, WIDTH)), np.empty((microphones, microphones, 2, WIDTH))
    columns, cross = np.empty((microphones, talkers, 2, WIDTH)), np.empty((microphones, talkers, 2, WIDTH))
    outputs = np.empty((talkers, talkers, 2, WIDTH))
    for group in range(len(mean)):
        f = group * WIDTH
        matrices.read(demixing, f, rows)
        matrices.unpack(mean[group], covariance)
        matrices.adjoint(rows, columns)
        matrices.multiply(covariance, columns, cross)
        matrices.multiply(rows, cross, outputs)
        matrices.invert(outputs)
        matrices.multiply(cross, outputs, columns)
        sound = _soundness(rows, columns, references)
        for k in range(talkers):
            own = references[k]
            scale = get(columns, (own, k))
            passed = real(matrices.dot(rows, k, cross, k)) * squared(scale)
            store(power, (k, f), larger(narrowed(if_positive(sound, passed, real(get(covariance, (own, own))))), 1e-20))
            inverse = conjugate(scale) / squared(scale)
            for m in range(microphones):
                matrices.set_at(demixing, (k, m, f), if_positive(sound, get(rows, (k, m)) * scale, m == own))
                matrices.set_at(mixing, (m, k, f), if_positive(sound, get(columns, (m, k)) * inverse, m == own))


@inlined
def _soundness(rows: np.ndarray, columns: np.ndarray, references: np.ndarray) -> Any:
    """Positive unless a scaled row would vanish or explode. Such a bin starts again, from the microphones."""
    sound = widened(1)
    for k in range(len(rows)):
        size = widened(0)
        for m in range(len(columns)):
            size += squared(get(rows, (k, m)))
        size = size * squared(get(columns, (references[k], k)))
        sound = if_positive((size - _DEGENERATE) * (1 / _DEGENERATE - size), sound, 0)
    return sound


@realtime
def normalize(demixing: np.ndarray, power: np.ndarray, levels: np.ndarray, unit_rows: np.ndarray) -> None:
    """Divides each output's `power` by its mean, which goes to `levels`. The `unit_rows` give outputs of that power."""
    for k in range(len(power)):
        level = spread(0)
        for group in range(len(unit_rows)):
            level += load(power, (k, group * WIDTH))
        levels[k] = total(level) / power.shape[1]
        scale = 1 / np.sqrt(levels[k])
        for group in range(len(unit_rows)):
            store(power, (k, group * WIDTH), load(power, (k, group * WIDTH)) * (scale * scale))
            for m in range(demixing.shape[1]):
                parts = load_complex(demixing, (k, m, group * WIDTH))
                store(unit_rows, (group, k, m, 0), parts[0] * scale)
                store(unit_rows, (group, k, m, 1), parts[1] * scale)
