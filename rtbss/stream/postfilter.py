"""The chain after the filters: the detector listens, the gains follow it, then come the limiter and the leak meter.

A stream runs it hop by hop. A recording runs the same stages over long spans, so that the gains can look ahead.
`microphones` (outputs, frames) are the outputs' own, and `heard` are all of them; both are aligned with `out`.
"""

from typing import NamedTuple

import numba
import numpy as np

from rtbss.dsp import gains, limiter
from rtbss.dsp.filterbank import new_bank
from rtbss.runtime.jit import inlined
from rtbss.talkers import detector, features, leak, network, turns
from rtbss.timing import TICK_HOPS, Timing

_TOLD_HOPS = 1024  # outlasts the ring of input
_GLIDE = 0.4  # of a hop: a gain that arrives early saves more of an onset
_METERED_HOPS = 500  # 4 s of each talker's speech


class Postfilter(NamedTuple):
    looks_ahead: bool
    detector: detector.Detector
    gains: gains.Gains
    limiter: limiter.Limiter
    meter: leak.LeakMeter
    turns: turns.Turns
    met: np.ndarray  # (hops, outputs): a ring of the meter's `talkers`
    hops_on: np.ndarray  # (1,): for which the gains must still run


def new_postfilter(timing: Timing, outputs: int, layers: network.Layers, span_hops: int = 0) -> Postfilter:
    """With `span_hops` it is for a recording, and takes in that many before it decides."""
    told_hops = span_hops or _TOLD_HOPS
    return Postfilter(
        looks_ahead=bool(span_hops),
        detector=detector.new_detector(new_bank(timing.rate), layers, outputs, span_hops or TICK_HOPS, told_hops),
        gains=gains.new_gains(timing.rate, timing.hop, outputs, 1 if span_hops else _GLIDE),
        limiter=limiter.new_limiter(timing.rate, outputs),
        meter=leak.new_meter(outputs, np.inf if span_hops else _METERED_HOPS),
        turns=turns.new_turns(outputs),
        met=np.zeros((told_hops, outputs), bool),
        hops_on=np.zeros(1, np.int64),
    )


@inlined
def stream(
    state: Postfilter,
    now: int,
    heard: np.ndarray,
    microphones: np.ndarray,
    out: np.ndarray,
    count: int,
    evidence: np.ndarray,
    on: bool,
) -> None:
    """Works in place on the `count` columns of `out` that start at frame `now`. Unless `on`, the gains stand aside.

    If `out` has each output twice, the detector hears the first, and the gains only open and close the second.
    """
    played = out[-len(microphones) :]
    blended = microphones if len(played) == len(out) else played
    hop, done = len(state.gains.glide), numba.int64(0)
    while done < count:
        offset = (now + done) % hop
        piece = min(count - done, hop - offset)
        listen(state, now, microphones, out, done, done + piece, evidence)
        if offset + piece == hop:
            detector.decide(state.detector, (now + done) // hop, False)
        if state.hops_on[0]:
            gains.apply(state.gains, blended, played, done, piece, offset)
        finish(state, now, heard, microphones, played, done, done + piece)
        if offset + piece == hop:
            _tell(state, (now + done) // hop)
            gains.aim(state.gains, state.detector.wanted, on)
            state.hops_on[0] = TICK_HOPS if on else max(state.hops_on[0] - 1, 0)
        done += piece


@inlined
def _tell(state: Postfilter, hop: int) -> None:
    told = state.detector.chances
    turns.end_hop(state.turns, hop, told[hop % len(told), :, detector.ACTIVITY])
    turns.meet(state.turns, hop, state.meter.talkers)


@inlined
def listen(
    state: Postfilter, now: int, microphones: np.ndarray, out: np.ndarray, start: int, stop: int, evidence: np.ndarray
) -> None:
    """The detector takes in those columns, of which column 0 is frame `now`. The filters had that `evidence`."""
    hop = len(state.gains.glide)
    step = hop // features.STEPS
    while start < stop:
        piece = min(stop - start, step - (now + start) % step)
        features.analyse(state.detector.features, microphones, out, start, piece)
        start += piece
        if not (now + start) % step:
            features.end_step(state.detector.features)
        if not (now + start) % hop:
            detector.take_in(state.detector, (now + start) // hop - 1, evidence, state.looks_ahead)


@inlined
def finish(
    state: Postfilter, now: int, heard: np.ndarray, microphones: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Limits those columns, and meters them by who was found to speak."""
    hop, told = len(state.gains.glide), state.detector.chances
    limiter.limit(state.limiter, heard, out, start, stop)
    while start < stop:
        number, offset = divmod(now + start, hop)
        piece = min(stop - start, hop - offset)
        leak.add_power(state.meter, number, microphones, out, start, piece)
        start += piece
        if offset + piece == hop:
            leak.end_hop(state.meter, number, told[number % len(told), :, detector.ACTIVITY])
            for k in range(len(out)):
                state.met[number % len(told), k] = state.meter.talkers[k]


@inlined
def forget(state: Postfilter) -> None:
    network.wipe(state.detector.network.own)
    network.wipe(state.detector.network.joint)
    features.forget_filters(state.detector.features)
    leak.forget(state.meter)


def chances(state: Postfilter, start: int, stop: int) -> np.ndarray:
    """(hops, talkers, activity | staleness), for recent hops by number."""
    return state.detector.chances.take(np.arange(start, stop), axis=0, mode="wrap")


def speech(state: Postfilter, start: int, stop: int) -> np.ndarray:
    """(hops, talkers): who speaks in them."""
    return chances(state, start, stop)[..., detector.ACTIVITY] > 0.5
