"""Which talker goes to which output: the same one in every band, and the one that suits each microphone."""

import numpy as np
from scipy import fft

from rtbss.dsp.jit import kernel

_VOTE_ROUNDS = 12


@kernel
def swapped_bands(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The bands whose share of power (frames, bands) moves against the majority's. Frames without level are left out."""
    bands, weights = shares.shape[1], (levels > 0).astype(np.float32)
    mean, products = np.zeros(bands, np.float32), np.zeros((bands, bands), np.float32)
    centred, weight = np.empty(bands, np.float32), weights.sum() + 1e-20
    for t in range(len(shares)):
        for band in range(bands):
            mean[band] += shares[t, band] * weights[t] / weight
    for t in range(len(shares)):
        for band in range(bands):
            centred[band] = shares[t, band] - mean[band]
        for band in range(bands):
            factor, row = centred[band] * weights[t], products[band]
            for other in range(bands):
                row[other] += factor * centred[other]
    # The leading eigenvector of the bands' correlations, by power iteration from "all agree".
    scale, vote, heard = np.empty(bands), np.ones(bands), np.empty(bands)
    for band in range(bands):
        scale[band] = 1 / np.sqrt(products[band, band] + 1e-12)
    for _ in range(_VOTE_ROUNDS):
        for band in range(bands):
            heard[band] = 0
            for other in range(bands):
                heard[band] += products[band, other] * scale[band] * scale[other] * vote[other]
        vote, heard = heard, vote
    majority = 0.0
    for band in range(bands):
        majority += vote[band] * abs(vote[band])
    return vote * majority < 0


def crossing(rows: np.ndarray, lowest: int) -> float:
    """Positive if each output holds the talker whom the other microphone hears louder, or sooner.

    The product of the two cross paths over the two direct paths does not depend on the microphones' gains.
    """
    ratio = (rows[:, 0, 1] * rows[:, 1, 0] / (rows[:, 0, 0] * rows[:, 1, 1] + 1e-20)).astype(np.complex64)
    size = abs(ratio) + 1e-20
    arrival = fft.irfft(ratio / size, 2 * len(rows)) ** 2
    early, late = arrival[len(rows) + 1 :].sum(), arrival[1 : len(rows)].sum()
    return float(np.log(size[lowest:]).mean() + (early - late) / (early + late + 1e-20))
