"""The user's switches, each of which glides so that it does not click."""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined

SWAP, BYPASS, MUTE_FIRST, MUTE_SECOND = range(4)
_GLIDE_SECONDS = 0.02


class Switches(NamedTuple):
    glide: float  # per sample
    wanted: np.ndarray  # (4,): 0 or 1, set from any thread
    now: np.ndarray  # (4,)


def new_switches(rate: int) -> Switches:
    return Switches(1 / (_GLIDE_SECONDS * rate), np.zeros(4), np.zeros(4))


@inlined
def _glide(switches: Switches, switch: int) -> float:
    wanted, now = switches.wanted[switch], switches.now[switch]
    switches.now[switch] = min(wanted, now + switches.glide) if wanted > now else max(wanted, now - switches.glide)
    return switches.now[switch]


@inlined
def swap(switches: Switches, out: np.ndarray, count: int) -> None:
    """Applies the swap to `out` (2, frames), in place."""
    if switches.wanted[SWAP] or switches.now[SWAP]:
        for n in range(count):
            share, first, second = _glide(switches, SWAP), out[0, n], out[1, n]
            out[0, n], out[1, n] = (1 - share) * first + share * second, (1 - share) * second + share * first


@inlined
def monitor(switches: Switches, heard: np.ndarray, out: np.ndarray, count: int) -> None:
    """Applies bypass and solo to `out` (2, frames), in place. `heard` is the input aligned with it."""
    for channel in range(2):
        mute = MUTE_FIRST + channel
        if switches.wanted[mute] or switches.now[mute]:
            for n in range(count):
                out[channel, n] *= 1 - _glide(switches, mute)
    if switches.wanted[BYPASS] or switches.now[BYPASS]:
        for n in range(count):
            share = _glide(switches, BYPASS)
            for channel in range(2):
                out[channel, n] = (1 - share) * out[channel, n] + share * heard[channel, n]
