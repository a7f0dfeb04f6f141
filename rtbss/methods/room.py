"""What is known of one seating: remembered audio, the fit to it, and the filters that the fit offers."""

import numpy as np

from rtbss.dsp.hum import HumFilter, without_tones
from rtbss.dsp.lanes import WIDTH
from rtbss.dsp.spectra import grid_of
from rtbss.iva.filters import causal_filters
from rtbss.iva.fit import Fit
from rtbss.iva.memory import Memory, Moment
from rtbss.methods.gain import with_gain
from rtbss.offer import Offer
from rtbss.timing import Timing

# Ages and lengths are in moments, which are ticks in which someone spoke.
_CAPACITY = 160  # 20 s
_WINDOW_AGES = 14, 64  # at which the window grows to 2 and 4 ticks: a long one needs more frames to pay
_SLOWING = 22  # at each multiple of this age, updates come one tick further apart
_LONGEST_GAP = 8
_YOUNG = 24  # a fit moves far with each new moment until then
_SMOOTHNESS, _SMOOTH_AGE = 8.0, 36  # frames' worth at first, fading to none: it helps early, and later blurs the nulls
_STEPS = 4
_SETTLED_STEPS, _SETTLED_AGE = 2, 80  # from then on, the rows need only follow a few new frames
_FILTER_STEPS = 6
_CLEARLY_CROSSED = 1.5  # a microphone each: the talkers belong at their own, even if that swaps the outputs
_ANCHOR_WEIGHT = 10.0  # what the old direction of a talker who stayed is worth, in moments
_ANCHOR_AGE = 80
_SOLO_KEPT = 48  # of one talker alone, when a second joins
_SOLO_WORTH = 0.7  # of each, toward the longest window
_NEWCOMER_AGE = 8


class Room:
    def __init__(self, timing: Timing, moments: list[Moment], age: int, start: Fit | None = None) -> None:
        self._timing = timing
        self.age = age
        self._head_start = (len(moments) - age) * _SOLO_WORTH  # from moments of one talker alone
        self.may_swap = False  # while young, even outputs in use, if they are clearly crossed
        self._due = 2
        self._anchor: tuple[int, np.ndarray] | None = None  # who stayed, and their direction
        self._filters: np.ndarray | None = None
        self.offer: Offer | None = None
        self._frame(moments, start)

    def hear(self, moment: Moment) -> None:
        self.memory.add(moment)
        self.age += 1

    @property
    def due(self) -> bool:
        return self.age >= self._due

    @property
    def young(self) -> bool:
        return self.age < _YOUNG

    def update(self, keep_outputs: bool) -> None:
        """Improves the fit. Unless `keep_outputs`, each talker goes to the microphone that suits them."""
        self._due = self.age + min(_LONGEST_GAP, 1 + self.age // _SLOWING) * (1 if self.young else self._timing.thrift)
        if self._window() != self.fit.grid.size:
            self._frame(self.memory.moments, self.fit)
        before = self.fit.rows.copy()
        smoothness = _SMOOTHNESS * max(0, 1 - self.age / _SMOOTH_AGE)
        steps = _STEPS if self.age < _SETTLED_AGE or self.fit.about_to_shake else _SETTLED_STEPS
        self.fit.improve(self.memory.frames(), steps, smoothness, self._prior())
        if not self._anchor:  # which holds the outputs in place
            self._place(before, keep_outputs)
        self.memory.sort_out(self.fit.loudness)

    def _place(self, before: np.ndarray, keep_outputs: bool) -> None:
        if keep_outputs:
            self.follow(before)
        if (
            not keep_outputs or (self.young and self.may_swap)
        ) and self.fit.crossing() > _CLEARLY_CROSSED * keep_outputs:
            self.fit.swap()

    def make_offer(self, hum: HumFilter) -> None:
        timing = self._timing
        self._filters = causal_filters(self.fit, timing.delay, _FILTER_STEPS, self._filters, self.memory.lead)
        self.offer = Offer("complexity", without_tones(self._filters, hum.tones, timing.rate, timing.taps))

    def follow(self, other: np.ndarray) -> bool:
        """Puts each talker on the output that has them under `other` rows. Returns whether that took a swap."""
        opposite = self.fit.is_opposite(other)
        if opposite:
            self.fit.swap()
            self._anchor = None
        return opposite

    def after_move(self, since: int, stayer: int) -> "Room":
        """A fresh start from moment `since`, which keeps only the direction of the talker who stayed."""
        moments = [moment for moment in self.memory.moments if moment.number >= since]
        room = Room(self._timing, moments, len(moments), self.fit)
        room._anchor = stayer, self.fit.direction(stayer)
        return room

    def with_newcomer(self) -> "Room":
        """A fresh start when a second talker joins. A fit to one talker has split them, and is best forgotten."""
        moments = sorted(self.memory.moments, key=lambda moment: moment.number)[-_SOLO_KEPT:]
        room = Room(self._timing, moments, _NEWCOMER_AGE)
        room.may_swap = self.may_swap
        return room

    def regain(self, change: float, turning: range) -> None:
        """Brings what is known to the second microphone's new gain, and drops the moments in which it changed."""
        moments = [
            moment.with_gain(change) if moment.number < turning.start else moment
            for moment in self.memory.moments
            if moment.number not in turning
        ]
        self.fit.rows = with_gain(self.fit.rows.transpose(1, 2, 0), change).transpose(2, 0, 1)
        self._frame(moments, self.fit)
        self._due, self._anchor = 0, None

    def _window(self) -> int:
        middle, long = _WINDOW_AGES
        return self._timing.tick * (1 if self.age < middle else 2 if self.age + self._head_start < long else 4)

    def _frame(self, moments: list[Moment], start: Fit | None) -> None:
        grid = grid_of(self._window(), self._timing.rate)
        self.memory, self.fit = Memory(grid, self._timing.tick, _CAPACITY), Fit(grid, start)
        for moment in moments:
            self.memory.add(moment)

    def _prior(self) -> np.ndarray | None:
        if self.age > _ANCHOR_AGE:
            self._anchor = None
        if not self._anchor:
            return None
        stayer, direction = self._anchor
        grid = self.fit.grid
        # The mean over each of this grid's bins, which may be wider or narrower.
        width = direction.shape[1] / grid.bins
        spots = (np.arange(grid.bins)[:, None] + np.linspace(-0.5, 0.5, 5)) * width
        merged = direction.take(spots.round().astype(int), axis=1, mode="clip").mean(-1)
        prior = np.zeros((grid.groups, 2, 4, WIDTH), np.float32)
        # A row's covariance is ruled by the talker whom it cancels.
        prior[:, 1 - stayer] = merged.reshape(4, -1, WIDTH).swapaxes(0, 1) * (_ANCHOR_WEIGHT / self.age)
        return prior
