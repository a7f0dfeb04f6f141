"""What is known of each talker: the blocks in which they spoke, how far each still holds, and the fit to them.

The detector says whose model is out of date, and that is forgotten. If that takes everyone's frames, `Seats` steps in.
"""

from collections.abc import Sequence

import numpy as np

from rtbss.dsp.stft import grid_of
from rtbss.iva import ordering
from rtbss.iva.balance import Balance, with_gains
from rtbss.iva.estimator import Iva, Prior
from rtbss.iva.filters import causal_filters
from rtbss.iva.frame_store import FrameStore, SpeechBlock
from rtbss.iva.source_model import Frames
from rtbss.talkers import guidance
from rtbss.talkers.seats import Seats
from rtbss.talkers.tuning import TUNING
from rtbss.timing import Timing

_BY_TALKER = "spoken", "clocks"


def _runner_up(evidence: np.ndarray) -> float:
    """The second best known talker's: it takes two to tell rows apart."""
    return sorted(evidence.tolist())[-2]


class RoomModel:
    def __init__(self, timing: Timing, microphones: int, references: Sequence[int]) -> None:
        self._timing, talkers = timing, len(references)
        self.evidence = np.zeros(talkers)  # in ticks of each talker's speech that still hold
        self._clocks = np.zeros(talkers)  # all that each has spoken
        self._balance = Balance(microphones)
        self._seated = False  # two have been heard for so long that a swap would confuse a listener
        self._beyond = np.zeros(talkers)  # evidence past what memory holds, while it is not in doubt
        self._fresh = np.zeros(talkers)  # evidence since the last update
        self._overlapped = np.zeros(talkers)  # the part of it in which several spoke
        # For each place in memory. An empty one has no weight.
        self._notes = np.zeros(
            TUNING.capacity,
            [("number", int), ("weight", float), *((name, float, talkers) for name in _BY_TALKER)],
        )
        self._filters: np.ndarray | None = None
        self._seats, self._relearning = Seats(talkers), False
        self._frame(Iva(grid_of(timing.tick, timing.rate), microphones, references), [])

    def learn(self, block: SpeechBlock, activity: np.ndarray, staleness: np.ndarray) -> None:
        """Takes each talker's mean `activity` in the block, and the `staleness` of their model."""
        notes, spoken = self._notes, guidance.heard(activity)
        if max(staleness.tolist()) > TUNING.least_staleness and self._balance.ticks < 2:  # or a knob may explain it
            self._forget(block.number, activity, staleness)
        self.evidence = np.minimum(self.evidence + spoken, TUNING.capacity)
        self._fresh += spoken
        self._overlapped += spoken * (np.count_nonzero(spoken) > 1)
        self._beyond = np.minimum(self._beyond + spoken, TUNING.steadiest) * (self.evidence >= TUNING.capacity)
        self._seated |= _runner_up(self.evidence) > TUNING.seated
        self._clocks += spoken
        count = len(self._store.blocks)
        place = count if count < TUNING.capacity else int(self._worth().argmin())
        self._store.put(block, place)
        notes[place] = block.number, 1, spoken, self._clocks
        known = min(_runner_up(self.evidence), self.evidence[spoken > 0].min(initial=np.inf)) > TUNING.gauging
        if len(self.fit.mixing) == len(spoken) and (known or self._balance.ticks):
            self._balance.score(self.fit, self._store.last_frame(place))
            if self._balance.newly_sure and not self._is_restored(block.number):
                self._balance = Balance(len(spoken))
            elif self._balance.measured:
                self._regain(block.number)

    def _forget(self, number: int, activity: np.ndarray, staleness: np.ndarray) -> None:
        notes = self._notes
        kept, spared = np.exp(-guidance.forgotten(activity, staleness)), notes["number"] > number - TUNING.grace
        notes["weight"] *= np.where(spared, 1, guidance.weights(notes["spoken"], kept, guidance.suspicion(staleness)))
        recent = (spared * notes["weight"]) @ notes["spoken"]
        self.evidence = (self.evidence - recent) * kept + recent
        self._beyond *= kept**4

    def _is_restored(self, number: int) -> bool:
        """Whether undoing the change cancels as well as before. A newcomer or a lean can resemble a turned knob."""
        frames, change, trial = self.frames(), self._balance.change, self.fit.on(self.fit.grid)
        ages = (number - self._notes["number"][: len(self._store.blocks)]).repeat(
            len(frames.levels) // len(self._store.blocks)
        )
        old, new = np.flatnonzero(ages >= self._balance.turning_ticks.stop)[::4], np.flatnonzero(ages < 2)
        if change is None or not len(old):
            return False
        before = trial.measured_shares(Frames(*(part[old] for part in frames))).sum()
        trial.demixing = with_gains(trial.demixing, change)
        return bool(trial.measured_shares(Frames(*(part[new] for part in frames))).sum() >= TUNING.restored * before)

    def _regain(self, number: int) -> None:
        """Brings what is known to the microphones' new gains, and drops the blocks in which they changed."""
        change, turning, self._balance = self._balance.change, self._balance.turning_ticks, Balance(len(self.evidence))
        if change is not None:
            ages = number - self._notes["number"]
            self._notes["weight"][(ages >= turning.start) & (ages < turning.stop)] = 0
            blocks = [
                one.with_gains(change) if number - one.number >= turning.stop else one for one in self._store.blocks
            ]
            self.fit.demixing = with_gains(self.fit.demixing, change)
            self._frame(self.fit.on(self.fit.grid), blocks)
            self._fresh += self.evidence
            self._forget_seats()

    @property
    def is_sound(self) -> bool:
        """Whether the fit knows two talkers, and is in the midst of no change."""
        return _runner_up(self._held) > TUNING.ready and not self._relearning and not self._balance.ticks

    @property
    def due(self) -> bool:
        known, share = self.evidence + self._beyond, TUNING.novelty + TUNING.more_novelty * (len(self.evidence) - 2)
        at_once = share * self._timing.thrift * known + TUNING.least_activity
        young = TUNING.young * len(self.fit.mixing) ** 2
        in_all = np.maximum(at_once, TUNING.lone_novelty * (known - young) + TUNING.novelty * known)
        wanted = bool((self._fresh > in_all).any() or (self._overlapped > at_once).any())
        return self._balance.change is not None or (not self._balance.ticks and wanted)

    def update(self, playing: np.ndarray | None) -> np.ndarray:
        """New filters. Talkers keep the outputs that they had, or that another method's `playing` filters give them."""
        if (change := self._balance.change) is not None and self._filters is not None:
            return with_gains(self._filters, change)
        self._fresh[:] = self._overlapped[:] = 0
        if self._timing.hasty and not self._relearning and self._seats.are_lost(self._held):
            self._relearning = True
            self._notes["weight"][self._notes["number"] <= self._notes["number"].max() - TUNING.grace] = 0
        self._prune()
        held = self._held
        one_known = self._relearning and self.evidence.max() > held.max() + 1
        enough = max(_runner_up(held) + TUNING.helping * held.max(), 1) * (TUNING.haste if one_known else 1)
        self._choose_window(enough * len(held) / 2)
        frames = self.frames()
        smoothness = TUNING.smoothness * len(held) / 2 * max(0, 1 / enough - 1 / TUNING.smooth_evidence)
        steps = TUNING.steps if enough < TUNING.settled or self.fit.about_to_shake else TUNING.steps // 2
        if self._relearning:
            self._refit_moved(frames, steps, smoothness)
        else:
            rows = self.fit.demixing.copy() if playing is None else self.fit.response_of(playing)
            self._refit(frames, steps, smoothness, rows)
        self._filters = causal_filters(self.fit, self._timing.delay, TUNING.filter_steps, self._filters, held)
        return self._filters

    def filters_at(self, microphone: int | None) -> np.ndarray:
        return causal_filters(self.fit, self._timing.delay, 2 * TUNING.filter_steps, None, self._held, microphone)

    def frames(self) -> Frames:
        return self._store.frames(self._notes["weight"][: len(self._store.blocks)])

    def refer(self, talker: int, microphone: int) -> None:
        """From now on they are to be heard as at that microphone."""
        self.fit.references[talker] = microphone
        if self.evidence[talker] < TUNING.placing:
            self.fit.demixing[talker] = (np.arange(len(self.fit.mixing)) == microphone)[:, None]
        self._forget_seats()

    @property
    def _held(self) -> np.ndarray:
        """The evidence of each talker that is in frames."""
        return self._notes["weight"] @ self._notes["spoken"]

    def _refit(self, frames: Frames, steps: int, smoothness: float, outputs_of: np.ndarray) -> None:
        doubts = guidance.doubts(self.evidence)  # while they rule, the fit is a plain prediction and needs no smoothing
        anchors = guidance.anchors(self.evidence, self._held)
        self.fit.improve(frames, steps, Prior(smoothness / (1 + sorted(doubts)[1]), doubts, anchors))
        if not any(anchors):  # or else they hold the outputs in place
            if _runner_up(self.evidence) > TUNING.placing:
                self._place(outputs_of)
            notes = self._notes
            self._seats.keep(self.fit, self.evidence, notes["weight"][:, None] * notes["spoken"], notes["number"].max())

    def _refit_moved(self, frames: Frames, steps: int, smoothness: float) -> None:
        """Holds whoever has stayed to their old seat, while the others are learned afresh."""
        held, seats = self._held, self._seats.compare(frames, self.fit)
        self.evidence = np.maximum(held, self._seats.stayed)
        anchors = guidance.anchors(self.evidence, held, TUNING.relearning)
        self.fit.improve(frames, steps, Prior(smoothness, anchors=anchors, seats=seats if any(anchors) else None))
        if not any(anchors):
            ordering.follow(self.fit, seats.demixing)
        if held.max() > TUNING.relearning:
            self._forget_seats()

    def _forget_seats(self) -> None:
        self._seats, self._relearning = Seats(len(self.evidence)), False

    def _choose_window(self, evidence: float) -> None:
        """A long window needs more frames to pay. It shrinks later than it grows, since each change costs time."""
        least, most = self._timing.tick << np.searchsorted(TUNING.windows, [evidence, 1.5 * evidence])
        if not least <= self.fit.grid.size <= most:
            self._frame(self.fit.on(grid_of(int(least), self._timing.rate)), self._store.blocks)

    def _place(self, rows: np.ndarray) -> None:
        ordering.follow(self.fit, rows)
        heard = np.flatnonzero(self.evidence > TUNING.placing).tolist()
        order = ordering.seat(self.fit, ordering.SURELY_CROSSED if self._seated else ordering.LIKELY_CROSSED, heard)
        if order != sorted(order):
            for values in *(self._notes[name] for name in _BY_TALKER), self.evidence, self._clocks:
                values[:] = values[..., order]
            self._forget_seats()

    def _worth(self) -> np.ndarray:
        """As a share of its talker's, aged in their own time: a monologue cannot push out the listener's blocks."""
        notes = self._notes[: len(self._store.blocks)]
        shares = notes["spoken"] / (notes["weight"] @ notes["spoken"] + 1)
        return notes["weight"] * (shares / (1 + (self._clocks - notes["clocks"]) / TUNING.capacity)).max(1)

    def _prune(self) -> None:
        notes = self._notes[: len(self._store.blocks)]
        for place in np.flatnonzero(notes["weight"] * notes["spoken"].max(1) < TUNING.least_worth)[::-1][
            : len(self._store.blocks) - 1
        ]:
            self._store.drop(place)
            last = len(self._store.blocks)
            self._notes[place] = self._notes[last]
            self._notes["weight"][last] = 0

    def _frame(self, fit: Iva, blocks: list[SpeechBlock]) -> None:
        self.fit, self._store = fit, FrameStore(fit.grid, self._timing.tick, len(fit.mixing), TUNING.capacity)
        for place, block in enumerate(blocks):
            self._store.put(block, place)
