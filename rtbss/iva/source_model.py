"""How loud each output is taken to be in each cell, and the covariances that this weights.

With variances r(t, f), the code length of outputs y = W x is the sum over cells and outputs of |y|² / r + log r,
less log |det W|² for each cell. With r held, that is Σₖ wₖ Vₖ wₖᴴ - log |det W|², where Vₖ = Σₜ x xᴴ / rₖ.
Covariances are packed as `dsp.matrices` has it, and `rows` are (groups, talkers, microphones, real | imaginary, 16).
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from rtbss.dsp.stft import Grid
from rtbss.runtime.jit import inlined, realtime
from rtbss.runtime.simd import (
    WIDTH,
    aligned_zeros,
    larger,
    load,
    rough_exp2,
    rough_log2,
    shaped,
    spread,
    store,
    total,
)

# How finely the variance follows the output. Coarse models tie the bins together; the fine one is the most exact,
# but by itself stays wherever it starts.
BY_FRAME, BY_BAND, BY_CELL = range(3)

_FLOOR = 1e-4  # no cell is taken to be more than 40 dB under the mean
# A cell's variance is the mean power of the bins this far to each side. Leaving out the cell and its nearest
# neighbours keeps a wrong row from confirming itself, and is worth 0.4 dB.
_NEAREST, _FURTHEST = 2, 4
QUIET = 0.3  # in any judgement, cells this far under the mean count half, or hiss would decide
_CANCELLED = 0.06  # 12 dB
_BATCH = 4  # frames for each microphone, in each pass over the sums. Their traffic to the cache would set the pace


class Frames(NamedTuple):
    spectra: np.ndarray  # (frames, groups, microphones, real | imaginary, 16), each frame at unit level
    levels: np.ndarray  # (frames,) float32, with a mean near 1
    weights: np.ndarray  # (frames,) float32, with a mean of 1: how much each frame counts


def leveled(spectra: np.ndarray, levels: np.ndarray, weights: np.ndarray, bangs: int) -> Frames:
    """Frames in which none is far louder than all but that many, so that a bang cannot rule the rest."""
    usual = np.sort(levels)[-min(bangs, (len(levels) + 1) // 2)]
    levels = np.minimum(levels, 2 * usual) if usual > 0 else levels
    parts = levels / (levels.mean() + 1e-300), weights / weights.mean()
    return Frames(spectra, *(np.ascontiguousarray(part, np.float32) for part in parts))


def thinned(frames: Frames, first: int) -> Frames:
    """Every other one. Nothing is copied: each is followed by the groups of the next, which no kernel reads."""
    count = (len(frames.levels) - first) // 2
    spectra, levels, weights = (part[first : first + 2 * count] for part in frames)
    return Frames(spectra.reshape(count, -1, *spectra.shape[2:]), levels[::2].copy(), weights[::2].copy())


def average(frames: Frames, mean: np.ndarray) -> None:
    """Sets `mean` (groups, ...) to the frames' covariance."""
    weights = aligned_zeros(len(frames.levels), 1, WIDTH)
    weights[:] = (frames.levels * frames.weights / len(weights))[:, None, None]
    mean[:] = 0
    _average(frames.spectra, weights, mean[:, None])


@realtime
def _average(spectra: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> None:
    batch = _BATCH * spectra.shape[2]
    for start in range(0, len(spectra), batch):
        for group in range(len(mean)):
            _accumulate(spectra, start, min(batch, len(spectra) - start), group, weights[start:], mean)


@inlined
def _accumulate(spectra: np.ndarray, start: int, count: int, group: int, weights: np.ndarray, sums: np.ndarray) -> None:
    """Adds x xᴴ of a batch of frames to each talker's `sums`, by their `weights`. Two talkers share each product."""
    spectra, weights, sums = shaped(spectra, (2, WIDTH)), shaped(weights, (WIDTH,)), shaped(sums, (WIDTH,))
    talkers, microphones = sums.shape[1:3]
    for j in range(0, talkers, 2):
        k = min(j + 1, talkers - 1)
        for m in range(microphones):
            first, second = load(sums, (group, j, m, m)), load(sums, (group, k, m, m))
            for i in range(count):
                a, b = load(spectra, (start + i, group, m, 0)), load(spectra, (start + i, group, m, 1))
                first += (a * a + b * b) * load(weights, (i, j))
                second += (a * a + b * b) * load(weights, (i, k))
            store(sums, (group, j, m, m), first)
            store(sums, (group, k, m, m), second)
            for n in range(m + 1, microphones):
                first, first_imaginary = load(sums, (group, j, m, n)), load(sums, (group, j, n, m))
                second, second_imaginary = load(sums, (group, k, m, n)), load(sums, (group, k, n, m))
                for i in range(count):
                    a, b = load(spectra, (start + i, group, m, 0)), load(spectra, (start + i, group, m, 1))
                    c, d = load(spectra, (start + i, group, n, 0)), load(spectra, (start + i, group, n, 1))
                    real, imaginary = a * c + b * d, b * c - a * d
                    first += real * load(weights, (i, j))
                    first_imaginary += imaginary * load(weights, (i, j))
                    second += real * load(weights, (i, k))
                    second_imaginary += imaginary * load(weights, (i, k))
                store(sums, (group, j, m, n), first)
                store(sums, (group, j, n, m), first_imaginary)
                store(sums, (group, k, m, n), second)
                store(sums, (group, k, n, m), second_imaginary)


@inlined
def output(spectra: np.ndarray, t: int, group: int, rows: np.ndarray, k: int) -> tuple:
    real = imaginary = spread(0)
    for m in range(spectra.shape[2]):
        a, b = load(spectra, (t, group, m, 0)), load(spectra, (t, group, m, 1))
        c, d = load(rows, (group, k, m, 0)), load(rows, (group, k, m, 1))
        real, imaginary = real + a * c - b * d, imaginary + a * d + b * c
    return real, imaginary


@inlined
def _power(spectra: np.ndarray, t: int, level: float, group: int, rows: np.ndarray, k: int) -> Any:
    real, imaginary = output(spectra, t, group, rows, k)
    return larger((real * real + imaginary * imaginary) * level, 1e-12)


def output_powers(frames: Frames, rows: np.ndarray) -> np.ndarray:
    """(talkers, frames, bins), in as many groups as `rows` has."""
    powers = np.empty((rows.shape[1], len(frames.levels), len(rows) * WIDTH), np.float32)
    _output_powers(frames.spectra, frames.levels, rows, powers)
    return powers


@realtime
def _output_powers(spectra: np.ndarray, levels: np.ndarray, rows: np.ndarray, powers: np.ndarray) -> None:
    for t in range(len(spectra)):
        for group in range(len(rows)):
            for k in range(len(powers)):
                store(powers, (k, t, group * WIDTH), _power(spectra, t, levels[t], group, rows, k))


def cancelled_shares(outputs: np.ndarray, microphones: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each talker, the share of loud cells in which all other outputs are far under their microphones.

    Both are `output_powers`, and the frames have `weights`.
    """
    power = microphones.sum(0)
    loudness = power / (power + QUIET * power.mean() + 1e-30) * weights[:, None]
    cancelled = outputs.sum(0) - outputs < _CANCELLED * (power - microphones)
    return np.einsum("tf,ktf->k", loudness, cancelled) / (loudness.sum() + 1e-30)


class Room(NamedTuple):
    """Scratch for a batch of frames."""

    power: np.ndarray  # (frames, talkers, bins), with a margin of one group at each end
    inverse: np.ndarray  # (bins,): of all the outputs' power in one frame
    bands: np.ndarray  # (frames, talkers, bands), with a spare place at each end
    coarse: np.ndarray  # (frames, talkers, bands): each band's factor of the variance
    weights: np.ndarray  # (frames, talkers, 16)


def new_room(rows: np.ndarray, grid: Grid, bands: int) -> Room:
    """For the grid's first `bands`."""
    batch, bins = (_BATCH * rows.shape[2], rows.shape[1]), int(grid.edges[bands]) * WIDTH
    shapes = (*batch, bins + 2 * WIDTH), (bins,), (*batch, bands + 2), (*batch, bands), (*batch, WIDTH)
    return Room(*(aligned_zeros(*shape) for shape in shapes))


def reweigh(
    frames: Frames, rows: np.ndarray, grid: Grid, room: Room, detail: int, covariances: np.ndarray
) -> np.ndarray:
    """Fills `covariances` (groups, talkers, ...) with each Vₖ, in the bands that `room` is for.

    Returns each output's share of the power (talkers, frames, bands).
    """
    bands = room.coarse.shape[-1]
    shares = np.empty((rows.shape[1], len(frames.levels), bands), np.float32)
    covariances[:] = 0
    _reweigh(rows, (frames, grid.edges[: bands + 1], grid.speech_bands, detail, covariances, shares, room))
    return shares


@realtime
def _reweigh(rows: np.ndarray, rest: tuple) -> None:
    """With constant counts the compiler unrolls the inner loops, which are very short for two."""
    if rows.shape[1:3] == (2, 2):
        _reweigh_for(numba.int64(2), numba.int64(2), rows, *rest)
    else:
        _reweigh_for(rows.shape[1], rows.shape[2], rows, *rest)


@inlined
def _reweigh_for(
    talkers: int,
    microphones: int,
    rows: np.ndarray,
    frames: Frames,
    edges: np.ndarray,
    speech_bands: int,
    detail: int,
    covariances: np.ndarray,
    shares: np.ndarray,
    room: Room,
) -> None:
    spectra, rows = shaped(frames.spectra, (microphones, 2, WIDTH)), shaped(rows, (talkers, microphones, 2, WIDTH))
    covariances = shaped(covariances, (talkers, microphones, microphones, WIDTH))
    weights = shaped(room.weights, (talkers, WIDTH))
    for start in range(0, len(spectra), len(room.power)):
        count = min(len(room.power), len(spectra) - start)
        for band in range(len(edges) - 1):
            for i in range(count):
                _measure(spectra, start + i, frames.levels[start + i], rows, edges, band, room, i, shares)
        for i in range(count):
            for k in range(talkers):
                _coarse(room.bands[i, k], edges, speech_bands, detail, room.coarse[i, k])
        for band in range(len(edges) - 1):
            for group in range(edges[band], edges[band + 1]):
                for i in range(count):
                    level = frames.levels[start + i] * frames.weights[start + i]
                    for k in range(talkers):
                        variance = _variance(room.coarse[i, k, band], room.power, i, k, group, detail)
                        store(weights, (i, k), level / variance)
                _accumulate(spectra, start, count, group, weights, covariances)


@inlined
def _measure(
    spectra: np.ndarray,
    t: int,
    level: float,
    rows: np.ndarray,
    edges: np.ndarray,
    band: int,
    room: Room,
    place: int,
    shares: np.ndarray,
) -> None:
    """Writes the outputs' power in one band of one frame, its mean, and their mean shares."""
    first, last = edges[band], edges[band + 1]
    for group in range(first, last):
        together = spread(0)
        for k in range(rows.shape[1]):
            power = _power(spectra, t, level, group, rows, k)
            store(room.power, (place, k, (group + 1) * WIDTH), power)
            together += power
        store(room.inverse, (group * WIDTH,), 1 / together)
    scale = np.float32(1) / np.float32(WIDTH * (last - first))
    for k in range(rows.shape[1]):
        powers = share = spread(0)
        for group in range(first, last):
            power = load(room.power, (place, k, (group + 1) * WIDTH))
            powers += power
            share += power * load(room.inverse, (group * WIDTH,))
        room.bands[place, k, band + 1], shares[k, t, band] = total(powers) * scale, total(share) * scale


@inlined
def _coarse(bands: np.ndarray, edges: np.ndarray, speech_bands: int, detail: int, coarse: np.ndarray) -> None:
    frame = np.float32(0)
    for band in range(speech_bands):
        frame += bands[band + 1] * np.float32(edges[band + 1] - edges[band])
    frame /= np.float32(edges[speech_bands])
    bands[0], bands[-1] = bands[1], bands[-2]
    for band in range(len(coarse)):
        both = np.sqrt(frame * (bands[band] + bands[band + 1] + bands[band + 2]) * np.float32(1 / 3))
        coarse[band] = frame if detail == BY_FRAME else both if detail == BY_BAND else np.sqrt(np.sqrt(both))


@inlined
def _variance(coarse: float, power: np.ndarray, place: int, k: int, group: int, detail: int) -> Any:
    if detail != BY_CELL:
        return spread(coarse) + _FLOOR
    near, start = spread(0), (group + 1) * WIDTH
    for offset in range(_NEAREST, _FURTHEST + 1):
        near += load(power, (place, k, start - offset)) + load(power, (place, k, start + offset))
    cell = rough_log2(near * (0.5 / (_FURTHEST + 1 - _NEAREST)))
    return coarse * rough_exp2(cell * 0.75) + _FLOOR  # frame^⅛ band^⅛ cell^¾
