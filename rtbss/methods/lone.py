"""Filters for the time before a second talker is heard, which keep the first one off the output that is not theirs.

Their own output is their microphone, untouched. The other is its microphone less what the first predicts of it, so a
newcomer comes through from their first sound, though thinly if the microphones are close.
"""

import numpy as np

from rtbss.dsp.delays import lag_seconds
from rtbss.iva.filters import causal_filters
from rtbss.iva.fit import Fit
from rtbss.iva.memory import Memory
from rtbss.iva.referee import Verdict
from rtbss.offer import INPUT, LONE, Offer

# In moments:
_FIRST_UPDATE = 2
_SLOWING = 8  # at each multiple, updates come one further apart
_LONGEST_GAP = 8
# In nats of power that the filters cancel:
_BY_CHANCE = 0.9  # 4 dB; they cancel a little even of two talkers who have yet to be told apart
_MOST_A_TICK = 1.0
_CONVINCED, _MOST_EVIDENCE = 1.2, 3.0

_FILTER_STEPS = 6
_LOADING = 1e-6  # of the other microphone's power: it bounds the prediction's gain, at 54 dB


class LoneTalker:
    def __init__(self, delay: int) -> None:
        self.offer: Offer | None = None
        self.works = False  # it has lately cancelled audio that it was not fitted to
        self.placed = False  # it has worked, so the talker must now keep their output
        self._delay, self._due = delay, _FIRST_UPDATE
        self._own = 0  # their microphone and output
        self._evidence = 0.0
        self._fit: Fit  # of the last update

    def hear(self, verdict: Verdict) -> None:
        after, before = (verdict.heard[offer].cells[1 - self._own].sum() for offer in (self.offer or INPUT, INPUT))
        lead = min(np.log(before / after) - _BY_CHANCE, _MOST_A_TICK)
        self._evidence = min(max(self._evidence + verdict.activity * lead, 0), _MOST_EVIDENCE)
        self.works = self._evidence > (0 if self.works else _CONVINCED)
        self.placed |= self.works

    def update(self, number: int, memory: Memory) -> None:
        """Takes the memory that ends with moment `number`."""
        if number < self._due:
            return
        self._due = number + min(1 + number // _SLOWING, _LONGEST_GAP)
        fit = self._fit = Fit(memory.grid)
        *powers, real, imaginary = fit.hear(memory.frames())
        cross = real + 1j * imaginary
        if not self.placed:  # whichever hears them first, which no gain setting changes, or else the louder
            lag = lag_seconds(cross, memory.grid.bin_hz)
            self._own = int(lag > 0 if lag else powers[1].sum() > powers[0].sum())
        own, rows = self._own, fit.rows.copy()
        rows[:, 1 - own, own] = -(cross if own else cross.conj()) / (powers[own] + _LOADING * powers[1 - own] + 1e-30)
        fit.adopt(rows)
        start = self.offer.filters if self.offer else None
        self.offer = Offer(LONE, causal_filters(fit, self._delay, _FILTER_STEPS, start))

    def is_moved_by(self, matrix: np.ndarray) -> bool:
        """Whether `matrix` would put them on the other output."""
        return self._fit.is_opposite(self._fit.rows_of(matrix))
