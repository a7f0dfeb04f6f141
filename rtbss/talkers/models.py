"""What is known of each talker: the moments in which they spoke, how far each still holds, and the fit to them.

Nothing here watches for a newcomer, a move or a turned knob. Each is just newer evidence about one talker.
"""

import numpy as np

from rtbss.dsp.spectra import grid_of
from rtbss.iva.filters import causal_filters
from rtbss.iva.fit import CLEARLY_CROSSED, Fit
from rtbss.iva.memory import Memory, Moment
from rtbss.talkers import guidance
from rtbss.talkers.tuning import TUNING
from rtbss.timing import Timing


class Models:
    def __init__(self, timing: Timing, talkers: int) -> None:
        self._timing = timing
        self.evidence = np.zeros(talkers)  # in ticks of each talker's speech that still hold
        self.known = np.zeros(talkers, bool)  # once a talker, always a talker
        self._validity = np.zeros((TUNING.capacity, talkers))  # of each moment in memory, for each talker
        self._spoken = np.zeros_like(self._validity)
        self._fresh = np.zeros(talkers)  # evidence since the last update
        self._filters: np.ndarray | None = None
        self._frame(timing.tick, [], None)

    def learn(self, moment: Moment, activity: np.ndarray, staleness: np.ndarray) -> None:
        spoken, count = guidance.heard(activity.mean(0)), len(self._memory.moments)
        self._validity *= np.exp(-guidance.forgotten(activity.mean(0), staleness))
        # A talker's moments lose worth only in their own time, so a monologue cannot push out the listener's.
        place = count if count < TUNING.capacity else int(self._worth().argmin())
        self._memory.put(moment, place)
        self._validity[place], self._spoken[place] = 1, spoken
        self._fresh += spoken
        self.evidence = (self._validity * self._spoken).sum(0)
        self.known |= self.evidence > TUNING.known

    @property
    def due(self) -> bool:
        return bool((self._fresh > TUNING.novelty * self._timing.thrift * self.evidence + TUNING.least_activity).any())

    def update(self, playing: np.ndarray | None) -> np.ndarray:
        """New filters. Each talker keeps the output that the filters that are `playing` give them."""
        self._fresh[:] = 0
        self._prune()
        # A long window needs more frames to pay. Those of a talker who is well known help a little.
        enough = self.evidence.min() + self.evidence.max() / 4
        size = self._timing.tick << int(np.searchsorted(TUNING.windows, enough))
        largest = self._timing.tick << int(np.searchsorted(TUNING.windows, 1.5 * enough))
        if not size <= self.fit.grid.size <= largest:
            self._frame(size, self._memory.moments, self.fit)
        fit, memory, before = self.fit, self._memory, self.fit.rows.copy()
        weights = guidance.row_weights(self._validity[: len(memory.moments)])
        smoothness = TUNING.smoothness * max(0, 1 - enough / TUNING.smooth_evidence)
        steps = TUNING.steps if enough < TUNING.settled or fit.about_to_shake else TUNING.steps // 2
        fit.improve(memory.frames(weights), steps, smoothness / max(enough, 1), guidance.doubt(self.evidence))
        if self.known.all():
            self._place(playing, before)
        lead = np.sqrt((self._spoken[:, 1].sum() + 1) / (self._spoken[:, 0].sum() + 1))
        self._filters = causal_filters(fit, self._timing.delay, TUNING.filter_steps, self._filters, lead)
        return self._filters

    def _place(self, playing: np.ndarray | None, before: np.ndarray) -> None:
        fit = self.fit
        if fit.is_opposite(before if playing is self._filters or playing is None else fit.rows_of(playing)):
            fit.swap()
        if fit.crossing() > CLEARLY_CROSSED:
            fit.swap()
            self._validity, self._spoken = self._validity[:, ::-1].copy(), self._spoken[:, ::-1].copy()
            self.evidence = self.evidence[::-1]

    def _worth(self) -> np.ndarray:
        count = len(self._memory.moments)
        return (self._validity * self._spoken)[:count].max(1)

    def _prune(self) -> None:
        for place in np.flatnonzero(self._worth() < TUNING.least_worth)[::-1][: len(self._memory.moments) - 1]:
            self._memory.drop(place)
            for held in self._validity, self._spoken:
                held[place] = held[len(self._memory.moments)]
                held[len(self._memory.moments)] = 0

    def _frame(self, size: int, moments: list[Moment], start: Fit | None) -> None:
        grid = grid_of(size, self._timing.rate)
        self._memory, self.fit = Memory(grid, self._timing.tick, TUNING.capacity), Fit(grid, start)
        for place, moment in enumerate(moments):
            self._memory.put(moment, place)
