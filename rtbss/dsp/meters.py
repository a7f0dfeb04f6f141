"""How clean each output is, told from the outputs alone."""

import functools

import numpy as np

from rtbss.dsp.stft import spectrogram
from rtbss.timing import Timing

_BANDS = 32
_LOWEST_HZ, _HIGHEST_HZ = 100, 4000
_LEAK_SHARE = 0.2  # of the other outputs' amplitude
_SLOPE, _OPTIMISM_DB = 1.09, 5.5  # the lowest cells leak less than the rest; fitted to the true SIR in 46 scenes
_LEAST_HOPS = 32  # of the detector's, for which a talker must be heard, or a leak cannot be told from them

Decibels = tuple[float | None, ...]


def sir_db(powers: np.ndarray, speech: np.ndarray) -> Decibels:
    """From the outputs' `band_powers`, and who speaks (hops, outputs), over the last seconds.

    Where an output is lowest beside the others, what it has is leak. Each band's leak is measured in those cells.
    """
    heard = np.flatnonzero(np.count_nonzero(speech, axis=0) >= _LEAST_HOPS)
    if len(heard) < 2:
        return (None,) * len(powers)
    rank = round(0.03 * (powers.shape[1] - 1))
    own = np.maximum(powers - np.partition(powers, rank, axis=1)[:, rank : rank + 1], 0.1 * powers)[heard]  # less noise
    others = np.einsum("jk,ktb->jtb", 1 - np.eye(len(heard)), own)
    order = np.argsort(own / others, axis=1)
    low, other = np.take_along_axis(own, order, 1), np.take_along_axis(others, order, 1)
    weights = np.sqrt(other)
    weights *= weights.cumsum(1) - weights < _LEAK_SHARE * weights.sum(1, keepdims=True)
    leak = (weights * low / other).sum(1) / weights.sum(1)
    ratios = own.sum((1, 2)) / (leak * others.sum(1)).sum(1)
    found = dict(
        zip(heard, (_SLOPE * 10 * np.log10(np.maximum(ratios - 1, 0.01)) - _OPTIMISM_DB).tolist(), strict=True)
    )
    return tuple(map(found.get, np.arange(len(powers))))


def hop_at(rate: int) -> int:
    """Samples from one frame to the next: 32 ms."""
    return Timing(rate, 0).tick // 4


def band_powers(audio: np.ndarray, rate: int) -> np.ndarray:
    """(channels, frames, bands) of `audio` (samples, channels), in frames that overlap by half and end with it."""
    hop, edges = hop_at(rate), _edges(rate)
    return np.add.reduceat(spectrogram(audio.T, 2 * hop, hop, edges[-1]), edges[:-1], axis=-1) + 1e-40


@functools.lru_cache(maxsize=8)
def _edges(rate: int) -> np.ndarray:
    hz = np.linspace(_LOWEST_HZ**0.5, _HIGHEST_HZ**0.5, _BANDS + 1) ** 2
    return np.round(hz * 2 * hop_at(rate) / rate).astype(int)
