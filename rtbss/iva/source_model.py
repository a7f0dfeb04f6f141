"""The coder's model of how loud each output is in each cell, and the covariances that it weights.

With variances r(t, f), the code length of outputs y = W x is the sum over cells and outputs of |y|² / r + log r,
less log |det W|² for each cell. With r held, that is Σₖ wₖ Vₖ wₖᴴ - log |det W|², where Vₖ = Σₜ x xᴴ / rₖ.
Hermitian 2x2 matrices are laid out like cross-spectra: (groups, 4, 16).
"""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined, kernel
from rtbss.runtime.simd import WIDTH, aligned_zeros, larger, load, shaped, spread, sqrt, store, total

# How finely the variance follows the output. Coarse models tie the bins together; the fine one is the most exact,
# but by itself stays wherever it starts.
BY_FRAME, BY_BAND, BY_CELL = range(3)

_FLOOR = 1e-4  # no cell is taken to be more than 40 dB under the mean
# A cell's variance is the mean power of the bins this far to each side. Leaving out the cell and its nearest
# neighbours keeps a wrong row from confirming itself, and is worth 0.4 dB.
_NEAREST, _FURTHEST = 2, 4
_QUIET = 0.3  # cells this far under the mean count half, or hiss would decide
_CANCELLED = 0.06  # 12 dB
_BATCH = 8  # frames for each pass over the sums, whose traffic to the cache would otherwise set the pace


class Frames(NamedTuple):
    spectra: np.ndarray  # (frames, groups, 4, 16), each frame at unit level
    levels: np.ndarray  # (frames,) float32, with a mean near 1
    weights: np.ndarray  # (frames,) float32, with a mean of 1: how much each frame counts


def leveled(spectra: np.ndarray, levels: np.ndarray, weights: np.ndarray, outliers: int) -> Frames:
    """Frames in which none is far louder than all but `outliers` of them, so that a bang cannot rule the rest."""
    usual = np.sort(levels)[-min(outliers, (len(levels) + 1) // 2)]
    levels = np.minimum(levels, 2 * usual) if usual > 0 else levels
    return Frames(
        spectra, (levels / (levels.mean() + 1e-300)).astype(np.float32), (weights / weights.mean()).astype("f")
    )


@kernel
def average(frames: Frames, mean: np.ndarray) -> None:
    """Sets `mean` to that of the frames' cross-spectra."""
    spectra, mean = shaped(frames.spectra, (4, WIDTH)), shaped(mean, (4, WIDTH))
    mean[:] = 0
    for first in range(0, len(spectra), _BATCH):
        for group in range(spectra.shape[1]):
            sums = _cell(mean, (group,))
            for t in range(first, min(first + _BATCH, len(spectra))):
                sums = _plus(
                    sums,
                    frames.levels[t] * frames.weights[t] * np.float32(1 / len(spectra)),
                    _cell(spectra, (t, group)),
                )
            _set_cell(mean, (group,), sums)


def cancelled_shares(frames: Frames, meters: np.ndarray, levels: np.ndarray, groups: int) -> np.ndarray:
    """For each output, the share of the loud cells in the lowest `groups` where it is far under its microphone."""
    spectra = frames.spectra[:, :groups]
    outputs = np.einsum("tgpl,gkpl->tgkl", spectra, meters[:groups]) * levels[:, None].astype(np.float32)
    power = spectra[:, :, :2].sum(2) * frames.levels[:, None, None]
    loudness = power / (power + _QUIET * power.mean() + 1e-30) * frames.weights[:, None, None]
    return np.einsum("tgl,tgkl->k", loudness, outputs < _CANCELLED * spectra[:, :, :2]) / (loudness.sum() + 1e-30)


@inlined
def _cell(parts: np.ndarray, index: tuple) -> tuple:
    return load(parts, (*index, 0)), load(parts, (*index, 1)), load(parts, (*index, 2)), load(parts, (*index, 3))


@inlined
def _set_cell(parts: np.ndarray, index: tuple, cell: tuple) -> None:
    for part in range(4):
        store(parts, (*index, part), cell[part])


@inlined
def _plus(sums: tuple, weight: float, cell: tuple) -> tuple:
    return (
        sums[0] + weight * cell[0],
        sums[1] + weight * cell[1],
        sums[2] + weight * cell[2],
        sums[3] + weight * cell[3],
    )


@inlined
def _dot(cell: tuple, meter: tuple) -> float:
    return (cell[0] * meter[0] + cell[1] * meter[1]) + (cell[2] * meter[2] + cell[3] * meter[3])


def reweigh(
    frames: Frames, meters: np.ndarray, edges: np.ndarray, speech_bands: int, detail: int, covariances: np.ndarray
) -> np.ndarray:
    """Fills `covariances` (groups, 2 rows, 4, 16) with Vₖ, in the bands between `edges`.

    `meters`, of the same shape, turn a cross-spectrum into each output's power. Returns the first output's share of
    each band (frames, bands).
    """
    power = aligned_zeros(_BATCH, 2, (int(edges[-1]) + 2) * WIDTH)
    return _reweigh(*frames, meters, edges, speech_bands, detail, covariances, power)


@kernel
def _reweigh(
    spectra: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    meters: np.ndarray,
    edges: np.ndarray,
    speech_bands: int,
    detail: int,
    covariances: np.ndarray,
    power: np.ndarray,
) -> np.ndarray:
    """`power` is room for a batch of the outputs' power spectra, with a margin of one group at each end."""
    spectra, bands = shaped(spectra, (4, WIDTH)), len(edges) - 1
    meters, covariances = shaped(meters, (2, 4, WIDTH)), shaped(covariances, (2, 4, WIDTH))
    band_power, coarse = np.zeros((_BATCH, 2, bands + 2), np.float32), np.zeros((_BATCH, 2, bands), np.float32)
    loudness, shares = np.zeros((len(spectra), 2), np.float32), np.zeros((len(spectra), bands), np.float32)
    covariances[: edges[-1]] = 0
    for start in range(0, len(spectra), _BATCH):
        count = min(_BATCH, len(spectra) - start)
        for band in range(bands):
            scale = np.float32(1 / (WIDTH * (edges[band + 1] - edges[band])))
            weight = np.float32((band < speech_bands) / (WIDTH * edges[speech_bands]))
            for i in range(count):
                t = start + i
                first, second, share = _measure(spectra, t, levels[t], meters, edges[band], edges[band + 1], power, i)
                band_power[i, 0, band + 1], band_power[i, 1, band + 1] = first * scale, second * scale
                shares[t, band] = share * scale
                loudness[t, 0] += first * weight
                loudness[t, 1] += second * weight
        for i in range(count):
            for k in range(2):
                _coarse(loudness[start + i, k], band_power[i, k], detail, coarse[i, k])
        for band in range(bands):
            for group in range(edges[band], edges[band + 1]):
                sums_0, sums_1 = _cell(covariances, (group, 0)), _cell(covariances, (group, 1))
                for i in range(count):
                    cell, level = _cell(spectra, (start + i, group)), levels[start + i] * weights[start + i]
                    sums_0 = _plus(sums_0, level / _variance(coarse[i, 0, band], power, i, 0, group, detail), cell)
                    sums_1 = _plus(sums_1, level / _variance(coarse[i, 1, band], power, i, 1, group, detail), cell)
                _set_cell(covariances, (group, 0), sums_0)
                _set_cell(covariances, (group, 1), sums_1)
    return shares


@inlined
def output_powers(spectra: np.ndarray, t: int, level: float, meters: np.ndarray, group: int) -> tuple:
    cell = _cell(spectra, (t, group))
    first, second = _dot(cell, _cell(meters, (group, 0))), _dot(cell, _cell(meters, (group, 1)))
    return larger(first * level, 1e-12), larger(second * level, 1e-12)


@inlined
def _measure(
    spectra: np.ndarray, t: int, level: float, meters: np.ndarray, start: int, stop: int, power: np.ndarray, place: int
) -> tuple:
    """Writes the outputs' power in one band of one frame. Returns its sums, and the sum of the first one's share."""
    sum_0 = sum_1 = share = spread(0)
    for group in range(start, stop):
        first, second = output_powers(spectra, t, level, meters, group)
        share += first / (first + second)
        store(power, (place, 0, (group + 1) * WIDTH), first)
        store(power, (place, 1, (group + 1) * WIDTH), second)
        sum_0 += first
        sum_1 += second
    return total(sum_0), total(sum_1), total(share)


@inlined
def _coarse(frame: float, bands: np.ndarray, detail: int, coarse: np.ndarray) -> None:
    """Each band's factor of the variance. `bands` has a spare place at each end."""
    bands[0], bands[-1] = bands[1], bands[-2]
    for band in range(len(coarse)):
        both = np.sqrt(frame * (bands[band] + bands[band + 1] + bands[band + 2]) * np.float32(1 / 3))
        coarse[band] = frame if detail == BY_FRAME else both if detail == BY_BAND else np.sqrt(np.sqrt(both))


@inlined
def _variance(coarse: float, power: np.ndarray, place: int, output: int, group: int, detail: int) -> float:
    if detail != BY_CELL:
        return spread(coarse) + _FLOOR
    near, start = spread(0), (group + 1) * WIDTH
    for offset in range(_NEAREST, _FURTHEST + 1):
        near += load(power, (place, output, start - offset)) + load(power, (place, output, start + offset))
    root = sqrt(near * (0.5 / (_FURTHEST + 1 - _NEAREST)))
    return coarse * root * sqrt(root) + _FLOOR  # frame^⅛ band^⅛ cell^¾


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
