"""The one detector: once a hop, it says who speaks, whose model is out of date, and what each band's gains should be.

Learning, the gains, the leak meter and the status all follow it.
"""

import math
from typing import NamedTuple

import numpy as np

from rtbss.dsp import gains
from rtbss.dsp.filterbank import BANDS, TOP, Bank
from rtbss.runtime.jit import inlined
from rtbss.runtime.simd import WIDTH, aligned_zeros, clamped, larger, load, smaller, store
from rtbss.talkers import features, network
from rtbss.talkers.features import FEATURES
from rtbss.talkers.network import BLEND, ESTIMATES, OPEN, TONE, UNITS, Layers, sigmoid

ACTIVITY, STALENESS = range(2)  # the two chances that are told of each talker
SNAP = 0.04  # gains are stretched by this much at both ends, so that they can be exactly 0 or 1
MOST_TONE = 8.0  # times the floor, which is the least of many readings and so lies under their mean
_TONE_LIFT = 1.2  # the estimate is a median, and a hole is heard sooner than a little more tone
_TONE_SPEED = 0.04  # per hop: the room tone follows its estimate within 0.2 s, and so does not flutter
_FILLED = 10.0  # the tone falls at once to this many times its estimate, or the microphone's present power
_SURE = 0.02  # so near to certain speech, no tone is made at all
_SILENCE = 1e-20  # a power: with less, the output stays digitally silent


class Hops(NamedTuple):
    """Rings, with a place for each hop."""

    features: np.ndarray  # (hops, outputs, FEATURES)
    summaries: np.ndarray  # (hops, outputs, 2 * UNITS)
    powers: np.ndarray  # (hops, outputs, floor | now, BANDS): the microphones'


class Detector(NamedTuple):
    features: features.Features
    network: network.Network
    recent: Hops
    estimates: np.ndarray  # (outputs, ESTIMATES)
    tones: np.ndarray  # (outputs, BANDS): the room tone's power
    wanted: np.ndarray  # (outputs, 3, BANDS): for `gains.aim`
    chances: np.ndarray  # (hops, outputs, 2): a ring


def new_detector(bank: Bank, layers: Layers, outputs: int, hops: int, told_hops: int) -> Detector:
    """It keeps what it heard for `hops`, and its chances for `told_hops`."""
    return Detector(
        features=features.new_features(bank, outputs),
        network=network.new_network(layers, outputs),
        recent=Hops(*(aligned_zeros(hops, outputs, *shape) for shape in ([FEATURES], [2 * UNITS], [2, BANDS]))),
        estimates=aligned_zeros(outputs, ESTIMATES),
        tones=aligned_zeros(outputs, BANDS),
        wanted=aligned_zeros(outputs, 3, BANDS),
        chances=aligned_zeros(told_hops, outputs, 2),
    )


@inlined
def take_in(detector: Detector, hop: int, evidence: np.ndarray, looks_ahead: bool) -> None:
    """Ends hop number `hop`, whose samples `features.analyse` has had."""
    state, recent, place = detector.features, detector.recent, hop % len(detector.recent.features)
    if features.restart_after_patch(state):
        network.wipe(detector.network.own)
        network.wipe(detector.network.joint)
    features.end_hop(state, evidence, looks_ahead, recent.features[place])
    network.listen(detector.network, recent.features[place], recent.summaries[place])
    for k in range(len(evidence)):
        sounds = 0 if features.is_muted(state, k) else 1
        for start in range(0, BANDS, WIDTH):
            store(recent.powers, (place, k, 0, start), features.floor(state, k, features.RECENT_FLOOR, start))
            store(recent.powers, (place, k, 1, start), features.power(state, k, features.MICROPHONE, start) * sounds)
    features.start_hop(state)


@inlined
def decide(detector: Detector, hop: int, in_hindsight: bool) -> None:
    """Sets the gains that are `wanted` after a hop that was taken in, and its chances."""
    place, estimates = hop % len(detector.recent.features), detector.estimates
    heard = detector.recent.features[place], detector.recent.summaries[place]
    if in_hindsight:
        network.estimate_in_hindsight(detector.network, *heard, estimates)
    else:
        network.estimate(detector.network, *heard, estimates)
    chances = detector.chances[hop % len(detector.chances)]
    for k in range(len(estimates)):
        for chance, logit in (ACTIVITY, network.ACTIVITY), (STALENESS, network.STALENESS):
            chances[k, chance] = 1 / (1 + math.exp(-estimates[k, logit]))
        for start in OPEN, BLEND, TONE:
            estimates[k, start + BANDS - 1] = estimates[k, start + TOP]
        for start in range(0, BANDS, WIDTH):
            _set_gains(detector, place, k, start, chances[k, ACTIVITY])


@inlined
def _set_gains(detector: Detector, place: int, k: int, start: int, activity: float) -> None:
    estimates, recent, wanted = detector.estimates, detector.recent, detector.wanted
    opening, blend = _snapped(load(estimates, (k, OPEN + start))), _snapped(load(estimates, (k, BLEND + start)))
    store(wanted, (k, gains.FILTERED, start), opening * blend)
    store(wanted, (k, gains.MICROPHONE, start), opening * (1 - blend))
    estimated = (
        load(recent.powers, (place, k, 0, start))
        * sigmoid(load(estimates, (k, TONE + start)))
        * (MOST_TONE * _TONE_LIFT)
    )
    tone = load(detector.tones, (k, start))
    tone = smaller(tone + (estimated - tone) * _TONE_SPEED, _FILLED * estimated)
    store(detector.tones, (k, start), tone)
    missing = larger(1 - opening * opening, 0) * max(
        1 - activity * (1 + _SURE), 0
    )  # a talker's own voice covers the gap
    fill = smaller(tone, _FILLED * load(recent.powers, (place, k, 1, start)))
    store(wanted, (k, gains.TONE, start), larger(fill * missing - _SILENCE, 0))


@inlined
def _snapped(estimate: float) -> float:
    return clamped(sigmoid(estimate) * (1 + 2 * SNAP) - SNAP, 0, 1)
