"""Several tracks of one conversation, brought onto the first one's clock."""

import copy
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rtbss.errors import RtbssError
from rtbss.samples import as_track, collected, read_sanely
from rtbss.settings import FEWEST, MOST, checked_rate
from rtbss.sync.clock import ONE_CLOCK, Clock, measure
from rtbss.sync.comparison import Track
from rtbss.sync.finding import Finding
from rtbss.sync.retiming import retimed

APART_SECONDS = 1830  # that recordings may have started: half an hour, and its drift
CHANNELS_APART_SECONDS = 2


def align(tracks: Sequence[ArrayLike], rates: Sequence[int] | int) -> np.ndarray:
    """Recordings of one conversation, each (frames,) or (frames, channels), as (frames, tracks) float32.

    It starts where the first does, at its rate, and runs until the last ends.
    """
    if not FEWEST <= len(tracks) <= MOST:
        raise RtbssError(f"there are {len(tracks)} tracks: give a list of {FEWEST} to {MOST}")
    each = np.repeat(rates, 1 if np.ndim(rates) else len(tracks)).tolist()
    if len(each) != len(tracks):
        raise RtbssError(f"there are {len(each)} rates for {len(tracks)} tracks: give one for each")
    known = [Track(read_sanely(as_track(track)), checked_rate(rate)) for track, rate in zip(tracks, each, strict=True)]
    alignment = Alignment(known, APART_SECONDS)
    return collected(alignment.pieces(), alignment.frames, len(known))


class Alignment:
    def __init__(self, tracks: list[Track], most_seconds: float) -> None:
        self.tracks, self.rate = tracks, tracks[0].rate
        self.clocks: list[Clock] = [ONE_CLOCK] * len(tracks)
        self.related = [False] * len(tracks)
        placed: list[int] = []
        # One that shares nothing with those before it stays where it is, and may yet be the reference for others.
        while waiting := [k for k in range(len(tracks)) if k not in placed]:
            group = waiting[:1]
            for known in group:  # which grows
                for k in (k for k in waiting if k not in group):
                    if (clock := measure(tracks[known], tracks[k], most_seconds)) is not None:
                        base = self.clocks[known]
                        self.clocks[k] = clock if base is ONE_CLOCK else base.then(clock)
                        self.related[k] = self.related[known] = True
                        group.append(k)
            placed += group
        ends = [clock.time_of(track.seconds) for track, clock in zip(tracks, self.clocks, strict=True)]
        self.frames = round(max(ends) * self.rate)

    @property
    def needed(self) -> bool:
        return any(clock is not ONE_CLOCK for clock in self.clocks)

    def from_the_earliest(self) -> Alignment:
        """The same with silence before the first track, so that no other is cut."""
        lead, earlier = math.ceil(-min(clock.time_of(0) for clock in self.clocks) * self.rate), copy.copy(self)
        earlier.clocks = [Clock(clock.times + lead / self.rate, clock.lags - lead / self.rate) for clock in self.clocks]
        earlier.frames += lead
        return earlier

    def pieces(self) -> Iterator[np.ndarray]:
        """(frames, tracks)"""
        columns = (retimed(*pair, self.rate, self.frames) for pair in zip(self.tracks, self.clocks, strict=True))
        return map(np.column_stack, zip(*columns, strict=True))

    @property
    def findings(self) -> list[Finding]:
        found = []
        for track, clock, related in zip(self.tracks, self.clocks, self.related, strict=True):
            start, stop = clock.time_of(0), min(clock.time_of(track.seconds), self.tracks[0].seconds)
            drops = [(round(drop.time, 2), round(-drop.change, 6)) for drop in clock.drops]
            ppm = round(1e6 * clock.drift(max(start, 0), max(stop, start + 1)), 2)
            found.append(Finding(related, round(start, 5) + 0.0, ppm + 0.0, drops, round(max(0.0, -start), 3)))
        return found
