"""Which outputs have a talker, and how far the others are under each: its level while they alone speak."""

from typing import NamedTuple

import numpy as np

from rtbss.dsp.meters import Decibels
from rtbss.runtime.jit import inlined

_LEAD_HOPS = 10  # powers are judged this late, so that an onset that the detector had yet to hear is no leak
_HOLD = 0.93  # per hop: nor is the end of a word
_SHARPNESS = 8  # of the weights. Where people never pause, the quietest moments must do
_TALKER_HOPS, _PRESENCE_KEPT = 16, 0.995  # a short word makes a talker, but slips spread over an hour do not
_DEEPEST_DB = 99  # for a track that is digitally silent
_LEAST_HOPS = 1.0  # of weight, for a figure
_SPEECH, _LEAK = range(2)
_BEFORE, _AFTER, _WEIGHT = range(3)


class LeakMeter(NamedTuple):
    fading: float  # of a sum, for each hop that goes into it
    recent: np.ndarray  # (hops, outputs, 3): a ring of the microphone's power, the output's, and the activity
    held: np.ndarray  # (outputs,): the activity, fading
    presence: np.ndarray  # (outputs,): hops of sure speech, lately
    talkers: np.ndarray  # (outputs,): whether anyone has spoken on each
    sums: np.ndarray  # (outputs, speech | leak, 3)


def new_meter(outputs: int, remembered_hops: float = np.inf) -> LeakMeter:
    return LeakMeter(
        1 / remembered_hops,
        np.zeros((_LEAD_HOPS, outputs, 3)),
        np.zeros(outputs),
        np.zeros(outputs),
        np.zeros(outputs, bool),
        np.zeros((outputs, 2, 3)),
    )


@inlined
def add_power(meter: LeakMeter, hop: int, microphones: np.ndarray, out: np.ndarray, first: int, count: int) -> None:
    """Takes `count` columns of both (outputs, frames) from `first` on, all within one hop."""
    for k in range(len(out)):
        powers = meter.recent[hop % _LEAD_HOPS, k]
        before, after = powers[_BEFORE], powers[_AFTER]
        for n in range(first, first + count):
            before, after = before + microphones[k, n] ** 2, after + out[k, n] ** 2
        powers[_BEFORE], powers[_AFTER] = before, after


@inlined
def end_hop(meter: LeakMeter, hop: int, activity: np.ndarray) -> None:
    oldest, outputs = meter.recent[(hop + 1) % _LEAD_HOPS], len(activity)
    for k in range(outputs):
        meter.recent[hop % _LEAD_HOPS, k, _WEIGHT] = activity[k]
        meter.presence[k] = meter.presence[k] * _PRESENCE_KEPT + activity[k] ** _SHARPNESS
        meter.talkers[k] |= meter.presence[k] > _TALKER_HOPS
        meter.held[k] = max(activity[k], meter.held[k] * _HOLD)
    for k in range(outputs):
        others = 0.0
        for other in range(1, outputs):
            others = max(others, oldest[(k + other) % outputs, _WEIGHT])
        _add(meter, k, _SPEECH, oldest[k], oldest[k, _WEIGHT] ** _SHARPNESS)
        _add(meter, k, _LEAK, oldest[k], (others * (1 - meter.held[k])) ** _SHARPNESS)
        oldest[k, _BEFORE] = oldest[k, _AFTER] = 0


@inlined
def _add(meter: LeakMeter, k: int, kind: int, powers: np.ndarray, weight: float) -> None:
    for part in range(3):
        more = 1.0 if part == _WEIGHT else powers[part]
        meter.sums[k, kind, part] += weight * (more - meter.fading * meter.sums[k, kind, part])


@inlined
def forget(meter: LeakMeter) -> None:
    for k in range(len(meter.sums)):
        meter.presence[k], meter.talkers[k] = 0, False
        for part in range(3):
            meter.sums[k, _SPEECH, part] = meter.sums[k, _LEAK, part] = 0


def leak_db(meter: LeakMeter) -> tuple[Decibels, Decibels]:
    """For each microphone, and for each output. None until both its talker and another have been heard."""
    sums = meter.sums.copy()
    means = sums[..., :_WEIGHT] / (sums[..., _WEIGHT:] + 1e-30) + 1e-30
    decibels, known = (
        np.minimum(10 * np.log10(means[:, _SPEECH] / means[:, _LEAK]).T, _DEEPEST_DB),
        sums[..., _WEIGHT].min(1) * meter.talkers * (meter.talkers.sum() > 1),
    )
    before, after = (
        tuple(float(value) if weight > _LEAST_HOPS else None for value, weight in zip(row, known, strict=True))
        for row in decibels
    )
    return before, after
