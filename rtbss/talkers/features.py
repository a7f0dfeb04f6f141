"""What the network sees of each output: band levels and ratios, beside the loudest of the others.

All are ratios, so the input's level does not matter, and one network serves any number of outputs.
"""

from typing import NamedTuple

import numpy as np

from rtbss.dsp.filterbank import BANDS, TOP, Bank, pair_at, ring_twice, set_stages, stages_at
from rtbss.runtime.jit import inlined
from rtbss.runtime.simd import (
    WIDTH,
    aligned_zeros,
    clamped,
    larger,
    load,
    rough_log2,
    smaller,
    spread,
    sqrt,
    store,
    total,
)

KINDS = 13  # of features for each band
FEATURES = KINDS * BANDS + WIDTH  # the last few describe the output as a whole
STEPS = 8  # to a hop: the bands are read about once a millisecond
MICROPHONE, FILTERED, _CROSS_REAL, _CROSS_IMAGINARY, _AGREEMENT, _OTHERS = range(_SUMS := 6)  # sums over a hop

# The network was trained with these: changing one takes a new training.
_CARRIED = 0.3  # of a hop's sums into the next
_BLOCK_HOPS = 12  # 0.1 s: a pause of this length shows the floor
_SPAN_BLOCKS, _SPANS = 16, 8  # floors and peaks are those of the last 12 s
_ECHO_SPEED = 0.08  # per hop: an output's power is also followed as slowly as a room rings
_DEEPER, _SHALLOWER = 0.1, 0.003  # per hop: how fast the depth to which the filters cancel is followed
_RECENT_SPANS = 3  # the room tone is sought under the floor of the last 3 to 4.5 s
_BANG = 1e6  # times the power of late: such a peak is soon forgotten
_MUTE_ZEROS = 64  # in a row
_SAME, _SAME_BAND, _SAME_HOPS = 1e-4, 4, 30  # microphones that differ by less, from this band on, for this long
_DIFFERENT = 0.03  # of their power
_RANGE = 3.0  # of a feature
_HISS = 1e-4  # of the peak. What is fainter is heard as hiss: the network knows no digital silence, as gates leave it
_MUTE_HISS = 30  # times as much, like the tone of a room, where no tone is made from it
_LONGEST_STEP = 256  # frames
_TINY = 1e-13  # keeps the resonators, and their squares, clear of denormals
_SILENT, _HUGE = 1e-22, 1e30  # powers
_FLOOR, _PEAK, RECENT_FLOOR = range(3)
_ECHO, _DEPTH = range(2)


class Features(NamedTuple):
    bank: Bank
    speech: np.ndarray  # (BANDS,): 0 for the band above speech, which not every rate has, or else 1
    stages: np.ndarray  # (outputs, microphone | filtered, 2 stages, real | imaginary, BANDS)
    sums: np.ndarray  # (outputs, _SUMS, BANDS)
    trails: np.ndarray  # (outputs, echo | depth, BANDS): the output's slow power, and log2 of its least share
    block: np.ndarray  # (outputs, BANDS): the microphone's mean power in this block, so far
    spans: np.ndarray  # (outputs, floor | peak, _SPANS, BANDS): the least and the most of each span's blocks
    extremes: np.ndarray  # (outputs, floor | peak | recent floor, BANDS): those of all spans
    levels: np.ndarray  # (outputs, 3): the power of the microphone, of the filtered output, and of the peak
    mutes: np.ndarray  # (outputs, 2): zeros in a row, and whether this block has had a mute
    heard: np.ndarray  # (microphone | filtered, frames): one step of one output
    seeds: np.ndarray  # (outputs,): of the hiss
    doubled: np.ndarray  # (1,): hops in a row in which all microphones had one signal
    hops: np.ndarray  # (1,)


def new_features(bank: Bank, outputs: int) -> Features:
    spans, extremes = aligned_zeros(outputs, 2, _SPANS, BANDS), aligned_zeros(outputs, 3, BANDS)
    spans[:, _FLOOR] = extremes[:, _FLOOR] = extremes[:, RECENT_FLOOR] = _HUGE
    return Features(
        bank=bank,
        speech=(np.arange(BANDS) <= TOP).astype(np.float32),
        stages=aligned_zeros(outputs, 2, 2, 2, BANDS),
        sums=aligned_zeros(outputs, _SUMS, BANDS),
        trails=aligned_zeros(outputs, 2, BANDS),
        block=aligned_zeros(outputs, BANDS),
        spans=spans,
        extremes=extremes,
        levels=np.zeros((outputs, 3), np.float32),
        mutes=np.zeros((outputs, 2), np.int64),
        heard=aligned_zeros(2, _LONGEST_STEP),
        seeds=np.arange(outputs, dtype=np.int64) * 123_456_789,
        doubled=np.zeros(1, np.int64),
        hops=np.zeros(1, np.int64),
    )


@inlined
def analyse(state: Features, microphones: np.ndarray, filtered: np.ndarray, first: int, count: int) -> None:
    """Takes `count` columns of both (outputs, frames), from `first` on, all within one step."""
    peak = np.float32(0)
    for k in range(len(microphones)):
        peak = max(peak, state.levels[k, 2])
    hiss, heard = max(np.sqrt(peak) * np.float32(_HISS), np.float32(_TINY * (peak > 0))), state.heard
    for k in range(len(microphones)):
        zeros, muted, seed = state.mutes[k, 0], False, state.seeds[k]
        for n in range(count):
            own, out = microphones[k, first + n], filtered[k, first + n]
            zeros, seed = zeros + 1 if own == 0 else 0, (seed * 1_664_525 + 1_013_904_223) & 0xFFFFFFFF
            muted |= zeros > _MUTE_ZEROS
            noise = hiss * np.float32((seed / (1 << 31) - 1) * (_MUTE_HISS if zeros > _MUTE_ZEROS else 1))
            heard[MICROPHONE, n], heard[FILTERED, n] = (
                own if abs(own) > hiss else noise,
                out if abs(out) > hiss else noise,
            )
        state.mutes[k, 0], state.mutes[k, 1], state.seeds[k] = zeros, 1 if muted else state.mutes[k, 1], seed
        for start in range(0, BANDS, WIDTH):
            pole, feed = pair_at(state.bank.poles, (), start), load(state.bank.feeds, (start,))
            for kind in range(2):
                stages = stages_at(state.stages, (k, kind), start)
                for n in range(count):
                    stages = ring_twice(pole, stages, feed * feed * heard[kind, n])
                set_stages(state.stages, (k, kind), start, stages)


@inlined
def end_step(state: Features) -> None:
    outputs = len(state.sums)
    for k in range(outputs):
        for start in range(0, BANDS, WIDTH):
            x, y = pair_at(state.stages, (k, MICROPHONE, 1), start), pair_at(state.stages, (k, FILTERED, 1), start)
            real = imaginary = spread(0)
            for other in range(1, outputs):
                more = pair_at(state.stages, ((k + other) % outputs, MICROPHONE, 1), start)
                real, imaginary = real + more[0], imaginary + more[1]
            products = (
                x[0] * x[0] + x[1] * x[1],
                y[0] * y[0] + y[1] * y[1],
                x[0] * real + x[1] * imaginary,
                x[1] * real - x[0] * imaginary,
                x[0] * y[0] + x[1] * y[1],
                real * real + imaginary * imaginary,
            )
            for kind in range(_SUMS):
                more = products[kind] * ((1 - _CARRIED) / STEPS)
                store(state.sums, (k, kind, start), load(state.sums, (k, kind, start)) + more)


@inlined
def end_hop(state: Features, evidence: np.ndarray, looks_ahead: bool, features: np.ndarray) -> None:
    """Fills `features` (outputs, FEATURES). `evidence` (outputs,) is what the filters know of each, in ticks."""
    state.hops[0] += 1
    for k in range(len(features)):
        _follow_extremes(state, k)
        _follow_trails(state, k)
    for k in range(len(features)):
        for start in range(0, BANDS, WIDTH):
            _describe_bands(state, k, start, features)
        _describe_whole(state, k, evidence, looks_ahead, features[k, KINDS * BANDS :])


@inlined
def start_hop(state: Features) -> None:
    for k in range(len(state.sums)):
        for kind in range(_SUMS):
            for start in range(0, BANDS, WIDTH):
                store(state.sums, (k, kind, start), load(state.sums, (k, kind, start)) * _CARRIED)


@inlined
def restart_after_patch(state: Features) -> bool:
    """A jingle or a tone that is patched into every channel says nothing of the room, so all starts anew after it."""
    others, power_sum = len(state.sums) - 1, 0.0
    for k in range(others + 1):
        power_sum += total(power(state, k, MICROPHONE, _SAME_BAND))
    shared = total(load(state.sums, (0, _CROSS_REAL, _SAME_BAND))) * (others + 1) / others
    same = abs(power_sum - shared) < _SAME * power_sum
    # The sums ring on, so the room is back only once the microphones clearly differ.
    returns = state.doubled[0] > _SAME_HOPS and abs(power_sum - shared) > _DIFFERENT * power_sum
    state.doubled[0] = 0 if returns else state.doubled[0] + 1 if same or state.doubled[0] > _SAME_HOPS else 0
    if returns:
        state.hops[0] = 0
        for k in range(others + 1):
            for start in range(0, BANDS, WIDTH):
                store(state.block, (k, start), spread(0))
                for kind in range(3):
                    store(state.extremes, (k, kind, start), spread(0 if kind == _PEAK else _HUGE))
                for span in range(_SPANS):
                    store(state.spans, (k, _FLOOR, span, start), spread(_HUGE))
                    store(state.spans, (k, _PEAK, span, start), spread(0))
    return returns


@inlined
def forget_filters(state: Features) -> None:
    for k in range(len(state.trails)):
        for start in range(0, BANDS, WIDTH):
            store(state.trails, (k, _DEPTH, start), spread(0))


@inlined
def power(state: Features, k: int, kind: int, start: int) -> float:
    return larger(load(state.sums, (k, kind, start)), _SILENT)


@inlined
def is_muted(state: Features, k: int) -> bool:
    return state.mutes[k, 0] > _MUTE_ZEROS


@inlined
def floor(state: Features, k: int, kind: int, start: int) -> float:
    """The least power that a microphone's bands have lately had."""
    kind = kind if state.extremes[k, kind, 0] < _HUGE / 2 else _FLOOR
    lowest = load(state.extremes, (k, kind, start))
    return lowest if state.extremes[k, kind, 0] < _HUGE / 2 else power(state, k, MICROPHONE, start)


@inlined
def _speech_power(state: Features, array: np.ndarray, index: tuple) -> float:
    return max(total(load(array, index) + load(array, (*index, WIDTH)) * load(state.speech, (WIDTH,))), _SILENT)


@inlined
def _follow_extremes(state: Features, k: int) -> None:
    blocks, left = divmod(state.hops[0], _BLOCK_HOPS)
    for start in range(0, BANDS, WIDTH):
        more = power(state, k, MICROPHONE, start) * (1 / _BLOCK_HOPS)
        store(state.block, (k, start), load(state.block, (k, start)) + more)
    for kind in range(2):
        state.levels[k, kind] = _speech_power(state, state.sums, (k, kind))
    if not left:
        # A mute says nothing of the room.
        level, span = _speech_power(state, state.block, (k,)), blocks // _SPAN_BLOCKS % _SPANS
        for start in range(0, BANDS, WIDTH):
            if not blocks % _SPAN_BLOCKS:
                store(state.spans, (k, _FLOOR, span, start), spread(_HUGE))
                store(state.spans, (k, _PEAK, span, start), spread(0))
            low = load(state.block, (k, start)) if not state.mutes[k, 1] else spread(_HUGE)
            store(state.spans, (k, _FLOOR, span, start), smaller(low, load(state.spans, (k, _FLOOR, span, start))))
            store(state.spans, (k, _PEAK, span, start), larger(level, load(state.spans, (k, _PEAK, span, start))))
            low, high = spread(_HUGE), spread(0)
            for age in range(_SPANS):
                other = (span - age) % _SPANS
                low = smaller(low, load(state.spans, (k, _FLOOR, other, start)))
                if age < 2 or state.spans[k, _PEAK, other, 0] < _BANG * max(level, state.spans[k, _PEAK, span - 1, 0]):
                    high = larger(high, load(state.spans, (k, _PEAK, other, start)))
                if age == _RECENT_SPANS - 1:
                    store(state.extremes, (k, RECENT_FLOOR, start), low)
            store(state.extremes, (k, _FLOOR, start), low)
            store(state.extremes, (k, _PEAK, start), high)
            store(state.block, (k, start), spread(0))
        state.mutes[k, 1] = 0
    state.levels[k, 2] = max(state.extremes[k, _PEAK, 0], state.levels[k, MICROPHONE])


@inlined
def _follow_trails(state: Features, k: int) -> None:
    for start in range(0, BANDS, WIDTH):
        x, y = power(state, k, MICROPHONE, start), power(state, k, FILTERED, start)
        echo, depth = load(state.trails, (k, _ECHO, start)), load(state.trails, (k, _DEPTH, start))
        change = clamped(rough_log2(y / x), -12, 0.1) - depth
        store(state.trails, (k, _ECHO, start), echo + (y - echo) * _ECHO_SPEED)
        store(state.trails, (k, _DEPTH, start), depth + smaller(change * _DEEPER, change * _SHALLOWER))


@inlined
def _describe_bands(state: Features, k: int, start: int, features: np.ndarray) -> None:
    outputs = len(features)
    x, y = power(state, k, MICROPHONE, start), power(state, k, FILTERED, start)
    other_x = other_y = other_echo = other_depth = spread(0)
    for step in range(1, outputs):
        other = (k + step) % outputs
        other_x = larger(other_x, power(state, other, MICROPHONE, start))
        other_y = larger(other_y, power(state, other, FILTERED, start))
        other_echo = larger(other_echo, load(state.trails, (other, _ECHO, start)))
        other_depth += load(state.trails, (other, _DEPTH, start)) * (1 / (outputs - 1))
    scale = 1 / (sqrt(x) * sqrt(power(state, k, _OTHERS, start)))
    described = (
        rough_log2(x / state.levels[k, 2]) * (1 / 8) + 1.25,
        rough_log2(x / floor(state, k, _FLOOR, start)) * (1 / 6) - 1,
        rough_log2(y / x) * (1 / 4) + 0.4,
        rough_log2(other_y / other_x) * (1 / 4) + 0.4,
        rough_log2(x / other_x) * (1 / 4),
        load(state.sums, (k, _CROSS_REAL, start)) * scale,
        load(state.sums, (k, _CROSS_IMAGINARY, start)) * scale,
        load(state.sums, (k, _AGREEMENT, start)) / (sqrt(x) * sqrt(y)) - 0.5,
        rough_log2(y / load(state.trails, (k, _ECHO, start))) * (1 / 3) + 0.3,
        rough_log2(y / other_echo) * (1 / 5) + 0.2,
        load(state.trails, (k, _DEPTH, start)) * (1 / 3) + 1,
        other_depth * (1 / 3) + 1,
        rough_log2(floor(state, k, RECENT_FLOOR, start) / floor(state, k, _FLOOR, start)) * (1 / 4),
    )
    for kind in range(KINDS):
        feature = clamped(described[kind], -_RANGE, _RANGE) * load(state.speech, (start,))
        store(features, (k, kind * BANDS + start), feature)


@inlined
def _describe_whole(state: Features, k: int, evidence: np.ndarray, looks_ahead: bool, features: np.ndarray) -> None:
    outputs, (x, y, peak) = len(evidence), (state.levels[k, 0], state.levels[k, 1], state.levels[k, 2])
    other_x = other_y = other_peak = known = free_before = 0.0
    least_known = 1.0
    for step in range(1, outputs):
        other = (k + step) % outputs
        other_x, other_y = max(other_x, state.levels[other, 0]), max(other_y, state.levels[other, 1])
        other_peak, known = max(other_peak, state.levels[other, 2]), max(known, evidence[other])
        least_known = min(least_known, evidence[other])
        free_before += max(1 - evidence[other], 0) * (other < k)  # a newcomer at an array takes the first free output
    features[0], features[1], features[2] = x / peak, y / x, other_y / other_x
    features[3], features[4], features[5] = x / other_x, peak / other_peak, other_x / other_peak
    features[6], features[7] = 1 + evidence[k], 1 + known
    features[8], features[9] = (1 + 15 * min(evidence[k], 1)), (1 + 15 * min(known, 1))
    features[10], features[11] = 16 if looks_ahead else 1, 1 + min(state.hops[0], 1500) / _BLOCK_HOPS
    features[12], features[13] = 1 + 15 * min(free_before, 1) * (outputs > 2), 1 + 15 * (min(known, 1) - least_known)
    features[14], features[15] = (outputs - 1) ** 2, 1
    store(features, (0,), clamped(rough_log2(load(features, (0,))) * (1 / 4), -_RANGE, _RANGE))
