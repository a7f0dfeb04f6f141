"""A track on another clock and at another rate, by soxr.

soxr's variable rate bends the phase, so the way is cut into straight stretches, each with a resampler of its own. A
resampler starts on a sample of both sides, so a stretch begins where the clocks' samples meet.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import soxr

from rtbss.samples import in_steps, padded
from rtbss.sync.clock import Clock
from rtbss.sync.comparison import Track

PIECE_FRAMES = 1 << 15
_STRETCH_SECONDS = 10  # at least
_MEETING = 0.01  # of a sample
_SETTLING_SECONDS = 0.05  # of a resampler, before its output is used
_LEAD_SECONDS = 2  # before a start or a drop, in which samples may meet


def retimed(track: Track, clock: Clock, rate: int, frames: int) -> Iterator[np.ndarray]:
    """That many `frames` at `rate`, in pieces that all but the last have one length. What it dropped is silence."""
    pieces = (piece[:, None] for piece in _pieces(track, clock, rate, frames))
    return (step[:, 0] for step in in_steps(pieces, PIECE_FRAMES, 1) if len(step))


def _pieces(track: Track, clock: Clock, rate: int, frames: int) -> Iterator[np.ndarray]:
    smooth, drops = clock.without_drops(), clock.drops
    borders = [0, *(min(max(round(drop.time * rate), 0), frames) for drop in drops), frames]
    changes = [0, *(drop.change for drop in drops)]
    for (start, stop), change, dropped in zip(
        itertools.pairwise(borders), changes, itertools.accumulate(changes), strict=True
    ):
        gap = min(max(round(-change * rate), 0), stop - start)
        yield np.zeros(gap, np.float32)
        yield from _between(track, smooth._replace(lags=smooth.lags + dropped), rate, start + gap, stop)


def _between(track: Track, clock: Clock, rate: int, start: int, stop: int) -> Iterator[np.ndarray]:
    if track.rate == rate and not np.ptp(clock.lags):
        for first in range(start, stop, PIECE_FRAMES):
            yield padded(
                track.audio, first + round(clock.lags[0] * rate), min(PIECE_FRAMES, stop - first), track.channel
            )
        return
    settling = round(_SETTLING_SECONDS * rate)
    lead = np.arange(start - settling, start - settling - _LEAD_SECONDS * rate, -1)
    misses = _misses(clock.place(lead / rate) * track.rate)
    origin, miss = int(lead[abs(misses).argmin()]), misses[abs(misses).argmin()]

    def place(frames: np.ndarray | int) -> np.ndarray:
        return clock.place(frames / rate) * track.rate - miss  # a steady part of a sample does no harm

    while start < stop:
        end = origin + (_STRETCH_SECONDS + _LEAD_SECONDS) * rate
        while end < stop and not len(
            met := np.flatnonzero(abs(_misses(place(np.arange(end, end + rate // 4)))) < _MEETING)
        ):
            end += rate // 4
        end += int(met[0]) if end < stop else 0
        first, last = round(float(place(origin))), float(place(end))
        ratio, until = ((round(last) if end < stop else last) - first) / (end - origin), min(end + settling, stop)
        yield from _stretch(track, first, ratio, start - origin, until - start)
        origin, start = end, until


def _misses(places: np.ndarray) -> np.ndarray:
    return places - np.rint(places)


def _stretch(track: Track, first: int, ratio: float, skipped: int, count: int) -> Iterator[np.ndarray]:
    resampler, step = soxr.ResampleStream(ratio, 1, 1), math.ceil(PIECE_FRAMES * ratio / 2)
    while count > 0:
        piece = resampler.resample_chunk(padded(track.audio, first, step, track.channel))
        wanted = piece[skipped:][:count]
        yield wanted
        first, skipped, count = first + step, max(skipped - len(piece), 0), count - len(wanted)
