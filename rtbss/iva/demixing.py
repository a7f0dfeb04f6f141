"""The 2x2 algebra of each frequency bin. `rows` is (bins, 2 outputs, 2 microphones) complex, and y = rows x."""

import numpy as np

from rtbss.runtime.jit import inlined, kernel
from rtbss.runtime.simd import WIDTH, larger, load, shaped, spread, store, total

_LOADING = 1e-6  # of each diagonal entry: just above the rounding of float32 sums
_TINY = 1e-30


@inlined
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inlined
def _scaled(z: complex, factor: float) -> complex:
    return complex(z.real * factor, z.imag * factor)


@inlined
def _at_own_microphone(a: complex, b: complex, c: complex, d: complex) -> tuple[complex, complex, complex]:
    """diag(W⁻¹) W for W = [[a, b], [c, d]], or the identity if W is singular: its diagonal, above it, below it."""
    volume = a * d - b * c
    singular = not squared(volume) > 1e-12 * squared(a * d)
    scale = _scaled(volume.conjugate(), 0.0 if singular else 1 / squared(volume))
    return a * d * scale + singular, b * d * scale, c * a * scale


@kernel
def solve(covariances: np.ndarray, rows: np.ndarray) -> None:
    """Sets `rows` to where the code length's gradient vanishes: the generalized eigenvectors of V₀ and V₁."""
    covariances, rows, found = shaped(covariances, (2, 4, WIDTH)), shaped(rows, (2, 2)), np.empty((6, WIDTH))
    for group in range(len(rows) // WIDTH):
        for lane in range(WIDTH):  # vectorizes, as it writes only to `found`
            own, above, below = _eigenvectors(
                _balanced(covariances, group, 0, lane), _balanced(covariances, group, 1, lane)
            )
            found[0, lane], found[1, lane], found[2, lane] = own.real, above.real, below.real
            found[3, lane], found[4, lane], found[5, lane] = own.imag, above.imag, below.imag
        for lane in range(WIDTH):
            f = group * WIDTH + lane
            rows[f, 0, 0] = rows[f, 1, 1] = complex(found[0, lane], found[3, lane])
            rows[f, 0, 1], rows[f, 1, 0] = (
                complex(found[1, lane], found[4, lane]),
                complex(found[2, lane], found[5, lane]),
            )


@inlined
def _balanced(covariances: np.ndarray, group: int, k: int, lane: int) -> tuple[float, float, complex]:
    """One bin's matrix with a trace of 1, as the two diagonal entries and the entry above the diagonal."""
    uu, vv = np.float64(covariances[group, k, 0, lane]), np.float64(covariances[group, k, 1, lane])
    scale = 1 / (uu + vv + _TINY)
    uv = complex(covariances[group, k, 2, lane] * scale, covariances[group, k, 3, lane] * scale)
    return uu * scale * (1 + _LOADING) + 1e-12, vv * scale * (1 + _LOADING) + 1e-12, uv


@inlined
def _eigenvectors(first: tuple, second: tuple) -> tuple[complex, complex, complex]:
    """adj(V₀) V₁ has the same ones. The first row takes the larger eigenvalue."""
    (a, b, c), (p, q, r) = first, second
    upper, lower = _scaled(r, b) - _scaled(c, q), (_scaled(r, a) - _scaled(c, p)).conjugate()
    half = complex((b * p - a * q) / 2, (c.conjugate() * r).imag)
    root = np.sqrt(max((half * half + upper * lower).real, 0.0))
    plain = half.real >= 0  # of the two forms of each eigenvector, the one that does not cancel
    far = complex(half.real + (root if plain else -root), half.imag)
    a, b, c, d = (far, lower, upper, -far) if plain else (upper, -far, far, lower)
    return _at_own_microphone(a.conjugate(), b.conjugate(), c.conjugate(), d.conjugate())


@kernel
def swap(rows: np.ndarray, start: int, stop: int) -> None:
    """Gives each output the other's talker, in bins `start` to `stop`."""
    for f in range(start, stop):
        own, rows[f, 0, 1], rows[f, 1, 0] = _at_own_microphone(
            rows[f, 1, 0], rows[f, 1, 1], rows[f, 0, 0], rows[f, 0, 1]
        )
        rows[f, 0, 0] = rows[f, 1, 1] = own


@kernel
def measure(rows: np.ndarray, mean: np.ndarray, meters: np.ndarray, power: np.ndarray, levels: np.ndarray) -> None:
    """Sets the factors that turn a cross-spectrum into each output's power, and that power for the `mean` one.

    Both are divided by each output's mean over the bins, which goes to `levels`.
    """
    rows, mean, meters = shaped(rows, (2, 2)), shaped(mean, (4, WIDTH)), shaped(meters, (2, 4, WIDTH))
    for k in range(2):
        level = spread(0)
        for group in range(len(meters)):
            for lane in range(WIDTH):
                left, right = rows[group * WIDTH + lane, k, 0], rows[group * WIDTH + lane, k, 1]
                cross = left * right.conjugate()
                meters[group, k, 0, lane], meters[group, k, 1, lane] = squared(left), squared(right)
                meters[group, k, 2, lane], meters[group, k, 3, lane] = 2 * cross.real, -2 * cross.imag
        for group in range(len(meters)):
            passed = spread(0)
            for part in range(4):
                passed += load(meters, (group, k, part)) * load(mean, (group, part))
            store(power, (k, group * WIDTH), larger(passed, 1e-20))
            level += larger(passed, 1e-20)
        levels[k] = total(level) / len(rows)
        for group in range(len(meters)):
            store(power, (k, group * WIDTH), load(power, (k, group * WIDTH)) * (1 / levels[k]))
            for part in range(4):
                store(meters, (group, k, part), load(meters, (group, k, part)) * (1 / levels[k]))


@kernel
def kinship(
    new: np.ndarray, old: np.ndarray, power: np.ndarray, levels: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """For each of the `new` rows: 1 if it passes only the first talker of the `old` rows, -1 if only the second."""
    sums = np.zeros(2)
    for f in range(start, stop):
        for k in range(2):
            first = squared(new[f, k, 0] * old[f, 1, 1] - new[f, k, 1] * old[f, 1, 0]) * power[0, f] * levels[0]
            second = squared(new[f, k, 1] * old[f, 0, 0] - new[f, k, 0] * old[f, 0, 1]) * power[1, f] * levels[1]
            sums[k] += (first - second) / (first + second + 1e-100)
    return sums / (stop - start)
