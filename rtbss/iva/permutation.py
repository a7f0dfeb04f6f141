"""The permutation problem, for two outputs at a time: which bins have their talkers the other way round."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, sqrt, store

# Neighbouring bands rise and fall together; distant ones may not, as vowels and hisses take turns.
_NEAR_BANDS = 2.5
_FAR_WEIGHT = 0.05
_LEAST_GAIN = 0.15  # in weighted correlation, for a swap to be worth making
_MOST_SWAPS = 12
_PITCH_HZ = 80, 400
_HARMONICS = 5  # the highest that is asked
_VOTING_HZ = 8  # to each side: bins this near vote together
_LEAST_COVARIANCE = 0.01  # for a swap to be worth making
_BEARING_WEIGHT, _BEARING_FRAMES = 6.0, 20  # a room bends delays, so they count less as frames pass this many
_LAST_BEARING_FRAMES = 100


class Paths(NamedTuple):
    """From two talkers to their two microphones, in each bin."""

    first_direct: np.ndarray
    to_first: np.ndarray
    to_second: np.ndarray
    second_direct: np.ndarray


@kernel
def swapped_bands(shares: np.ndarray, weights: np.ndarray, bearings: np.ndarray) -> np.ndarray:
    """The bands in which one output's lead in power (frames, bands) moves against that in the other bands.

    The frames have `weights`, and `bearings` adds what `bearing_votes` says of each band.
    Swaps whichever run of bands most raises the agreement, until none does.
    """
    agreement, bands = _agreement(shares, weights), shares.shape[1]
    signs = np.ones(bands)
    for _ in range(_MOST_SWAPS):
        best, best_start, best_stop = -_LEAST_GAIN, 0, 0
        # What a run has in common with the rest grows, for each band that joins it, by what that band has in common
        # with all after it and before the run, less what it has with the run.
        joining = bearings * signs
        for band in range(bands):
            for other in range(bands):
                joining[band] += agreement[band, other] * signs[band] * signs[other]
        for start in range(bands - 1, -1, -1):
            with_the_rest = 0.0
            for band in range(start, bands):
                joining[band] -= 2 * agreement[start, band] * signs[band] * signs[start]
                with_the_rest += joining[band]
                if with_the_rest < best:
                    best, best_start, best_stop = with_the_rest, start, band + 1
        if best_start == best_stop:
            break
        for band in range(best_start, best_stop):
            signs[band] = -signs[band]
    return signs * (signs.sum() + 0.5) < 0


@kernel
def _agreement(shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The correlation between each two bands' shares, weighted by their nearness."""
    bands, count = shares.shape[1], 1e-9
    mean, centred, products = (
        np.zeros(bands, np.float32),
        np.empty(bands, np.float32),
        np.zeros((bands, bands), np.float32),
    )
    for t in range(len(shares)):
        count += weights[t]
        for band in range(bands):
            mean[band] += (shares[t, band] - mean[band]) * np.float32(weights[t] / count)
    for t in range(len(shares)):
        for band in range(bands):
            centred[band] = shares[t, band] - mean[band]
        for band in range(bands):
            factor, row = centred[band] * weights[t], products[band]
            for other in range(bands):
                row[other] += factor * centred[other]
    agreement = np.zeros((bands, bands))
    for distance in range(1, bands):
        nearness = _FAR_WEIGHT + np.exp(-distance / _NEAR_BANDS)
        for band in range(bands - distance):
            other = band + distance
            correlation = products[band, other] / np.sqrt(products[band, band] * products[other, other] + 1e-20)
            agreement[band, other] = agreement[other, band] = nearness * correlation
    return agreement


def harmonic_groups(bin_hz: float) -> int:
    """How many groups of bins `swapped_fundamentals` needs."""
    return _HARMONICS * round(_PITCH_HZ[1] / bin_hz) // WIDTH + 1


@kernel
def swapped_fundamentals(ones: np.ndarray, others: np.ndarray, weights: np.ndarray, bin_hz: float) -> np.ndarray:
    """The low bins in which two outputs' shares of power (frames, bins) move against those of their harmonics.

    A voice's fundamental is narrower than a band, and has a valley above it, so the bands' vote can miss it.
    """
    low, high = round(_PITCH_HZ[0] / bin_hz), round(_PITCH_HZ[1] / bin_hz)
    groups, count = ones.shape[1] // WIDTH, high - low
    cells = np.empty((2, groups * WIDTH), np.float32)  # each bin's share, from -1 to 1, and how much it counts
    sums = np.zeros((4, count), np.float32)
    for t in range(len(weights)):
        for group in range(groups):
            first, second = load(ones, (t, group * WIDTH)), load(others, (t, group * WIDTH))
            store(cells, (0, group * WIDTH), (first - second) / (first + second))
            store(cells, (1, group * WIDTH), sqrt(sqrt(first + second)))
        for i in range(count):
            own, weight, theirs = cells[0, low + i], cells[1, low + i] * weights[t], np.float32(0)
            for harmonic in range(2, _HARMONICS + 1):
                theirs += cells[0, np.uint64(harmonic * (low + i))]
            sums[0, i] += weight
            sums[1, i] += weight * own
            sums[2, i] += weight * theirs
            sums[3, i] += weight * own * theirs
    reach, votes = round(_VOTING_HZ / bin_hz), np.zeros(count)
    for i in range(count):
        covariance = (sums[3, i] - sums[1, i] * sums[2, i] / sums[0, i]) / sums[0, i] / (_HARMONICS - 1)
        for near in range(max(i - reach, 0), min(i + reach + 1, count)):
            votes[near] += covariance + _LEAST_COVARIANCE
    return low + np.nonzero(votes < 0)[0]


def bearing_votes(paths: Paths, edges: np.ndarray, frames: float) -> np.ndarray:
    """For each band between `edges`, in bins: how well it fits the delay between the talkers that all bands show."""
    if frames > _LAST_BEARING_FRAMES:
        return np.zeros(len(edges) - 1, np.float32)
    phases, _, arrival = _cross_paths(paths)
    delay = abs(arrival).argmax()
    # A swap reverses the phase, so only its sine tells.
    votes = phases.imag * np.sin(np.float32(-np.pi * delay / len(phases)) * np.arange(len(phases), dtype=np.float32))
    weight = _BEARING_WEIGHT / (1 + frames / _BEARING_FRAMES)
    return (weight * np.sign(arrival[delay]) * np.add.reduceat(votes, edges[:-1]) / np.diff(edges)).astype(np.float32)


def crossing(paths: Paths, lowest: int) -> float:
    """Positive if each output holds the talker whom the other microphone hears louder, or sooner."""
    _, sizes, arrival = _cross_paths(paths)
    early, late = np.square(arrival[len(sizes) + 1 :]).sum(), np.square(arrival[1 : len(sizes)]).sum()
    return float(np.log(sizes[lowest:]).mean() + (early - late) / (early + late + 1e-20))


def _cross_paths(paths: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The product of the two cross paths over the two direct paths: its phases, its sizes, and the phases in time.

    It does not depend on the microphones' gains, or on a delay in one of them.
    """
    cross, direct = paths.to_first * paths.to_second, paths.first_direct * paths.second_direct + 1e-18
    size, scale = abs(cross), 1 / abs(direct)  # a complex quotient would take ten times as long as these products
    phases = (cross * (1 / (size + 1e-30))) * (direct.conj() * scale)
    return phases, size * scale + 1e-20, fft.irfft(phases, 2 * len(phases))
