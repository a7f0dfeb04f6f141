"""Offsets and mains hum: kept out of all learning, and out of the filters' outputs when they are there."""

import functools

import numpy as np

from rtbss.dsp.jit import inlined, kernel

TONES_HZ = (0, 50, 60)
_WIDTH_HZ = 8  # of each notch: it settles in a tick, and no voice reaches it
_BLOCKS = 6  # a tone must last this many blocks
_NOTICEABLE = 1e-3  # of the power of the loudest of them


class HumFilter:
    def __init__(self, rate: int) -> None:
        self._turns = np.exp(2j * np.pi * np.array(TONES_HZ) / rate)
        self._speed = np.pi * _WIDTH_HZ / rate
        self._phasors = np.zeros((2, len(TONES_HZ)), complex)  # per channel and tone
        self._powers = np.zeros((_BLOCKS, 2, len(TONES_HZ) + 1))  # the last column is all that remains
        self._count = 0

    def clean(self, frames: np.ndarray) -> np.ndarray:
        """Takes the next (frames, 2), and returns them without hum as (2, frames)."""
        block = np.empty((2, len(frames)), np.float32)
        _cancel(frames, self._turns, self._speed, self._phasors, block, self._powers[self._count % _BLOCKS])
        self._count += 1
        return block

    def skip(self, frames: int) -> None:
        """Lets time pass without hearing it."""
        self._phasors *= self._turns**frames

    @property
    def tones(self) -> tuple[int, ...]:
        """Those that are there now, in Hz."""
        steady = self._powers.min(0)[:, :-1] > _NOTICEABLE * self._powers.max(0)[:, -1:]
        steady &= self._powers.min(0)[:, :-1] > self._powers.max(0)[:, :-1] / 4
        return tuple(hz for hz, found in zip(TONES_HZ, steady.any(0), strict=True) if found)


@kernel
def _cancel(
    frames: np.ndarray, turns: np.ndarray, speed: float, phasors: np.ndarray, block: np.ndarray, powers: np.ndarray
) -> None:
    """Follows each tone with a turning phasor, by least mean squares, and subtracts them."""
    left, right = (phasors[0, 0], phasors[0, 1], phasors[0, 2]), (phasors[1, 0], phasors[1, 1], phasors[1, 2])
    rest = np.zeros(2)
    for n in range(len(frames)):
        u, left = _follow(frames[n, 0], left, turns[1], turns[2], speed)
        v, right = _follow(frames[n, 1], right, turns[1], turns[2], speed)
        block[0, n], block[1, n] = u, v
        rest[0] += u * u
        rest[1] += v * v
    for channel in range(2):
        if not frames[:, channel].any():  # the notches' ringing must not pass for a signal
            block[channel] = rest[channel] = 0
        for tone in range(3):
            phasors[channel, tone] = (right if channel else left)[tone] if rest[channel] else 0
            powers[channel, tone] = abs(phasors[channel, tone]) ** 2
        powers[channel, 3] = rest[channel] / len(frames)


@inlined
def _follow(sample: float, phasors: tuple, fifty: complex, sixty: complex, speed: float) -> tuple:
    rest = (sample - phasors[0].real) - (phasors[1].real + phasors[2].real)
    return rest, (
        phasors[0] + speed * rest,
        (phasors[1] + 2 * speed * rest) * fifty,
        (phasors[2] + 2 * speed * rest) * sixty,
    )


def without_tones(filters: np.ndarray, tones: tuple[int, ...], rate: int, taps: int) -> np.ndarray:
    """`filters` (2, 2, at most `taps`), changed only around `tones` so that their response there is zero."""
    if not tones:
        return filters
    probes, cures = _notches(tones, rate, taps)
    padded = np.pad(filters, ((0, 0), (0, 0), (0, taps - filters.shape[-1])))
    return padded - np.einsum("ijp,pt->ijt", np.einsum("ijt,pt->ijp", padded, probes), cures)


@functools.lru_cache(maxsize=4)
def _notches(tones: tuple[int, ...], rate: int, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """Sinusoids that measure a filter's response at the tones, and smooth bursts that each cancel one measure."""
    angles = 2 * np.pi * np.outer(tones, np.arange(taps)) / rate
    probes = np.concatenate([np.cos(angles), np.sin(angles[np.array(tones) > 0])])
    bursts = probes * np.hanning(taps)
    cures = np.einsum("pq,qt->pt", np.linalg.inv(np.einsum("pt,qt->pq", bursts, probes)), bursts)
    return probes.astype(np.float32), cures.astype(np.float32)
