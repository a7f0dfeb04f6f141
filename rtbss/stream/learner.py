"""The updater's work for one tick under `auto`, `complexity` and `kma`: learn from it, and say what should play."""

import numpy as np

from rtbss.iva.memory import Moment
from rtbss.iva.referee import Referee, Verdict
from rtbss.methods.lone import LoneTalker
from rtbss.methods.tracker import Tracker
from rtbss.offer import INPUT, Offer
from rtbss.stream.kma_offer import KmaOffer
from rtbss.talkers.health import Sound
from rtbss.talkers.intake import Intake
from rtbss.timing import Timing

# A score is the sum of the referee's recent costs, in nats per cell. The input's is 0, and the lowest plays.
_FADING = 0.15  # per tick
_WORST_COST = 2.0  # so that one bad tick is soon forgotten
_HYSTERESIS = 0.3
_KMA_BONUS = 4.0  # where a matrix is enough, it is far more exact than long filters whose cost is much the same
_HOPELESS_TICKS = 8  # between hearings of KMA, while it shows no promise
_INHERITED_TICKS = 48  # of speech, for which the last method's filters may play on until ours are ready
_GUIDED_MOMENTS = 8  # for which a lone talker's filters still set the outputs: the first fit of two may turn around
_LEAST_AGE = 3  # moments, before filters may play for the first time
_MOST_POWER = 1.1  # of its microphone's: a separator only takes away, so an output with more is adding errors


class Learner:
    def __init__(self, timing: Timing, method: str, playing: Offer = INPUT, suppress: bool = False) -> None:
        """Talkers will keep the outputs that `playing` gives them. To `suppress`, a lone talker gets only one."""
        self.method = method  # may be changed between ticks
        self._referee, self._tracker, self._kma = Referee(timing, timing.taps), Tracker(timing), KmaOffer()
        self._intake = Intake(timing, self._referee.ticks)
        self._lone = LoneTalker(timing.delay) if suppress and not playing.separates else None
        self._scores = {"kma": 0.0, "complexity": 0.0}
        self._powers = np.zeros((2, 2))  # lately: of the filters' outputs, and of the microphones
        self._playing = self._inherited = playing
        self._tracker.room.may_swap = not playing.separates
        self._in_use = playing.separates  # talkers have been given outputs
        self._moments_in_use = 0

    @property
    def state(self) -> str:
        return self._intake.state(self._tracker.two_talkers, self._playing.separates)

    @property
    def moments(self) -> int:
        """Ticks in which someone spoke."""
        return self._intake.moments

    @property
    def tracker(self) -> Tracker:
        return self._tracker

    def tick(self, frames: np.ndarray, weights: np.ndarray) -> Offer:
        """Takes one tick of input (frames, 2), and KMA's matrix at its end."""
        if moment := self._intake.hear(frames):
            self._learn(moment, weights)
            self._playing = self._choose()
            self._in_use |= self._playing.separates
            self._moments_in_use += self._in_use
            if self._moments_in_use == _GUIDED_MOMENTS:
                self._lone = None
        return INPUT if self._intake.sound is Sound.ONE_SIGNAL else self._playing

    def _learn(self, moment: Moment, weights: np.ndarray) -> None:
        tracker, kma, playing = self._tracker, self._kma, self._playing
        lone = None if tracker.two_talkers or self._in_use else self._lone
        with_kma = self._hears_kma(moment.number)
        offers = [kma.offer] * with_kma + tracker.to_judge + ([lone.offer] if lone and lone.offer else [])
        verdict = self._referee.judge(np.concatenate(moment.blocks, axis=1), offers)
        self._score(verdict)
        if with_kma:
            kma.hear(verdict, beaten=playing.method == "complexity")
        tracker.hear(moment, verdict, self._in_use, self._intake.hum)
        if lone and not tracker.two_talkers:
            lone.hear(verdict)
            lone.update(moment.number, tracker.room.memory)
        if tracker.renewed:
            self._scores["complexity"] = min(self._scores["complexity"], -1.0)
        if self._hears_kma(moment.number + 1):
            kma.renew(weights, playing.swapped if playing.method == "kma" else self._kma_needs_swap(weights))

    def _hears_kma(self, number: int) -> bool:
        if self.method != "auto":
            return self.method == "kma"
        hopeless = self._playing.method == "complexity" and not (self._kma.promising or self._tracker.room.young)
        return not hopeless or number % _HOPELESS_TICKS == 0

    def _score(self, verdict: Verdict) -> None:
        offer = self._tracker.offer
        for judged in self._kma.offer, offer:
            if judged in verdict.heard:
                change = min(verdict.heard[judged].cost, _WORST_COST) - _FADING * self._scores[judged.method]
                self._scores[judged.method] += verdict.activity * change
        if offer and not self._in_use:
            self._powers = 0.6 * self._powers + [verdict.heard[one].cells.sum((1, 2)) for one in (offer, INPUT)]

    def _kma_needs_swap(self, weights: np.ndarray) -> bool:
        fit = self._tracker.room.fit
        if self._lone and self._lone.placed and not self._in_use:
            return self._lone.is_moved_by(weights)
        if (self._kma.separates or self.method == "kma") and self._in_use and fit.steps:
            return fit.is_opposite(fit.rows_of(weights))
        return bool(abs(weights[0, 0] * weights[1, 1]) < abs(weights[0, 1] * weights[1, 0]))

    def _choose(self) -> Offer:
        tracker, playing = self._tracker, self._playing
        if self.method == "kma":
            return self._kma.offer
        scores = {INPUT: 0.0}
        if self.method == "auto" and (self._kma.separates if tracker.two_talkers else self._kma.exact):
            scores[self._kma.offer] = self._scores["kma"] - _KMA_BONUS * (self._scores["kma"] < 0)
        harmless = tracker.room.age >= _LEAST_AGE and (self._powers[0] < _MOST_POWER * self._powers[1]).all()
        if tracker.two_talkers and tracker.offer and (self._in_use or harmless):
            scores[tracker.offer] = self._scores["complexity"]
        best = min(scores, key=lambda offer: scores[offer] - _HYSTERESIS * (offer.method == playing.method))
        if (lone := self._lone) and lone.offer and lone.placed:
            if best is INPUT and not self._in_use:
                return lone.offer if lone.works and not tracker.two_talkers else INPUT
            playing = lone.offer  # to be followed, even if it has paused
        if best is INPUT and playing is self._inherited and self.moments < _INHERITED_TICKS:
            return playing
        room, taking_over = tracker.room, best.method == "complexity" and playing.method not in ("complexity", "input")
        if taking_over and room.follow(room.fit.rows_of(playing.filters)):
            room.make_offer(self._intake.hum)
            return tracker.offer or best
        return best
