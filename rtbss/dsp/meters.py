"""What can be told from the signals alone: how clean each output is, and who speaks."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import fft

FRAME_SECONDS = 0.064
_BANDS = 32
_LOWEST_HZ, _HIGHEST_HZ = 100, 4000
_KEPT = 0.4  # of the microphone's power
_OVER_NOISE = 8.0  # times the quietest frames
_OWN_SHARE = 0.15  # of the microphone's frame
_FAINTEST = 5e-3  # of its loudest frame
_LEAK_SHARE = 0.2  # of the other output's amplitude
_SLOPE, _OPTIMISM_DB = 1.09, 5.5  # the lowest cells leak less than the rest; fitted to the true SIR in 46 scenes
_HELD_FRAMES = 8  # someone still counts as speaking this long after they were heard
_LEAST_FRAMES = 8  # for which each talker must be heard, or a leak cannot be told from the talker


class Reading(NamedTuple):
    sir_db: tuple[float | None, float | None]
    speaking: tuple[bool, bool]  # now, on each output
    anyone: bool


def read(powers: np.ndarray, microphones: np.ndarray) -> Reading:
    """From the `band_powers` of the outputs and of their microphones, over the last seconds."""
    talking, level = heard(powers, microphones), microphones.sum((0, 2))
    first, second = (bool(row[-_HELD_FRAMES:].any()) for row in talking)
    anyone = bool(level[-_HELD_FRAMES:].max() > max(_OVER_NOISE * level.min(), _FAINTEST * level.max()))
    if talking.sum(1).min() < _LEAST_FRAMES:
        return Reading((None, None), (first, second), anyone)
    return Reading(_sir_db(powers), (first, second), anyone)


def _sir_db(powers: np.ndarray) -> tuple[float, float]:
    """Where an output is lowest beside the other, what it has is leak. Each band's leak is measured in those cells."""
    own = np.maximum(powers - _floor(powers, 0.03), 0.1 * powers)  # less the noise
    order = np.argsort(own / own[::-1], axis=1)
    low, other = np.take_along_axis(own, order, 1), np.take_along_axis(own[::-1], order, 1)
    weights = np.sqrt(other)
    weights *= weights.cumsum(1) - weights < _LEAK_SHARE * weights.sum(1, keepdims=True)
    leak = (weights * low / other).sum(1) / weights.sum(1)
    ratio = own.sum((1, 2)) / (leak * own[::-1].sum(1)).sum(1)
    first, second = _SLOPE * 10 * np.log10(np.maximum(ratio - 1, 0.01)) - _OPTIMISM_DB
    return float(first), float(second)


def hop_at(rate: int) -> int:
    """Samples from one frame to the next."""
    return fft.next_fast_len(round(FRAME_SECONDS * rate / 2), real=True)


def band_powers(audio: np.ndarray, rate: int) -> np.ndarray:
    """(2, frames, bands) of `audio` (samples, 2), in frames that overlap by half and end where it does."""
    hop, (window, edges) = hop_at(rate), _bands(rate)
    frames = np.lib.stride_tricks.sliding_window_view(audio.T, 2 * hop, axis=1)[:, len(audio) % hop :: hop]
    spectra = fft.rfft(frames * window)
    return np.add.reduceat(abs(spectra[..., : edges[-1]]).astype(float) ** 2, edges[:-1], axis=-1) + 1e-40


@functools.lru_cache(maxsize=8)
def _bands(rate: int) -> tuple[np.ndarray, np.ndarray]:
    size = 2 * hop_at(rate)
    edges = np.linspace(_LOWEST_HZ**0.5, _HIGHEST_HZ**0.5, _BANDS + 1) ** 2 * size / rate
    return np.hanning(size).astype(np.float32), np.round(edges).astype(int)


def _floor(powers: np.ndarray, share: float) -> np.ndarray:
    """(2, 1, bands): the power that only this share of the frames stays under."""
    rank = round(share * (powers.shape[1] - 1))
    return np.partition(powers, rank, axis=1)[:, rank : rank + 1]


def heard(outputs: np.ndarray, microphones: np.ndarray) -> np.ndarray:
    """(2 outputs, frames): whether the output's own talker is heard. Both are `band_powers`.

    A talker keeps their microphone's level, so they are the cells that the output has not turned down.
    """
    noise, level = _floor(outputs, 0.05), microphones.sum(2)
    own = (outputs * ((outputs > _KEPT * microphones) & (outputs > _OVER_NOISE * noise))).sum(2)
    return (own > _OWN_SHARE * level) & (own > _FAINTEST * level.max(1, keepdims=True))
