"""The first lock on another track: where the same sound lies in it, and how fast its clock runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtbss.dsp.delays import summit
from rtbss.dsp.stft import spectrogram
from rtbss.sync.comparison import FRAME, HOP, HZ, RATE, Track, by_lag, compare, frame_times, peak, turn

MOST_DRIFT = 6e-4  # 500 ppm, and room to find its peak
_STEP = 128  # samples to each value of an envelope
_EDGES = [3, 12, 28, 60, 116]  # of the envelope's bands, in bins of 31 Hz
_PIECE_STEPS = 4096  # that are transformed at a time
_CHUNK_SECONDS = 24  # that are sought at a time: 500 ppm move them by less than a step
_MOST_CHUNKS = 40
_TRIED_PEAKS = 3
_LIKELY = 3.5  # times the RMS of the envelopes' correlation
_NEAR_SECONDS, _NEAR_BONUS = 60, 0.15  # where sound repeats, the smaller offset wins
_ECHO_SECONDS = 0.07  # by which a room can delay an envelope
_CLEAR = 8  # times a correlation's RMS; chance reaches 5.5
_SEARCHED_HZ = 2000


class Lock(NamedTuple):
    time: float  # the reference's
    lag: float
    drift: float
    seconds: float  # from which the drift was found


def find(reference: Track, other: Track, most_seconds: float) -> Lock | None:
    """None if they have no sound in common. Envelopes propose a place, and the waveforms must confirm it."""
    for start, stop, lag in _proposals(_envelope(reference), _envelope(other), most_seconds):
        if lock := confirm(reference, other, start, stop, lag if abs(lag) > _ECHO_SECONDS else 0):
            return lock
    return None


def confirm(reference: Track, other: Track, start: float, stop: float, lag: float) -> Lock | None:
    """The lock between those times, if they hold the same sound within 0.1 s of that `lag`.

    The drift is the one that makes the frames most coherent (Miyabe, Ono and Makino 2015).
    """
    count = int(((stop - start) * RATE - FRAME) // HOP) + 1
    if count < 4:
        return None
    phases = compare(reference, other, round(start * RATE), count, lag, 0).phases
    # Drift turns each bin at a steady speed, so one transform over time tries all drifts.
    bins, size = np.flatnonzero(HZ < _SEARCHED_HZ), fft.next_fast_len(4 * count)
    coherences = abs(fft.fft(phases[:, bins].T, size)) ** 2
    step = RATE / HOP / size / _SEARCHED_HZ
    drifts = step * np.arange(-np.ceil(MOST_DRIFT / step), np.ceil(MOST_DRIFT / step) + 1)
    places = np.rint(np.outer(-HZ[bins] * size * HOP / RATE, drifts)).astype(np.int32) % size
    totals = np.take_along_axis(coherences, places, 1).sum(0)
    drift = float(drifts[0] + step * summit(totals, 1 + int(totals[1:-1].argmax())))
    more, height = peak(abs(by_lag((phases * turn(drift * frame_times(count)[:, None])).sum(0), 2)))
    return (
        Lock(start + (FRAME + (count - 1) * HOP) / 2 / RATE, lag + more, drift, stop - start)
        if height > _CLEAR
        else None
    )


def _envelope(track: Track) -> np.ndarray:
    """(bands, steps): how the level changes. In decibels, another's bleed shows as well as one's own voice."""
    steps, pieces = int(track.seconds * RATE / _STEP) + 3, []
    for first in range(0, steps, _PIECE_STEPS):
        samples = track.low(first * _STEP, (min(_PIECE_STEPS, steps - first) + 1) * _STEP)
        pieces.append(np.add.reduceat(spectrogram(samples[None], 2 * _STEP, _STEP, _EDGES[-1])[0], _EDGES[:-1], 1))
    powers = np.concatenate(pieces).T
    levels = np.log(powers + 1e-5 * powers.mean(1, keepdims=True) + 1e-60)
    return (levels[:, 2:] - levels[:, :-2]).clip(-1, 2).astype(np.float32)


def _proposals(reference: np.ndarray, other: np.ndarray, most_seconds: float) -> Iterator[tuple[float, float, float]]:
    """Spans of the reference, the earliest first, each with a lag at which the other resembles it."""
    unit, steps = _STEP / RATE, reference.shape[1]
    length, reach = min(round(_CHUNK_SECONDS / unit), steps), round(most_seconds / unit) + 1
    last = min(steps, other.shape[1] + reach) - length
    for start in np.linspace(0, max(last, 0), min(2 * max(last, 0) // length + 1, _MOST_CHUNKS)).astype(int).tolist():
        first = max(start - reach, 0)
        chunk, sought = reference[:, start : start + length], other[:, first : start + length + reach]
        size = fft.next_fast_len(sought.shape[1] + length, real=True)
        spectrum = fft.rfft(sought, size) * fft.rfft(chunk - chunk.mean(1, keepdims=True), size).conj()
        lags = (np.arange(-length, sought.shape[1]) + first - start) * unit
        matches = np.roll(fft.irfft(spectrum.sum(0), size), length)[: len(lags)]
        least = _LIKELY * matches.std()
        matches *= (1 - _NEAR_BONUS * abs(lags) / (abs(lags) + _NEAR_SECONDS)) * (abs(lags) <= reach * unit)
        for _ in range(_TRIED_PEAKS):
            if matches.max() <= least:
                break
            lag = float(lags[matches.argmax()])
            matches[abs(lags - lag) < 0.1] = 0
            yield max(start * unit, -lag), min((start + length) * unit, other.shape[1] * unit - lag), lag
