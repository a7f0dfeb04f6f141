"""The coder's model of how loud each output is in each cell, and the covariances that it weights.

With variances r(t, f), the code length of outputs y = W x is the sum over cells and outputs of |y|² / r + log r,
less log |det W|² for each cell. With r held, that is Σₖ wₖ Vₖ wₖᴴ - log |det W|², where Vₖ = Σₜ x xᴴ / rₖ.
Hermitian 2x2 matrices are laid out like cross-spectra: (groups, 4, 16).
"""

from typing import NamedTuple

import numpy as np

from rtbss.dsp.jit import inlined, kernel
from rtbss.dsp.lanes import WIDTH, larger, load, spread, sqrt, store, total

# How finely the variance follows the output. Coarse models tie the bins together; the fine one is the most exact,
# but by itself stays wherever it starts.
BY_FRAME, BY_BAND, BY_CELL = range(3)

_FLOOR = 1e-4  # no cell is taken to be more than 40 dB under the mean
# A cell's variance is the mean power of the bins this far to each side. Leaving out the cell and its nearest
# neighbours keeps a wrong row from confirming itself, and is worth 0.4 dB.
_NEAREST, _FURTHEST = 2, 4


class Frames(NamedTuple):
    spectra: np.ndarray  # (frames, groups, 4, 16), each frame at unit level
    levels: np.ndarray  # (frames,) float32, with a mean near 1


def leveled(spectra: np.ndarray, levels: np.ndarray, outliers: int) -> Frames:
    """Frames in which none is far louder than all but `outliers` of them, so that a bang cannot rule the rest."""
    usual = np.sort(levels)[-min(outliers, (len(levels) + 1) // 2)]
    levels = np.minimum(levels, 2 * usual) if usual > 0 else levels
    return Frames(spectra, (levels / (levels.mean() + 1e-300)).astype(np.float32))


@kernel
def average(frames: Frames, mean: np.ndarray) -> None:
    """Sets `mean` to that of the frames' cross-spectra."""
    spectra = frames.spectra
    mean[:] = 0
    for t in range(len(spectra)):
        share = frames.levels[t] / len(spectra)
        for group in range(spectra.shape[1]):
            for part in range(4):
                store(mean, (group, part), load(mean, (group, part)) + load(spectra, (t, group, part)) * share)


@kernel
def reweigh(
    frames: Frames, meters: np.ndarray, edges: np.ndarray, speech_bands: int, detail: int, covariances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fills `covariances` (groups, 2 rows, 4, 16) with Vₖ.

    `meters`, of the same shape, turn a cross-spectrum into each output's power. Returns each frame's power at each
    output (frames, 2), and the first output's share of each band (frames, bands).
    """
    spectra, bands = frames.spectra, len(edges) - 1
    power = np.zeros((2, (spectra.shape[1] + 2) * WIDTH), np.float32)  # with a margin of one group at each end
    band_power = np.zeros((2, bands), np.float32)
    loudness, shares = np.zeros((len(spectra), 2), np.float32), np.zeros((len(spectra), bands), np.float32)
    covariances[:] = 0
    for t in range(len(spectra)):
        level = frames.levels[t]
        for band in range(bands):
            first, second, share = _measure(spectra, t, level, meters, edges[band], edges[band + 1], power)
            width = np.float32(WIDTH * (edges[band + 1] - edges[band]))
            band_power[0, band], band_power[1, band], shares[t, band] = first / width, second / width, share / width
            if band < speech_bands:
                loudness[t, 0] += first / (WIDTH * edges[speech_bands])
                loudness[t, 1] += second / (WIDTH * edges[speech_bands])
        for band in range(bands):
            below, above = max(band - 1, 0), min(band + 1, bands - 1)
            first = _coarse(loudness[t, 0], band_power[0, below] + band_power[0, band] + band_power[0, above], detail)
            second = _coarse(loudness[t, 1], band_power[1, below] + band_power[1, band] + band_power[1, above], detail)
            for group in range(edges[band], edges[band + 1]):
                weight_0 = level / (_variance(first, power, 0, group, detail) + _FLOOR)
                weight_1 = level / (_variance(second, power, 1, group, detail) + _FLOOR)
                for part in range(4):
                    cell = load(spectra, (t, group, part))
                    store(covariances, (group, 0, part), load(covariances, (group, 0, part)) + weight_0 * cell)
                    store(covariances, (group, 1, part), load(covariances, (group, 1, part)) + weight_1 * cell)
    return loudness, shares


@inlined
def _measure(
    spectra: np.ndarray, t: int, level: float, meters: np.ndarray, start: int, stop: int, power: np.ndarray
) -> tuple:
    """Writes the outputs' power in one band of one frame. Returns its sums, and the sum of the first one's share."""
    sum_0 = sum_1 = share = spread(0)
    for group in range(start, stop):
        first = second = spread(0)
        for part in range(4):
            cell = load(spectra, (t, group, part))
            first += cell * load(meters, (group, 0, part))
            second += cell * load(meters, (group, 1, part))
        first, second = larger(first * level, 1e-12), larger(second * level, 1e-12)
        share += first / (first + second)
        store(power, (0, (group + 1) * WIDTH), first)
        store(power, (1, (group + 1) * WIDTH), second)
        sum_0 += first
        sum_1 += second
    return total(sum_0), total(sum_1), total(share)


@inlined
def _coarse(frame: float, three_bands: float, detail: int) -> float:
    if detail == BY_FRAME:
        return frame
    both = np.sqrt(frame * three_bands / np.float32(3))
    return both if detail == BY_BAND else np.sqrt(np.sqrt(both))


@inlined
def _variance(coarse: float, power: np.ndarray, output: int, group: int, detail: int) -> float:
    if detail != BY_CELL:
        return spread(coarse)
    near, start = spread(0), (group + 1) * WIDTH
    for offset in range(_NEAREST, _FURTHEST + 1):
        near += load(power, (output, start - offset)) + load(power, (output, start + offset))
    root = sqrt(near * (0.5 / (_FURTHEST + 1 - _NEAREST)))
    return coarse * root * sqrt(root)  # frame^⅛ band^⅛ cell^¾


@kernel
def borrow(covariances: np.ndarray, meters: np.ndarray, reach: int, share: float) -> None:
    """Adds to each covariance the mean of those within `reach` groups, as a prior.

    It is scaled to add `share` to what the present row lets through, so it weighs least where rows differ most.
    """
    groups = len(covariances)
    sums, own, through = np.zeros((groups, 4)), np.zeros(groups), np.zeros(groups)
    for k in range(2):
        for group in range(groups):
            passed = spread(0)
            for part in range(4):
                sums[group, part] = total(load(covariances, (group, k, part)))
                passed += load(covariances, (group, k, part)) * load(meters, (group, k, part))
            own[group] = total(passed)
        near = _running_sums(sums, reach)
        for group in range(groups):
            through[group] = 0
            for part in range(4):
                through[group] += near[group, part] * total(load(meters, (group, k, part)))
        wanted, given = _running_sums(own.reshape(-1, 1), reach), _running_sums(through.reshape(-1, 1), reach)
        for group in range(groups):
            scale = share * min(max(wanted[group, 0], 0.0) / (abs(given[group, 0]) + 1e-30), 1 / WIDTH)
            for part in range(4):
                store(covariances, (group, k, part), load(covariances, (group, k, part)) + scale * near[group, part])


@kernel
def _running_sums(values: np.ndarray, reach: int) -> np.ndarray:
    sums = np.zeros(values.shape)
    for row in range(len(values)):
        for other in range(max(row - reach, 0), min(row + reach + 1, len(values))):
            for column in range(values.shape[1]):
                sums[row, column] += values[other, column]
    return sums
