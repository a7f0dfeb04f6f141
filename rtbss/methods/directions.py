"""Tells one talker from two, by where onsets come from.

To a demixing fit, one talker and their echo look much like two talkers, and it would split them over both outputs.
But the first milliseconds of each sound come by the direct path alone, with one delay between the microphones.
Onsets that keep favouring a second delay, or a very different balance, mean a second talker.
"""

import numpy as np
from scipy import fft

from rtbss.dsp.jit import kernel
from rtbss.iva.memory import Moment
from rtbss.iva.rows import squared

_FRAMES_A_TICK = 32  # hops of 4 ms
_HOPS_A_FRAME = 4
_SEGMENTS_A_TICK = 2  # each segment votes once
_BINS = 128  # of 62.5 Hz; delays are seen up to 8 ms, or 2.7 m
_LOWEST_BIN = 4  # below it, phase says little
_LAG = 3  # an onset is measured against frames at least this many hops back
_ONSET = 4.0  # and is 6 dB above them
_FADE = 0.9  # of that past, per hop
_FINER = 4  # delays are tried at this many times the sample rate
_REMEMBERED = 80  # segments
_TELLING = 3.0  # standard deviations that a segment's best delay must reach
_MARGIN = 1.0  # standard deviations by which a segment must prefer the second delay before it counts
_CONVINCED = 2.5  # the sum of what is left over
_BY_CHANCE = 0.055  # for each segment: over a long monologue, echoes add up to about 0.04
_BALANCE_BINS = 8  # a head shades high frequencies more, so balances are compared band by band
_APART_DB = 17  # from the balance so far: a microphone for each talker
_FIRST_APART_DB = 21  # in the first ticks, whose balance has not yet had the echo in it
_FIRST_TICKS = 2
_IN_PHASE, _IN_PHASE_APART_DB = 0.98, 3  # with neither delay nor echo, a small shift is already sure
_LEAST_CELLS = 10  # of onsets, for a balance to count


class Directions:
    def __init__(self, tick: int) -> None:
        self._hop = tick // _FRAMES_A_TICK
        size = _HOPS_A_FRAME * self._hop
        self._window = (np.sin(np.pi * np.arange(size) / size) ** 2).astype(np.float32)
        self._recent = np.zeros((_LAG, min(_BINS, size // 2)))
        self._past = np.zeros(self._recent.shape[1])
        self._scores = np.zeros((_REMEMBERED, 2 * _FINER * _BINS), np.float32)
        self._count = 0
        self._balances = np.zeros((2, _BINS // _BALANCE_BINS))  # of all onsets so far: weighted sum in dB, and weight

    def hears_two(self, moment: Moment) -> bool:
        size = len(self._window)
        audio = moment.audio(_FRAMES_A_TICK * self._hop + size)
        frames = np.lib.stride_tricks.sliding_window_view(audio, size, axis=1)[:, :: -self._hop]
        spectra = fft.rfft(frames[:, _FRAMES_A_TICK - 1 :: -1] * self._window)
        phases, balances = _onset_phases(spectra, self._recent, self._past)
        if not audio[0, -(_FRAMES_A_TICK + _HOPS_A_FRAME) * self._hop :][: self._hop].any():
            phases[0] = balances[0] = 0  # the stream starts in the midst of a sound, which is no onset
        for scores in fft.irfft(phases, 2 * _FINER * _BINS, norm="forward") / 2:
            if abs(scores).max() > _TELLING:  # a segment without onsets would only push others out
                self._scores[self._count % _REMEMBERED] = scores
                self._count += 1
        in_phase = abs(phases.real.sum(1)) > _IN_PHASE * abs(phases).sum(1)
        shifts = np.abs([self._shift_db(segment) for segment in balances])
        apart_db = _FIRST_APART_DB if moment.number <= _FIRST_TICKS else _APART_DB
        apart = bool((shifts > np.where(in_phase, _IN_PHASE_APART_DB, apart_db)).any())
        scores = self._scores[: self._count]
        return apart or _second_direction(scores) > max(_CONVINCED, _BY_CHANCE * len(scores))

    def _shift_db(self, balances: np.ndarray) -> float:
        """How far one segment's balance between the microphones is from that of those before it."""
        (sums, counts), (old_sums, old_counts) = balances, self._balances
        shared = np.minimum(counts, old_counts)
        shift = (shared * (sums / (counts + 1e-9) - old_sums / (old_counts + 1e-9))).sum()
        self._balances = 0.98 * self._balances + balances
        return float(shift / shared.sum()) if shared.sum() > _LEAST_CELLS else 0.0


@kernel
def _onset_phases(spectra: np.ndarray, recent: np.ndarray, past: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per segment: each bin's mean phase between the microphones at onsets, scaled so that chance sums to ±1, and
    each band's balance at onsets, as a weighted sum in dB and its weight."""
    bins, balances = len(past), np.zeros((_SEGMENTS_A_TICK, 2, _BINS // _BALANCE_BINS))
    phases, weights = np.zeros((_SEGMENTS_A_TICK, bins), np.complex128), np.zeros((_SEGMENTS_A_TICK, bins))
    for t in range(_FRAMES_A_TICK):
        segment, before = t * _SEGMENTS_A_TICK // _FRAMES_A_TICK, recent[0].copy()
        for f in range(bins):
            u, v = np.complex128(spectra[0, t, f]), np.complex128(spectra[1, t, f])
            power = squared(u) + squared(v)
            for age in range(_LAG - 1):
                recent[age, f] = recent[age + 1, f]
            recent[_LAG - 1, f] = power
            if _LOWEST_BIN <= f < bins - 1:
                past[f] = max(past[f] * _FADE, (before[f - 1] + before[f] + before[f + 1]) / 3) + 1e-60
                if power > _ONSET * past[f]:
                    weight, cross = 1 - _ONSET * past[f] / power, u * v.conjugate()
                    phases[segment, f] += cross * (weight / (np.sqrt(squared(cross)) + 1e-60))
                    weights[segment, f] += weight
                    balance = 10 * np.log10((squared(u) + 1e-60) / (squared(v) + 1e-60))
                    balances[segment, 0, f // _BALANCE_BINS] += weight * balance
                    balances[segment, 1, f // _BALANCE_BINS] += weight
    for segment in range(_SEGMENTS_A_TICK):
        chance = 2.0
        for f in range(bins):
            chance += (weights[segment, f] / (weights[segment, f] + 1)) ** 2 / 2
        for f in range(bins):
            phases[segment, f] *= 1 / ((weights[segment, f] + 1) * np.sqrt(chance))
    return phases, balances


@kernel
def _second_direction(scores: np.ndarray) -> float:
    """How strongly segments (rows) prefer some other delay (column) to the commonest one, in either polarity."""
    sums, bars = np.zeros((2, scores.shape[1]), np.float32), np.zeros(len(scores), np.float32)
    _add_excess(scores, bars, sums, 2)
    polarity, delay = divmod(sums.argmax(), scores.shape[1])
    for segment in range(len(scores)):
        bars[segment] = max(scores[segment, delay] * (1 - 2 * polarity), 0) + _MARGIN
    _add_excess(scores, bars, sums, 1)
    return sums.max()


@kernel
def _add_excess(scores: np.ndarray, bars: np.ndarray, sums: np.ndarray, power: int) -> None:
    sums[:] = 0
    for polarity in range(2):
        sign, row = np.float32(1 - 2 * polarity), sums[polarity]
        for segment in range(len(scores)):
            score, bar = scores[segment], bars[segment]
            for delay in range(len(row)):
                excess = max(sign * score[delay] - bar, np.float32(0))
                row[delay] += excess * excess if power == 2 else excess
