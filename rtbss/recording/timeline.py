"""The blind SIR along a separated recording."""

import numpy as np

from rtbss.dsp import meters
from rtbss.timing import Timing

_WINDOW_HOPS = 500  # 4 s
_LEAST_HOPS = 64
_MOST_WINDOWS = 300  # that are read; in a long recording they are spread out


class Timeline:
    def __init__(self, rate: int, frames: int, outputs: int) -> None:
        self.seconds: list[float] = []  # at which each window starts
        self.sir_db: list[meters.Decibels] = []
        self._rate, self._hop = rate, Timing(rate, 0).hop
        self._window = min(_WINDOW_HOPS, frames // self._hop) * self._hop
        self._stride = max(self._window, frames // self._hop // _MOST_WINDOWS * self._hop)
        self._held, self._start, self._done = np.zeros((0, outputs), np.float32), 0, 0

    @property
    def stride_seconds(self) -> float:
        return self._stride / self._rate

    def add(self, filtered: np.ndarray, activity: np.ndarray) -> None:
        """Takes the next block, and the `activity` (hops, outputs) of the whole."""
        self._held = np.concatenate([self._held, filtered[max(0, self._start - self._done) :]])
        self._done += len(filtered)
        while len(self._held) >= self._window >= _LEAST_HOPS * self._hop:
            during = activity[self._start // self._hop : (self._start + self._window) // self._hop] > 0.5
            self.seconds.append(self._start / self._rate)
            self.sir_db.append(meters.sir_db(meters.band_powers(self._held[: self._window], self._rate), during))
            self._held, self._start = self._held[self._stride :], self._start + self._stride

    @property
    def median_sir_db(self) -> list[float | None] | None:
        known = [[sir for sir in column if sir is not None] for column in zip(*self.sir_db, strict=True)]
        return [round(float(np.median(sirs)), 1) if sirs else None for sirs in known] if any(known) else None
