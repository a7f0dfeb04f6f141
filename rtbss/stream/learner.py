"""The updater's work for one tick under `auto`, `complexity` and `kma`: learn from it, and say what should play."""

from dataclasses import replace

import numpy as np

from rtbss.candidate import LONE, Candidate
from rtbss.dsp.hum import without_tones
from rtbss.methods.complexity_gradient import METHOD as GRADIENT
from rtbss.stream.kma_candidate import KmaCandidate
from rtbss.talkers.front_end import FrontEnd, Tick
from rtbss.talkers.health import Sound
from rtbss.talkers.layout import Layout
from rtbss.talkers.profile import Seating
from rtbss.talkers.recall import Recall
from rtbss.talkers.room_model import RoomModel
from rtbss.talkers.tuning import TUNING
from rtbss.timing import WINDOW_TICKS, Timing

_SEATING_BLOCKS = 30  # between copies of a settled fit


class Learner:
    def __init__(
        self, timing: Timing, method: str, layout: Layout, seating: Seating | None = None, reference: int | None = None
    ) -> None:
        self._reference = reference
        self.method = method  # may be changed between ticks
        self.seating = seating  # the latest that is worth remembering
        self.layout = layout = seating.layout if seating else layout
        self.model = RoomModel(timing, len(layout.channels), layout.own_references)
        self._seating_due = 0  # the number of a block
        self._recall = Recall(seating, timing) if seating else None
        self._timing, self._kma = timing, KmaCandidate(timing)
        self._front_end = FrontEnd(timing, layout.microphones, WINDOW_TICKS)
        self._fitted = self._chosen = layout.untouched()
        self._waiting: tuple[Layout, RoomModel, Candidate] | None = None  # for a muted microphone to come back

    @property
    def state(self) -> str:
        return self._front_end.state(self._chosen.separates)

    @property
    def recalled(self) -> Candidate | None:
        """The filters of a profile, while they hold and nothing better has been learned."""
        return self._recall.candidate if self._recall and self.method != "kma" else None

    def tick(self, tick: Tick, playing: Candidate) -> Candidate:
        """Talkers keep the outputs that `playing` gives them."""
        block, health = self._front_end.take(tick), tick.health
        if (layout := self.layout.around(health.faults)) != self.layout:
            self._change_channels(layout)
            playing = self.recalled or self._fitted
        if block:
            activity = tick.activity
            moved = bool(self.layout.spare) and self._follow_loudest(health.powers, activity)
            fitted = self.layout.fitted
            self.model.learn(block.of(self.layout.channels), activity[fitted], tick.staleness[fitted])
            if self._recall and not self._recall.holds(block, activity):
                self._recall, playing = None, self._fitted
            newcomer = self._fitted.method == LONE and tick.talkers > 1
            if self.model.due or moved or newcomer or playing.method == GRADIENT:
                self._fitted = self._fit(playing)
            if self.method != "complexity" and self.layout.microphones == 2:
                self._kma.judge(block, tick.weights, self._fitted, self.model.fit, always=self.method == "kma")
            self._chosen = self._choose(playing)
        elif playing is not self.layout.untouched(final=True):
            self._chosen = playing
        # On a desk, a talker who is panned to the centre or to one side is one signal too, until the other speaks.
        one_signal = health.sound is Sound.ONE_SIGNAL and not self._kma.wins
        return self.layout.untouched(final=True) if one_signal else self._chosen

    def _change_channels(self, layout: Layout) -> None:
        """A fit holds for one set of channels. The one that knows most waits for its set to return."""
        left, waiting = (self.layout, self.model, self._fitted), self._waiting
        if waiting and waiting[0].channels == layout.channels:
            (self.layout, self.model, self._fitted), self._waiting = waiting, None
        else:
            self.layout, self._fitted = layout, layout.untouched()
            self.model = RoomModel(self._timing, len(layout.channels), layout.own_references)
        if not self._waiting or self._waiting[1].evidence.sum() < left[1].evidence.sum():
            self._waiting = left

    def _follow_loudest(self, powers: np.ndarray, activity: np.ndarray) -> bool:
        """Someone who is far louder at a spare microphone than at any output's is to be heard there."""
        layout, loudest = self.layout, max(self.layout.channels, key=powers.__getitem__)
        if loudest not in layout.spare or powers[loudest] < TUNING.nearer * powers[list(layout.references)].max():
            return False
        unheard = np.flatnonzero(self.model.evidence < TUNING.placing)
        output = min(unheard, key=lambda k: abs(layout.references[k] - loudest), default=activity.argmax())
        self.layout = layout.with_reference(int(output), loudest)
        self.model.refer(int(output), layout.channels.index(loudest))
        return True

    def _fit(self, playing: Candidate) -> Candidate:
        model, layout, timing, tones = self.model, self.layout, self._timing, self._front_end.hum.tones
        inherited = playing.separates and playing.method != "complexity"
        filters = without_tones(
            model.update(layout.narrowed(playing.filters) if inherited else None), tones, timing.rate, timing.taps
        )
        if self._recall and self._recall.is_overtaken(layout.for_all(model.evidence)):
            self._recall = None
        if not self._recall and (blocks := self._front_end.blocks) >= self._seating_due and model.is_sound:
            self.seating = Seating.of(model.fit, model.frames(), layout, model.evidence)
            self._seating_due = blocks + min(blocks // 5, _SEATING_BLOCKS)
        method = "complexity" if self._front_end.talkers > 1 else LONE
        fitted = layout.candidate(method, filters, timing.delay, model.fit.arrivals(), model.evidence, bool(tones))
        if self._reference is None:
            return fitted
        moved = layout.at_reference(model.filters_at, self._reference)
        return replace(fitted, at_reference=without_tones(moved, tones, timing.rate, timing.taps))

    def _choose(self, playing: Candidate) -> Candidate:
        if self.method == "kma" or (self.method == "auto" and self._kma.wins):
            return self._kma.candidate
        if self.recalled:
            return self.recalled
        inherited = playing.separates and playing.method != "complexity"
        return playing if inherited and self.model.evidence.mean() < TUNING.ready else self._fitted
