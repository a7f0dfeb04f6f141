"""What is expected of the rows, as additions to their covariances. A row's is ruled by the talkers whom it cancels."""

import numpy as np

from rtbss.dsp import matrices
from rtbss.runtime.jit import kernel, realtime
from rtbss.runtime.simd import WIDTH, load, load_complex, spread, store, total


def doubt(covariances: np.ndarray, talker: int, microphone: int, weight: float) -> None:
    """A talker is heard by that microphone alone, so the other rows keep away from it."""
    covariances[:, :talker, microphone, microphone] *= 1 + weight
    covariances[:, talker + 1 :, microphone, microphone] *= 1 + weight


def keep_whole(covariances: np.ndarray, talker: int, spare: np.ndarray, weight: float) -> None:
    """A lone talker's row keeps away from the `spare` microphones, or it would take only a part of the voice."""
    covariances[:, talker, spare, spare] *= 1 + weight


@realtime
def anchor(covariances: np.ndarray, talker: int, mixing: np.ndarray, weight: float) -> None:
    """A talker is where `mixing` has them."""
    for group in range(len(covariances)):
        size = spread(1e-30)
        for m in range(len(mixing)):
            real, imaginary = load_complex(mixing, (m, talker, group * WIDTH))
            size += real * real + imaginary * imaginary
        for k in range(covariances.shape[1]):
            trace = spread(0)
            for m in range(len(mixing)):
                trace += load(covariances, (group, k, m, m))
            if k != talker:
                matrices.add_outer(covariances[group, k], mixing, talker, group * WIDTH, trace / size * weight)


@kernel
def smooth(covariances: np.ndarray, rows: np.ndarray, reach: int, share: float) -> None:
    """Neighbouring bins have similar rows: each covariance gains the sum of those within `reach` groups.

    It is scaled to add `share` to what the present row lets through, so it weighs least where rows differ most.
    """
    groups, size = len(covariances), covariances.shape[2]
    sums, near, factors = np.empty((groups, size, size)), np.empty((groups, size, size)), np.empty((groups, size, size))
    through = np.empty((groups, 1, 2))  # of the group's own covariance, and of those near
    wider = np.empty((groups, 1, 2))
    for k in range(covariances.shape[1]):
        for group in range(groups):
            passed = spread(0)
            for m in range(size):
                a, b = load(rows, (group, k, m, 0)), load(rows, (group, k, m, 1))
                for n in range(size):
                    c, d = load(rows, (group, k, n, 0)), load(rows, (group, k, n, 1))
                    factor = (a * c + b * d if m <= n else b * c - a * d) * (1 if m == n else 2)
                    entry = load(covariances, (group, k, m, n))
                    sums[group, m, n], factors[group, m, n] = total(entry), total(factor)
                    passed += entry * factor
            through[group, 0, 0] = total(passed)
        _running_sums(sums, reach, near)
        for group in range(groups):
            through[group, 0, 1] = 0
            for m in range(size):
                for n in range(size):
                    through[group, 0, 1] += near[group, m, n] * factors[group, m, n]
        _running_sums(through, reach, wider)
        for group in range(groups):
            scale = share * min(max(wider[group, 0, 0], 0.0) / (abs(wider[group, 0, 1]) + 1e-30), 1 / WIDTH)
            for m in range(size):
                for n in range(size):
                    store(
                        covariances, (group, k, m, n), load(covariances, (group, k, m, n)) + scale * near[group, m, n]
                    )


@realtime
def _running_sums(values: np.ndarray, reach: int, sums: np.ndarray) -> None:
    for m in range(values.shape[1]):
        for n in range(values.shape[2]):
            for row in range(len(values)):
                running = 0.0
                for other in range(max(row - reach, 0), min(row + reach + 1, len(values))):
                    running += values[other, m, n]
                sums[row, m, n] = running
