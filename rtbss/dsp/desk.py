"""The user's switches, each of which glides so that it does not click."""

from typing import NamedTuple

import numpy as np

from rtbss.dsp.jit import inlined

SWAP, BYPASS, MUTE_FIRST, MUTE_SECOND = range(4)
_GLIDE_SECONDS = 0.02


class Desk(NamedTuple):
    glide: float  # per sample
    wanted: np.ndarray  # (4,): 0 or 1, set from any thread
    now: np.ndarray  # (4,)


def new_desk(rate: int) -> Desk:
    return Desk(1 / (_GLIDE_SECONDS * rate), np.zeros(4), np.zeros(4))


@inlined
def _glide(desk: Desk, switch: int) -> float:
    wanted, now = desk.wanted[switch], desk.now[switch]
    desk.now[switch] = min(wanted, now + desk.glide) if wanted > now else max(wanted, now - desk.glide)
    return desk.now[switch]


@inlined
def swap(desk: Desk, out: np.ndarray, count: int) -> None:
    """Applies the swap to `out` (2, frames), in place."""
    if desk.wanted[SWAP] or desk.now[SWAP]:
        for n in range(count):
            share, first, second = _glide(desk, SWAP), out[0, n], out[1, n]
            out[0, n], out[1, n] = (1 - share) * first + share * second, (1 - share) * second + share * first


@inlined
def monitor(desk: Desk, heard: np.ndarray, out: np.ndarray, count: int) -> None:
    """Applies bypass and solo to `out` (2, frames), in place. `heard` is the input aligned with it."""
    for channel in range(2):
        mute = MUTE_FIRST + channel
        if desk.wanted[mute] or desk.now[mute]:
            for n in range(count):
                out[channel, n] *= 1 - _glide(desk, mute)
    if desk.wanted[BYPASS] or desk.now[BYPASS]:
        for n in range(count):
            share = _glide(desk, BYPASS)
            for channel in range(2):
                out[channel, n] = (1 - share) * out[channel, n] + share * heard[channel, n]
