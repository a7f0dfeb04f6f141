"""The 2x2 algebra of each frequency bin. `rows` is (bins, 2 outputs, 2 microphones) complex, and y = rows x."""

import numpy as np

from rtbss.dsp.jit import inlined, kernel
from rtbss.dsp.lanes import WIDTH, larger, load, spread, store, total

_LOADING = 1e-6  # of each diagonal entry: just above the rounding of float32 sums
_TINY = 1e-30


@inlined
def _hermitian(parts: np.ndarray, lane: int) -> tuple[float, float, complex]:
    """One bin of (4, 16) parts, as the two diagonal entries and the entry above the diagonal."""
    return np.float64(parts[0, lane]), np.float64(parts[1, lane]), complex(np.float64(parts[2, lane]), parts[3, lane])


@inlined
def squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inlined
def _set_at_own_microphone(rows: np.ndarray, f: int, a: complex, b: complex, c: complex, d: complex) -> None:
    """Stores diag(W⁻¹) W for W = [[a, b], [c, d]], or the identity if W is singular."""
    volume = a * d - b * c
    if squared(volume) > 1e-12 * squared(a * d):
        scale = volume.conjugate() * (1 / squared(volume))
        rows[f, 0, 0] = rows[f, 1, 1] = a * d * scale
        rows[f, 0, 1], rows[f, 1, 0] = b * d * scale, c * a * scale
    else:
        rows[f, 0, 0] = rows[f, 1, 1] = 1
        rows[f, 0, 1] = rows[f, 1, 0] = 0


@kernel
def solve(covariances: np.ndarray, rows: np.ndarray) -> None:
    """Sets `rows` to where the code length's gradient vanishes: the generalized eigenvectors of V₀ and V₁."""
    for f in range(len(rows)):
        a, b, c = _balanced(_hermitian(covariances[f // WIDTH, 0], f % WIDTH))
        p, q, r = _balanced(_hermitian(covariances[f // WIDTH, 1], f % WIDTH))
        # adj(V₀) V₁ has the same eigenvectors. The first row takes the larger eigenvalue.
        upper, lower = b * r - c * q, a * r.conjugate() - c.conjugate() * p
        half = ((b * p - c * r.conjugate()) - (a * q - c.conjugate() * r)) * 0.5
        root = np.sqrt(max((half * half + upper * lower).real, 0.0))
        if half.real >= 0:  # of the two forms of each eigenvector, the one that does not cancel
            first, second = (half + root, lower), (upper, -root - half)
        else:
            first, second = (upper, root - half), (half - root, lower)
        _set_at_own_microphone(
            rows, f, first[0].conjugate(), first[1].conjugate(), second[0].conjugate(), second[1].conjugate()
        )


@inlined
def _balanced(covariance: tuple[float, float, complex]) -> tuple[float, float, complex]:
    uu, vv, uv = covariance
    scale = 1 / (uu + vv + _TINY)
    return uu * scale * (1 + _LOADING) + 1e-12, vv * scale * (1 + _LOADING) + 1e-12, uv * scale


@kernel
def swap(rows: np.ndarray, start: int, stop: int) -> None:
    """Gives each output the other's talker, in bins `start` to `stop`."""
    for f in range(start, stop):
        _set_at_own_microphone(rows, f, rows[f, 1, 0], rows[f, 1, 1], rows[f, 0, 0], rows[f, 0, 1])


@kernel
def measure(rows: np.ndarray, mean: np.ndarray, meters: np.ndarray, power: np.ndarray, levels: np.ndarray) -> None:
    """Sets the factors that turn a cross-spectrum into each output's power, and that power for the `mean` one.

    Both are divided by each output's mean over the bins, which goes to `levels`.
    """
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
