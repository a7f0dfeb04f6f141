"""Offsets and mains hum: kept out of all learning, and out of the filters' outputs when they are there."""

import functools
from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined, realtime

TONES_HZ = (0, 50, 60)
_WIDTH_HZ = 8  # of each notch: it settles in a tick, and no voice reaches it
_TINY = 1e-20  # keeps the phasors clear of denormals
_BLOCKS = 6  # a tone must last this many blocks
_NOTICEABLE = 1e-3  # of the power of the loudest of them


class Notches(NamedTuple):
    turns: np.ndarray  # (tones,): of each one's phasor, per sample
    speed: float
    phasors: np.ndarray  # (channels, tones)


def new_notches(rate: int, channels: int) -> Notches:
    turns = np.exp(2j * np.pi * np.array(TONES_HZ) / rate)
    return Notches(turns, np.pi * _WIDTH_HZ / rate, np.zeros((channels, len(TONES_HZ)), complex))


@realtime
def cancel(notches: Notches, heard: np.ndarray, out: np.ndarray, count: int) -> None:
    """Follows each tone with a turning phasor, by least mean squares, and subtracts them. Channels are rows."""
    phasors, fifty, sixty = notches.phasors, notches.turns[1], notches.turns[2]
    for k in range(0, len(heard), 2):  # each sample waits for the last, so two channels take no longer than one
        other = min(k + 1, len(heard) - 1)
        left, right = (
            (phasors[k, 0], phasors[k, 1], phasors[k, 2]),
            (phasors[other, 0], phasors[other, 1], phasors[other, 2]),
        )
        for n in range(count):
            u, left = _follow(heard[k, n] + _TINY, left, fifty, sixty, notches.speed)
            v, right = _follow(heard[other, n] + _TINY, right, fifty, sixty, notches.speed)
            out[k, n], out[other, n] = u * (abs(u) > _TINY), v * (abs(v) > _TINY)
        for tone in range(3):
            phasors[k, tone], phasors[other, tone] = left[tone], right[tone]


class HumFilter:
    def __init__(self, rate: int, channels: int) -> None:
        self._notches = new_notches(rate, channels)
        self._powers = np.zeros((_BLOCKS, channels, len(TONES_HZ) + 1))  # the last column is all that remains
        self._count = 0
        self.energies = np.zeros(channels, np.float32)  # of what `clean` gave last

    def clean(self, frames: np.ndarray) -> np.ndarray:
        """Takes the next (frames, channels), and returns them without hum as (channels, frames)."""
        block = frames.T.astype(np.float32, order="C")
        silent = [m for m, signal in enumerate(block) if not (signal[0] or signal.any())]
        cancel(self._notches, block, block, block.shape[1])
        for m in silent:  # the notches' ringing must not pass for a signal
            block[m] = self._notches.phasors[m] = 0
        self.energies, powers = np.vecdot(block, block), self._powers[self._count % _BLOCKS]
        powers[:, :-1], powers[:, -1] = abs(self._notches.phasors) ** 2, self.energies / block.shape[1]
        self._count += 1
        return block

    def skip(self, frames: int) -> None:
        """Lets time pass without hearing it."""
        self._notches.phasors[:] *= self._notches.turns**frames

    @property
    def tones(self) -> tuple[int, ...]:
        """Those that are there now, in Hz."""
        steady = self._powers.min(0)[:, :-1] > _NOTICEABLE * self._powers.max(0)[:, -1:]
        steady &= self._powers.min(0)[:, :-1] > self._powers.max(0)[:, :-1] / 4
        return tuple(hz for hz, found in zip(TONES_HZ, steady.any(0), strict=True) if found)


@inlined
def _follow(sample: float, phasors: tuple, fifty: complex, sixty: complex, speed: float) -> tuple:
    rest = (sample - phasors[0].real) - (phasors[1].real + phasors[2].real)
    return rest, (
        phasors[0] + speed * rest,
        (phasors[1] + 2 * speed * rest) * fifty,
        (phasors[2] + 2 * speed * rest) * sixty,
    )


def without_tones(filters: np.ndarray, tones: tuple[int, ...], rate: int, taps: int) -> np.ndarray:
    """`filters` of at most `taps`, changed only around `tones` so that their response there is zero."""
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
