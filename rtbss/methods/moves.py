"""Notices that a talker has moved, and tells which one stayed.

While the filters fit the room, the outputs have nothing in common. A talker who has moved is on both, and
their cross-spectrum then keeps one pattern from tick to tick.
"""

import numpy as np

from rtbss.dsp.jit import kernel
from rtbss.iva.referee import BAND_BINS, BANDS, Hearing, Verdict
from rtbss.offer import INPUT

_PATTERN_MEMORY = 0.6  # per tick
_SETTLING_TICKS = 10  # of a young fit, which say nothing of how well it will do
_YOUNG_TICKS = 24  # before which the usual is not known
_USUAL_TICKS = 32
_CHANCE = 0.01  # how much the outputs seem to have in common when they have nothing
_RELIEF = 0.4  # the most that one good tick takes off the doubt; the talker who stayed still gives good ticks
_CONVINCED = 3.5  # ticks of doubt
_LEAST_TICKS = 9  # since the move: a new fit needs them anyway
_PATIENT_TICKS = 18  # to wait for the talker who stayed to be heard
_HEARD = 0.15  # ticks' worth of cancelled cells
_RECENCY = 0.05  # if nobody is, whoever spoke last is taken to have stayed


class MoveWatch:
    def __init__(self) -> None:
        self.surprised = False  # by the last tick
        self.since = 0  # the moment at which the present doubt began
        self._pattern = np.zeros(BANDS * BAND_BINS, complex)
        self._usual = self._counted = self._doubt = 0.0
        self._cancelled = np.zeros(2)  # by each row, since then
        self._before = np.zeros(2)

    def hear(self, verdict: Verdict, hearing: Hearing, number: int, age: int) -> None:
        """Takes what the filters of a room of that `age` made of moment `number`."""
        activity = verdict.activity
        common = _in_common(hearing.bins, verdict.heard[INPUT].bins, verdict.weights, self._pattern)
        excess = (common - 2 * self._usual - _CHANCE) / (abs(self._usual) + _CHANCE)
        self.surprised = excess > 0
        if self._doubt:
            self._cancelled += hearing.cancelled * activity
        else:
            self.since, self._cancelled[:] = number, 0
            self._before = 0.8 * self._before + hearing.cancelled * activity
        if age > _YOUNG_TICKS:
            self._doubt = max(0.0, self._doubt + activity * min(max(excess, -_RELIEF), 1))
        if age > _SETTLING_TICKS and self._doubt < 1:
            self._counted = min(self._counted + activity, _USUAL_TICKS)
            self._usual += (max(common, -2 * _CHANCE) - self._usual) * activity / max(self._counted, 1)

    def reassure(self) -> None:
        """Something else has explained the doubt."""
        self._doubt = 0.0

    def stayer(self, number: int) -> int | None:
        """The output of the talker who stayed, once it is sure that someone moved. The other row still cancels them."""
        waited = number - self.since
        if self._doubt < _CONVINCED or waited < _LEAST_TICKS:
            return None
        if abs(self._cancelled[0] - self._cancelled[1]) < _HEARD and waited < _PATIENT_TICKS:
            return None
        return int((self._cancelled + _RECENCY * self._before).argmin())


@kernel
def _in_common(bins: np.ndarray, input_bins: np.ndarray, weights: np.ndarray, pattern: np.ndarray) -> float:
    """How well the outputs' cross-spectrum agrees with its `pattern` of the last ticks, which is then updated."""
    common = 0.0
    for band in range(BANDS):
        weight = weights[:, band].sum()
        for f in range(band * BAND_BINS, (band + 1) * BAND_BINS):
            # The coherence, times a factor that is 1 if both outputs keep the same share of their microphones' power.
            balance = np.sqrt(input_bins[1, f] / (input_bins[0, f] + 1e-100)) + 1e-30
            now = complex(bins[2, f], bins[3, f]) * (2 / (bins[0, f] * balance + bins[1, f] / balance + 1e-100))
            common += weight * (now * pattern[f].conjugate()).real / BAND_BINS
            pattern[f] = _PATTERN_MEMORY * pattern[f] + (1 - _PATTERN_MEMORY) * now
    return common
