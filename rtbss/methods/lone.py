"""Filters for the time before a second talker is heard, which keep the first one off the output that is not theirs.

Their own output is their microphone, untouched. The other is its microphone less what the first predicts of it, so a
newcomer comes through from their first sound, though thinly if the microphones are close.
"""

import numpy as np
from scipy import fft

from rtbss.methods.complexity import Fit
from rtbss.methods.filters import causal_filters
from rtbss.methods.memory import Memory
from rtbss.offer import LONE, Offer

# In moments:
_FIRST_UPDATE = 4  # by then, two people who start together have mostly been told apart
_SLOWING = 8  # at each multiple, updates come one further apart
_LONGEST_GAP = 8

_FILTER_STEPS = 6
_LOADING = 1e-6  # of the other microphone's power: the prediction stays under 30 dB
_FINER = 8  # delays are tried at this many times the sample rate


class LoneTalker:
    def __init__(self, delay: int) -> None:
        self.offer: Offer | None = None
        self._delay, self._due = delay, _FIRST_UPDATE
        self._own: int | None = None  # their microphone and output

    def hear(self, number: int, memory: Memory) -> None:
        """Takes the memory that ends with moment `number`."""
        if number < self._due:
            return
        self._due = number + min(1 + number // _SLOWING, _LONGEST_GAP)
        fit = self._fit = Fit(memory.grid)
        *powers, real, imaginary = fit.hear(memory.frames())
        cross = real + 1j * imaginary
        own = self._own = _nearer_microphone(powers, cross) if self._own is None else self._own
        rows = fit.rows.copy()
        rows[:, 1 - own, own] = -(cross if own else cross.conj()) / (powers[own] + _LOADING * powers[1 - own] + 1e-30)
        fit.adopt(rows)
        start = self.offer.filters if self.offer else None
        self.offer = Offer(LONE, causal_filters(fit, self._delay, _FILTER_STEPS, start))

    def is_moved_by(self, matrix: np.ndarray) -> bool:
        """Whether `matrix` would put them on the other output."""
        return self._fit.is_opposite(self._fit.rows_of(matrix))


def _nearer_microphone(powers: list[np.ndarray], cross: np.ndarray) -> int:
    """The one that hears them first, which no gain setting changes, or else the louder."""
    arrivals = abs(fft.irfft(cross / (abs(cross) + 1e-30), 2 * _FINER * len(cross)))
    lag = arrivals.argmax()
    return int(lag < len(arrivals) // 2 if lag else powers[1].sum() > powers[0].sum())
