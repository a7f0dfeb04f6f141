"""The user's switches, each of which glides so that it does not click. What is wanted may be set from any thread."""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined

_GLIDE_SECONDS = 0.02


class Switches(NamedTuple):
    glide: float  # per sample
    order: np.ndarray  # (outputs,): whose talker each output is to have
    muted: np.ndarray  # (outputs,)
    bypassed: np.ndarray  # (1,)
    # How far each of those has got, from 0 to 1:
    routes: np.ndarray  # (outputs, talkers)
    mutes: np.ndarray
    bypass: np.ndarray


def new_switches(rate: int, order: np.ndarray) -> Switches:
    outputs = len(order)
    wanted = order, np.zeros(outputs, bool), np.zeros(1, bool)
    return Switches(1 / (_GLIDE_SECONDS * rate), *wanted, np.eye(outputs)[order], np.zeros(outputs), np.zeros(1))


@inlined
def _toward(now: float, wanted: bool, glide: float) -> float:
    return min(1.0, now + glide) if wanted else max(0.0, now - glide)


@inlined
def route(switches: Switches, talkers: np.ndarray, out: np.ndarray, count: int) -> None:
    """Puts `talkers` (outputs, frames) in the order that is wanted."""
    for k in range(len(out)):
        wanted = switches.order[k]
        share = switches.routes[k, wanted]
        for n in range(count):
            share = _toward(share, True, switches.glide) if share < 1 else share
            out[k, n] = share * talkers[wanted, n]
        switches.routes[k, wanted] = share
        for other in range(len(out)):
            for n in range(count if other != wanted and switches.routes[k, other] else 0):
                switches.routes[k, other] = _toward(switches.routes[k, other], False, switches.glide)
                out[k, n] += switches.routes[k, other] * talkers[other, n]


@inlined
def monitor(switches: Switches, heard: np.ndarray, out: np.ndarray, count: int) -> None:
    """Applies solo and bypass to `out` (outputs, frames), in place. `heard` is the input aligned with it."""
    for k in range(len(out)):
        for n in range(count if switches.muted[k] or switches.mutes[k] else 0):
            switches.mutes[k] = _toward(switches.mutes[k], switches.muted[k], switches.glide)
            out[k, n] *= 1 - switches.mutes[k]
    for n in range(count if switches.bypassed[0] or switches.bypass[0] else 0):
        share = switches.bypass[0] = _toward(switches.bypass[0], switches.bypassed[0], switches.glide)
        for k in range(len(out)):
            out[k, n] = (1 - share) * out[k, n] + share * heard[k, n]
