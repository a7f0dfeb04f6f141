"""A bank of complex one-pole resonators, with the same bands at every sample rate and no delay.

Two in a row measure a band. One alone, weighted, is that band's part of the signal: the parts add up to the whole.
"""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, multiply_add, store

BANDS = 2 * WIDTH
TOP = BANDS - 2  # the highest band of speech. The last band holds all above it, which follows its gain
_SPEECH_HZ, _AUDIBLE_HZ = 8_000, 20_000
_KNEE_HZ = 600  # bands are about 50 Hz wide below it, and grow in proportion above
_OVERLAP = 0.7  # a band's half-width over its spacing. The bands' sum then ripples by 2.5%


class Bank(NamedTuple):
    poles: np.ndarray  # (real | imaginary, BANDS)
    feeds: np.ndarray  # (BANDS,): the input's factor, for a gain of 1 at the centre
    parts: np.ndarray  # (BANDS,): turns one resonator's real part into the band's part of the signal
    shares: np.ndarray  # (BANDS,): how much of white noise's power lies in each band
    passed: np.ndarray  # (BANDS,): and how much of it two resonators pass


def new_bank(rate: int, filling: bool = False) -> Bank:
    """The last band only samples the wide range above speech, or speech would leak into it, unless it is `filling`."""
    edges = np.append(_KNEE_HZ * ((1 + _SPEECH_HZ / _KNEE_HZ) ** np.linspace(0, 1, BANDS) - 1), _AUDIBLE_HZ)
    widths, spans = np.diff(edges), np.diff(edges.clip(max=rate / 2))
    widths[-1] = max(0.8 * spans[-1] * filling, widths[TOP])
    # Bands that the rate does not reach repeat the highest that it does, and have no part in the signal.
    centres = np.minimum(edges[:-1] + np.maximum(widths, spans * (1 if filling else 0.5)) / 2, (rate - widths) / 2)
    radii = np.exp(-2 * np.pi * _OVERLAP * widths / rate)
    poles = radii * np.exp(2j * np.pi * centres / rate)
    bank = Bank(aligned_zeros(2, BANDS), *aligned_zeros(4, BANDS))
    bank.poles[:], bank.feeds[:] = (poles.real, poles.imag), 1 - radii
    bank.parts[:TOP] = (2 * spans / rate / (1 - radii))[:TOP]
    bank.shares[:], bank.passed[:] = 2 * spans / rate, (1 - radii) * (1 + radii**2) / (1 + radii) ** 3
    return bank


@inlined
def pair_at(array: np.ndarray, index: tuple, start: int) -> tuple:
    """Sixteen bands from `start` on, of an array that ends in (real | imaginary, BANDS)."""
    return load(array, (*index, 0, start)), load(array, (*index, 1, start))


@inlined
def set_pair(array: np.ndarray, index: tuple, start: int, pair: tuple) -> None:
    store(array, (*index, 0, start), pair[0])
    store(array, (*index, 1, start), pair[1])


@inlined
def ring_once(pole: tuple, state: tuple, fed: float) -> tuple:
    """One sample's step of resonators that are `fed` a real input, already scaled."""
    real = multiply_add(pole[0], state[0], multiply_add(0 - pole[1], state[1], fed))
    return real, multiply_add(pole[0], state[1], pole[1] * state[0])


@inlined
def ring_twice(pole: tuple, states: tuple, fed: float) -> tuple:
    """The same for two resonators in a row, whose input is scaled for both."""
    first, second = ring_once(pole, states[0], fed), states[1]
    real = multiply_add(pole[0], second[0], multiply_add(0 - pole[1], second[1], first[0]))
    return first, (real, multiply_add(pole[0], second[1], multiply_add(pole[1], second[0], first[1])))


@inlined
def stages_at(array: np.ndarray, index: tuple, start: int) -> tuple:
    """The state of two resonators in a row, from an array that ends in (2 stages, real | imaginary, BANDS)."""
    return pair_at(array, (*index, 0), start), pair_at(array, (*index, 1), start)


@inlined
def set_stages(array: np.ndarray, index: tuple, start: int, stages: tuple) -> None:
    set_pair(array, (*index, 0), start, stages[0])
    set_pair(array, (*index, 1), start, stages[1])
