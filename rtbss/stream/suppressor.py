"""The stage after the filters, live: the detector listens to them, and the gains follow it a hop later."""

from typing import NamedTuple

import numpy as np

from rtbss.dsp import gains
from rtbss.dsp.filterbank import new_bank
from rtbss.runtime.jit import realtime
from rtbss.talkers import detector, features, leak, network
from rtbss.timing import TICK_HOPS, Timing

_TOLD_HOPS = 1024  # outlasts the ring of input
_GLIDE = 0.4  # of a hop: a gain that arrives early saves more of an onset
_METERED_HOPS = 500  # 4 s of each talker's speech


class Suppressor(NamedTuple):
    detector: detector.Detector
    gains: gains.Gains
    meter: leak.LeakMeter
    met: np.ndarray  # (hops, outputs): a ring of the meter's `talkers`
    hops_on: np.ndarray  # (1,): for which the gains must still run


def new_suppressor(timing: Timing, outputs: int, layers: network.Layers) -> Suppressor:
    return Suppressor(
        detector=detector.new_detector(new_bank(timing.rate), layers, outputs, TICK_HOPS, _TOLD_HOPS),
        gains=gains.new_gains(timing.rate, timing.hop, outputs, _GLIDE),
        meter=leak.new_meter(outputs, _METERED_HOPS),
        met=np.zeros((_TOLD_HOPS, outputs), bool),
        hops_on=np.zeros(1, np.int64),
    )


@realtime
def suppress(
    state: Suppressor, now: int, microphones: np.ndarray, out: np.ndarray, count: int, evidence: np.ndarray, on: bool
) -> None:
    """Works in place on the `count` columns of `out` (outputs, frames) that start at frame `now`.

    Unless `on`, it only listens. `evidence` is what the filters that made `out` know of each talker.
    """
    hop, listener, done = len(state.gains.glide), state.detector, 0
    step = hop // features.STEPS
    while done < count:
        number, offset = divmod(now + done, hop)
        piece = min(count - done, step - offset % step)
        features.analyse(listener.features, microphones, out, done, piece)
        if state.hops_on[0]:
            gains.apply(state.gains, microphones, out, done, piece, offset)
        leak.add_power(state.meter, number, microphones, out, done, piece)
        done += piece
        if not (offset + piece) % step:
            features.end_step(listener.features)
        if offset + piece == hop:
            detector.take_in(listener, number, evidence, False)
            detector.decide(listener, number, False)
            leak.end_hop(state.meter, number, listener.chances[number % _TOLD_HOPS, :, detector.ACTIVITY])
            for k in range(len(out)):
                state.met[number % _TOLD_HOPS, k] = state.meter.talkers[k]
            gains.aim(state.gains, listener.wanted, on)
            state.hops_on[0] = TICK_HOPS if on else max(state.hops_on[0] - 1, 0)


@realtime
def forget(state: Suppressor) -> None:
    network.wipe(state.detector.network.own)
    network.wipe(state.detector.network.joint)
    features.forget_filters(state.detector.features)
    leak.forget(state.meter)


def chances(state: Suppressor, start: int, stop: int) -> np.ndarray:
    """(hops, talkers, activity | staleness), for recent hops by number."""
    return state.detector.chances.take(np.arange(start, stop), axis=0, mode="wrap")
