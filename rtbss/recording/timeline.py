"""The blind meters, read along a separated recording."""

import numpy as np

from rtbss.dsp import meters

WINDOW_SECONDS = 4
_MOST_WINDOWS = 300  # that are read; in a long recording they are spread out


class Timeline:
    def __init__(self, rate: int, frames: int) -> None:
        self.seconds: list[float] = []  # at which each window starts
        self.sir_db: list[tuple[float | None, float | None]] = []
        self.talking: list[np.ndarray] = []  # (2 outputs, frames of the window)
        self._rate, self._window = rate, min(WINDOW_SECONDS * rate, frames)
        self._stride = max(self._window, frames // _MOST_WINDOWS)
        self._held, self._start, self._done = np.zeros((0, 4), np.float32), 0, 0

    @property
    def stride_seconds(self) -> float:
        return self._stride / self._rate

    def add(self, talkers: np.ndarray, microphones: np.ndarray) -> None:
        """Takes the next block."""
        wanted = slice(max(0, self._start - self._done), None)
        self._held = np.concatenate([self._held, np.hstack([talkers[wanted], microphones[wanted]])])
        self._done += len(talkers)
        while len(self._held) >= self._window > self._rate // 2:
            powers = [meters.band_powers(half, self._rate) for half in np.hsplit(self._held[: self._window], 2)]
            self.seconds.append(self._start / self._rate)
            self.sir_db.append(meters.read(*powers).sir_db)
            self.talking.append(meters.heard(*powers))
            self._held, self._start = self._held[self._stride :], self._start + self._stride

    @property
    def median_sir_db(self) -> list[float] | None:
        known = [pair for pair in self.sir_db if None not in pair]
        return np.median(np.array(known, float), 0).round(1).tolist() if known else None
