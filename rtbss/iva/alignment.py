"""Which talker goes to which output: the same one in every band, and the one that suits each microphone."""

import numpy as np
from scipy import fft

from rtbss.dsp.jit import kernel

# Neighbouring bands rise and fall together; distant ones may not, as vowels and hisses take turns.
_NEAR_BANDS = 2.5
_FAR_WEIGHT = 0.05
_LEAST_GAIN = 0.15  # in weighted correlation, for a swap to be worth making
_MOST_SWAPS = 12


@kernel
def swapped_bands(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The bands whose share of power (frames, bands) moves against the others'. Frames without level are left out.

    Swaps whichever run of bands most raises the agreement, until none does.
    """
    agreement, bands = _agreement(shares, levels), shares.shape[1]
    signs = np.ones(bands)
    for _ in range(_MOST_SWAPS):
        best, best_start, best_stop = -_LEAST_GAIN, 0, 0
        # What a run has in common with the rest grows, for each band that joins it, by what that band has in common
        # with all after it and before the run, less what it has with the run.
        joining = np.zeros(bands)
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
def _agreement(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The correlation between each two bands' shares, weighted by their nearness."""
    bands, count = shares.shape[1], 1e-9
    mean, centred, products = (
        np.zeros(bands, np.float32),
        np.empty(bands, np.float32),
        np.zeros((bands, bands), np.float32),
    )
    for t in range(len(shares)):
        if levels[t] > 0:
            count += 1
            for band in range(bands):
                mean[band] += (shares[t, band] - mean[band]) / count
    for t in range(len(shares)):
        for band in range(bands):
            centred[band] = (shares[t, band] - mean[band]) * (levels[t] > 0)
        for band in range(bands):
            factor, row = centred[band], products[band]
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


def crossing(rows: np.ndarray, lowest: int) -> float:
    """Positive if each output holds the talker whom the other microphone hears louder, or sooner.

    The product of the two cross paths over the two direct paths does not depend on the microphones' gains.
    """
    ratio = (rows[:, 0, 1] * rows[:, 1, 0] / (rows[:, 0, 0] * rows[:, 1, 1] + 1e-20)).astype(np.complex64)
    size = abs(ratio) + 1e-20
    arrival = fft.irfft(ratio / size, 2 * len(rows)) ** 2
    early, late = arrival[len(rows) + 1 :].sum(), arrival[1 : len(rows)].sum()
    return float(np.log(size[lowest:]).mean() + (early - late) / (early + late + 1e-20))
