"""Blends each filtered output with its own microphone, band by band, and fills what is taken away with room tone.

It adds no delay. While all bands have the same gains it is a plain mix, so a microphone can pass bit for bit.
"""

from typing import NamedTuple

import numpy as np

from rtbss.dsp.filterbank import (
    BANDS,
    TOP,
    Bank,
    new_bank,
    pair_at,
    ring_once,
    ring_twice,
    set_pair,
    set_stages,
    stages_at,
)
from rtbss.runtime.jit import inlined
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, spread, sqrt, store, total

FILTERED, MICROPHONE, TONE = range(3)  # the gains of a band. The last is a power, as the filterbank measures it
_NOISE_BITS = 12  # each sample takes its bands' noise from a random place in a table of this many bits
_TINY = 1e-20  # keeps the resonators clear of denormals
_NOTHING = 1e-15  # what that leaves in the output is less


class Gains(NamedTuple):
    bank: Bank
    fills: np.ndarray  # (BANDS,): turns a measured power into that of the noise that is fed to its band
    glide: np.ndarray  # (hop,): from 0 to 1, without corners
    ends: np.ndarray  # (outputs, from | to, 3, BANDS): the gains at both ends of this hop, the tone as an amplitude
    bands: np.ndarray  # (outputs, real | imaginary, BANDS)
    tones: np.ndarray  # (outputs, 2 stages, real | imaginary, BANDS)
    noise: np.ndarray  # white, with a power of 1
    seeds: np.ndarray  # (outputs,)


def new_gains(rate: int, hop: int, outputs: int, glide: float = 1) -> Gains:
    """A new gain is reached within that share of a hop."""
    bank = new_bank(rate, filling=True)
    ends = aligned_zeros(outputs, 2, 3, BANDS)
    ends[:, :, FILTERED] = 1
    noise = np.random.default_rng(0).standard_normal((1 << _NOISE_BITS) + BANDS)
    return Gains(
        bank=bank,
        fills=2 * bank.shares / bank.passed / new_bank(rate).passed,  # only the real half is played
        glide=(np.sin(np.pi / 2 * np.minimum(np.arange(1, hop + 1) / (glide * hop), 1)) ** 2).astype(np.float32),
        ends=ends,
        bands=aligned_zeros(outputs, 2, BANDS),
        tones=aligned_zeros(outputs, 2, 2, BANDS),
        noise=((noise - noise.mean()) / noise.std()).astype(np.float32),
        seeds=np.arange(outputs, dtype=np.int64),
    )


@inlined
def aim(gains: Gains, wanted: np.ndarray, on: bool) -> None:
    """Starts a hop, at whose end the gains are `wanted` (outputs, 3, BANDS), or if not `on`, pass the filters."""
    for k in range(len(gains.ends)):
        for start in range(0, BANDS, WIDTH):
            for kind in range(3):
                gain = load(wanted, (k, kind, start)) if on else spread(kind == FILTERED)
                store(gains.ends, (k, 0, kind, start), load(gains.ends, (k, 1, kind, start)))
                gain = sqrt(gain * load(gains.fills, (start,))) if kind == TONE else gain
                store(gains.ends, (k, 1, kind, start), gain)


@inlined
def apply(gains: Gains, microphones: np.ndarray, out: np.ndarray, first: int, count: int, offset: int) -> None:
    """Works in place on `count` columns of `out` (outputs, frames) from `first` on, at `offset` in the hop."""
    for k in range(len(out)):
        ends, seed = gains.ends[k], gains.seeds[k]
        low, high = _states(gains, k, 0), _states(gains, k, WIDTH)
        for n in range(count):
            share, samples = gains.glide[offset + n], (out[k, first + n], microphones[k, first + n])
            tops = (
                _between(ends[0, FILTERED, TOP], ends[1, FILTERED, TOP], share),
                _between(ends[0, MICROPHONE, TOP], ends[1, MICROPHONE, TOP], share),
            )
            seed = (seed * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
            spot = seed >> (32 - _NOISE_BITS)
            low, low_part = _step(gains, k, 0, low, samples, tops, share, spot)
            high, high_part = _step(gains, k, WIDTH, high, samples, tops, share, spot)
            change = total(low_part + high_part)
            out[k, first + n] = tops[0] * samples[0] + tops[1] * samples[1] + change * (abs(change) > _NOTHING)
        gains.seeds[k] = seed
        _keep(gains, k, 0, low)
        _keep(gains, k, WIDTH, high)


@inlined
def _keep(gains: Gains, k: int, start: int, states: tuple) -> None:
    set_pair(gains.bands, (k,), start, states[0])
    set_stages(gains.tones, (k,), start, states[1])


@inlined
def _states(gains: Gains, k: int, start: int) -> tuple:
    return pair_at(gains.bands, (k,), start), stages_at(gains.tones, (k,), start)


@inlined
def _between(start: float, stop: float, share: float) -> float:
    return start + (stop - start) * share


@inlined
def _now(gains: Gains, k: int, kind: int, start: int, share: float) -> float:
    return _between(load(gains.ends, (k, 0, kind, start)), load(gains.ends, (k, 1, kind, start)), share)


@inlined
def _step(
    gains: Gains, k: int, start: int, states: tuple, samples: tuple, tops: tuple, share: float, spot: int
) -> tuple:
    """Sixteen bands' new states, and what they add to a mix at the top band's gains."""
    pole, feed = pair_at(gains.bank.poles, (), start), load(gains.bank.feeds, (start,))
    filtered, microphone = _now(gains, k, FILTERED, start, share), _now(gains, k, MICROPHONE, start, share)
    fed = feed * ((filtered - tops[0]) * samples[0] + (microphone - tops[1]) * samples[1] + _TINY)
    band = ring_once(pole, states[0], fed)
    noise = load(gains.noise, (spot + start,)) * _now(gains, k, TONE, start, share)
    tone = ring_twice(pole, feed, states[1], noise + _TINY)
    # With half of the newest sample, each band's response is real at its centre.
    return (band, tone), load(gains.bank.parts, (start,)) * (band[0] - fed * 0.5) + tone[1][0]
