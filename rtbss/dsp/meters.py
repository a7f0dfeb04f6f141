"""What can be told from the outputs alone: how clean each is, who speaks, and from where."""

from typing import NamedTuple

import numpy as np
from scipy import fft

FRAME_SECONDS = 0.064
_BANDS = 32
_LOWEST_HZ, _HIGHEST_HZ = 100, 4000
_LONGEST_DELAY_SECONDS = 0.01
_ECHO = 0.6  # what is left of a sound's power one hop later, in a live room
_OVER_LEAK = 8.0  # a talker is heard where their output is this far over what leak would explain
_OVER_NOISE = 8.0  # and over the quietest frames
_FAINTEST = 3e-3  # and within 25 dB of their own loudest
_HELD_FRAMES = 8  # someone still counts as speaking this long after they were heard
_LEAST_FRAMES = 8  # for which each talker must be heard, or a leak cannot be told from the talker
_FINER = 8  # delays are tried at this many times the sample rate


class Reading(NamedTuple):
    sir_db: tuple[float | None, float | None]
    speaking: tuple[bool, bool]  # now, on each output
    anyone: bool


def read(powers: np.ndarray) -> Reading:
    """From the outputs' `band_powers` over the last seconds."""
    leak = leaks(powers)
    talking, level = heard(powers, leak), powers.sum((0, 2))
    first, second = talking[:, -_HELD_FRAMES:].any(1).tolist()
    anyone = bool(level[-_HELD_FRAMES:].max() > max(_OVER_NOISE * level.min(), _FAINTEST * level.max()))
    if talking.sum(1).min() < _LEAST_FRAMES:
        return Reading((None, None), (first, second), anyone)
    return Reading(sir_db(powers, leak), (first, second), anyone)


def sir_db(powers: np.ndarray, leak: np.ndarray) -> tuple[float, float]:
    spectra = powers.sum(1)
    interference = (leak * spectra[::-1]).sum(1)
    first, second = 10 * np.log10(np.maximum(spectra.sum(1) / interference - 1, 0.01))
    return float(first), float(second)


def band_powers(audio: np.ndarray, rate: int) -> np.ndarray:
    """(2, frames, bands) of `audio` (samples, 2), in frames that overlap by half and end where it does."""
    size = 2 * fft.next_fast_len(round(FRAME_SECONDS * rate / 2), real=True)
    frames = np.lib.stride_tricks.sliding_window_view(audio.T, size, axis=1)[
        :, (len(audio) - size) % (size // 2) :: size // 2
    ]
    spectra = fft.rfft(frames * np.hanning(size).astype(np.float32))
    edges = np.round(np.linspace(_LOWEST_HZ**0.5, _HIGHEST_HZ**0.5, _BANDS + 1) ** 2 * size / rate).astype(int)
    return np.add.reduceat(abs(spectra[..., : edges[-1]]).astype(float) ** 2, edges[:-1], axis=-1) + 1e-40


def leaks(powers: np.ndarray, share: float = 0.5) -> np.ndarray:
    """(2 outputs, bands): the part of the other output's power that shows up in this one.

    It is measured in the cells where this output is lowest beside the other, up to `share` of the other's power.
    """
    other = powers[::-1]
    order = np.argsort(powers / other, axis=1)
    own, other = np.take_along_axis(powers, order, 1), np.take_along_axis(other, order, 1)
    chosen = other.cumsum(1) - other < share * other.sum(1, keepdims=True)
    return (own * chosen).sum(1) / (other * chosen).sum(1)


def heard(powers: np.ndarray, leak: np.ndarray) -> np.ndarray:
    """(2 outputs, frames): whether the output's own talker is heard."""
    echoing = powers.copy()
    for frame in range(1, powers.shape[1]):
        np.maximum(echoing[:, frame], _ECHO * echoing[:, frame - 1], out=echoing[:, frame])
    noise = np.quantile(powers, 0.05, axis=1, keepdims=True)
    own = powers * (powers > _OVER_LEAK * leak[:, None] * echoing[::-1] + _OVER_NOISE * noise)
    level = powers.sum(2)
    return (own.sum(2) > level / 2) & (level > _FAINTEST * level.max(1, keepdims=True))


def talker_delays(filters: np.ndarray, rate: int) -> tuple[float, float]:
    """For each output of `filters` (2, 2, taps): how much later its talker reaches the second microphone, in seconds."""
    size = fft.next_fast_len(max(filters.shape[-1], round(0.064 * rate)), real=True)
    response = fft.rfft(filters, size)[..., : min(size // 2, round(8000 * size / rate))]
    # The row that cancels a talker holds the ratio between their two paths.
    cross = np.array([-response[1, 0] * response[1, 1].conj(), -response[0, 0] * response[0, 1].conj()])
    fine = _FINER * 2 * cross.shape[-1]
    arrivals = abs(fft.irfft(cross / (abs(cross) + 1e-30), fine))
    step = size / rate / fine
    reach = round(_LONGEST_DELAY_SECONDS / step)
    first, second = (np.roll(arrivals, reach, axis=-1)[:, : 2 * reach + 1].argmax(-1) - reach) * step
    return float(first), float(second)
