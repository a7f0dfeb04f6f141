"""Keeps the complexity updater's room up to date while talkers join and move, and gains are turned."""

from collections import deque

import numpy as np

from rtbss.dsp.hum import HumFilter
from rtbss.iva.memory import Moment
from rtbss.iva.referee import Verdict
from rtbss.methods.directions import Directions
from rtbss.methods.gain import GainWatch, with_gain
from rtbss.methods.moves import MoveWatch
from rtbss.methods.room import Room
from rtbss.offer import Offer
from rtbss.timing import Timing

_SETTLED_AGE = 10  # moments, before which a fit cannot measure a gain
# Ticks' worth of cells that each row must have cancelled: at first, as a share of the other's, and at most.
LEAST_KNOWN, _KNOWN_SHARE, _SURELY_KNOWN = 0.5, 0.02, 6
_TRIAL_AGE = 64  # the room before a move is heard out until the new one is this old, and whenever that surprises
_WORTH_KEEPING_AGE = 48
# The former room returns if its changed row cancels this much of what the present one's does, for long enough.
_BAR_IF_OLDER, _BAR_IF_YOUNGER = 0.7, 1.5
_CHANCE = 0.02  # share of cells that any row cancels
_RETURN = 0.6  # ticks' worth of cancelled cells
_RETURN_TICKS = 6  # about how long that takes
_CONTRAST = 0.85  # share of a frame's bins. No single talker gives both outputs frames that are this pure
_PURE_SHARE = 0.05  # of the frames, and at least two ticks' worth: a long monologue has a few by chance
_CONTRAST_AGE = 8


def both_known(cancelled: np.ndarray) -> bool:
    """Whether each row has cancelled someone, given what they have cancelled in all (2,).

    Until then the fit may be of one talker and their echo, and a newcomer would pass for a change of gain.
    """
    return bool(cancelled.min() > min(max(LEAST_KNOWN, _KNOWN_SHARE * cancelled.max()), _SURELY_KNOWN))


class Tracker:
    def __init__(self, timing: Timing) -> None:
        self.room = Room(timing, [], 0)
        self.two_talkers = False
        self.renewed = False  # the offer's record so far says nothing of how it will do now
        self.cancelled = np.zeros(2)  # in the last moment, by each row: the share of its cells
        self.changes: deque[int] = deque(maxlen=1)  # of seating or gain: how many moments ago it began; users pop it
        self._known = np.zeros(2)  # the sum of `cancelled` since the second talker was met
        self._directions = Directions(timing.tick)
        self._gain, self._moves = GainWatch(), MoveWatch()
        self._regained: Offer | None = None  # the room's offer with a change of gain undone
        self._former: Room | None = None  # the room before the last move
        self._changed_row, self._former_lead = 0, 0.0

    @property
    def offer(self) -> Offer | None:
        return self._regained or self.room.offer

    @property
    def to_judge(self) -> list[Offer]:
        on_trial = self._former if self.room.age < _TRIAL_AGE or self._moves.surprised else None
        return [offer for offer in (self.offer, on_trial and on_trial.offer) if offer]

    def hear(self, moment: Moment, verdict: Verdict, in_use: bool, hum: HumFilter) -> None:
        """`in_use` says that talkers have been given outputs, which they must now keep."""
        self.renewed = False
        self._take_verdict(verdict, moment.number)
        self.room.hear(moment)
        if not self.two_talkers and (self._directions.hears_two(moment) or self._shows_two()):
            self.two_talkers = True
            if not self.room.young:
                self.room, self._moves = self.room.with_newcomer(), MoveWatch()
        if in_use and self.room.age > _SETTLED_AGE and self.room.fit.steps and both_known(self._known):
            self._watch_gain(moment.number)
        if in_use and not self._regained:
            self._watch_moves(moment.number)
        if self.room.due and not self._gain.ticks:
            self.room.update(in_use)
            if self.two_talkers or self.room.young:
                self.room.make_offer(hum)

    def _shows_two(self) -> bool:
        """Finds talkers whom their onsets do not tell apart, by frames that each output has to itself."""
        fit = self.room.fit
        if self.room.age < _CONTRAST_AGE or not self.room.due or not fit.steps:
            return False
        loud = fit.shares[fit.loudness.sum(1) > 0.04, 1 : fit.grid.speech_bands * 3 // 4]
        each = len(fit.shares) // len(self.room.memory.moments)
        shares, rank = np.sort(loud.mean(1)), max(2 * each, round(_PURE_SHARE * len(fit.shares)))
        return len(shares) > 2 * rank and bool(min(shares[-1 - rank], 1 - shares[rank]) > _CONTRAST)

    def _take_verdict(self, verdict: Verdict, number: int) -> None:
        if not self.offer:
            return
        hearing = verdict.heard[self.offer]
        self.cancelled = hearing.cancelled * verdict.activity
        self._known += self.cancelled * self.two_talkers
        self._moves.hear(verdict, hearing, number, self.room.age)
        if self._former and self._former.offer in verdict.heard:
            bar = _BAR_IF_OLDER if self._former.age > self.room.age else _BAR_IF_YOUNGER
            lead = (verdict.heard[self._former.offer].cancelled - bar * hearing.cancelled)[self._changed_row]
            self._former_lead = max(0.0, self._former_lead + verdict.activity * (lead - _CHANCE))

    def _watch_gain(self, number: int) -> None:
        room, watch = self.room, self._gain
        watch.hear(room.fit, room.memory.newest_frame)
        change, self._regained = watch.change, None
        if change is None or not room.offer:
            if watch.measured:
                self._gain = GainWatch()
            return
        self._regained, self.renewed = Offer("complexity", with_gain(room.offer.filters, change)), True
        self._moves.reassure()
        if watch.measured:
            ago = watch.turning_ticks
            self.changes.append(watch.ticks + 1)
            room.regain(change, range(number - ago[-1], number - ago[0] + 1))
            room.offer, self._regained, self._gain, self._former = self._regained, None, GainWatch(), None

    def _watch_moves(self, number: int) -> None:
        if self._former and self._former_lead > _RETURN:
            self.room, self._former = self._former, self.room
            self.changes.append(_RETURN_TICKS)
        elif (stayer := self._moves.stayer(number)) is not None:
            if not self._former or self.room.age >= min(self._former.age, _WORTH_KEEPING_AGE):
                self._former, self._changed_row = self.room, stayer
            self.changes.append(number - self._moves.since + 2)
            self.room = self.room.after_move(self._moves.since, stayer)
        else:
            return
        self._gain, self._moves, self._former_lead, self.renewed = GainWatch(), MoveWatch(), 0.0, True
