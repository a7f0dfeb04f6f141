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
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, multiply_add, spread, sqrt, store, total

FILTERED, MICROPHONE, TONE = range(3)  # the gains of a band. The last is a power, as the filterbank measures it
_NOISE_BITS = 12  # each sample takes its bands' noise from a random place in a table of this many bits
_RINGING_HOPS = 5  # in which the narrowest band's tone falls by 50 dB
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
    ringing: np.ndarray  # (outputs,): hops for which the tone must still be made
    added: np.ndarray  # (hop, 16): what the bands add to each sample of one output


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
        ringing=np.zeros(outputs, np.int64),
        added=aligned_zeros(hop, WIDTH),
    )


@inlined
def aim(gains: Gains, wanted: np.ndarray, on: bool) -> None:
    """Starts a hop, at whose end the gains are `wanted` (outputs, 3, BANDS), or if not `on`, pass the filters."""
    for k in range(len(gains.ends)):
        toned = on and total(load(wanted, (k, TONE)) + load(wanted, (k, TONE, WIDTH))) > 0
        gains.ringing[k] = _RINGING_HOPS if toned else max(gains.ringing[k] - 1, 0)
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
        ends, shares = gains.ends[k], gains.glide[offset : offset + count]
        filtered, microphone = out[k, first : first + count], microphones[k, first : first + count]
        for n in range(count):
            store(gains.added, (n,), spread(0))
        # In passes, since all bands' states at once would not fit the registers.
        for start in range(0, BANDS, WIDTH):
            _add_bands(gains, k, start, filtered, microphone, shares)
            if gains.ringing[k]:
                _add_tone(gains, k, start, shares)
        for n in range(count):
            change = total(load(gains.added, (n,)))
            filtered[n] = (
                _between(ends[0, FILTERED, TOP], ends[1, FILTERED, TOP], shares[n]) * filtered[n]
                + _between(ends[0, MICROPHONE, TOP], ends[1, MICROPHONE, TOP], shares[n]) * microphone[n]
                + change * (abs(change) > _NOTHING)
            )


@inlined
def _between(start: float, stop: float, share: float) -> float:
    return start + (stop - start) * share


@inlined
def _beyond_top(gains: Gains, k: int, kind: int, start: int) -> tuple:
    """What sixteen bands are fed of a signal at the hop's start, and by how much that changes until its end."""
    feed, ends = load(gains.bank.feeds, (start,)), gains.ends[k]
    first = feed * (load(ends, (0, kind, start)) - ends[0, kind, TOP])
    return first, feed * (load(ends, (1, kind, start)) - ends[1, kind, TOP]) - first


@inlined
def _add_bands(
    gains: Gains, k: int, start: int, filtered: np.ndarray, microphone: np.ndarray, shares: np.ndarray
) -> None:
    """What sixteen bands add to a mix at the top band's gains."""
    pole, band, parts = pair_at(gains.bank.poles, (), start), pair_at(gains.bands, (k,), start), gains.bank.parts
    (a, more_a), (b, more_b) = _beyond_top(gains, k, FILTERED, start), _beyond_top(gains, k, MICROPHONE, start)
    for n in range(len(shares)):
        share = spread(shares[n])
        fed = multiply_add(multiply_add(more_a, share, a), spread(filtered[n]), spread(_TINY))
        fed = multiply_add(multiply_add(more_b, share, b), spread(microphone[n]), fed)
        band = ring_once(pole, band, fed)
        # With half of the newest sample, each band's response is real at its centre.
        store(gains.added, (n,), load(gains.added, (n,)) + load(parts, (start,)) * (band[0] - fed * 0.5))
    set_pair(gains.bands, (k,), start, band)


@inlined
def _add_tone(gains: Gains, k: int, start: int, shares: np.ndarray) -> None:
    pole, feed = pair_at(gains.bank.poles, (), start), load(gains.bank.feeds, (start,))
    first = load(gains.ends, (k, 0, TONE, start)) * feed * feed
    more = load(gains.ends, (k, 1, TONE, start)) * feed * feed - first
    tone, seed = stages_at(gains.tones, (k,), start), gains.seeds[k]
    for n in range(len(shares)):
        seed = (seed * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
        noise = load(gains.noise, ((seed >> (32 - _NOISE_BITS)) + start,))
        tone = ring_twice(pole, tone, noise * (first + more * shares[n]) + _TINY)
        store(gains.added, (n,), load(gains.added, (n,)) + tone[1][0])
    set_stages(gains.tones, (k,), start, tone)
    if start + WIDTH == BANDS:
        gains.seeds[k] = seed
