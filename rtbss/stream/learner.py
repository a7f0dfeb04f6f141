"""The updater's work for one tick under `auto`, `complexity` and `kma`: learn from it, and say what should play."""

from rtbss.candidate import INPUT, LONE, ONE_SIGNAL, Candidate
from rtbss.dsp.hum import without_tones
from rtbss.methods.complexity_gradient import METHOD as GRADIENT
from rtbss.stream.kma_candidate import KmaCandidate
from rtbss.talkers.front_end import FrontEnd, Tick
from rtbss.talkers.health import Sound
from rtbss.talkers.room_model import RoomModel
from rtbss.talkers.tuning import TUNING
from rtbss.timing import WINDOW_TICKS, Timing


class Learner:
    def __init__(self, timing: Timing, method: str, talkers: int = 2) -> None:
        self.method = method  # may be changed between ticks
        self.models = RoomModel(timing, talkers)
        self._timing, self._kma = timing, KmaCandidate(timing)
        self._front_end = FrontEnd(timing, WINDOW_TICKS)
        self._fitted = self._chosen = INPUT

    @property
    def state(self) -> str:
        return self._front_end.state(self._chosen.separates)

    def tick(self, tick: Tick, playing: Candidate) -> Candidate:
        """Talkers keep the outputs that `playing` gives them."""
        models = self.models
        if block := self._front_end.take(tick):
            models.learn(block, tick.activity.mean(0), tick.staleness)
            newcomer = self._fitted.method == LONE and tick.talkers > 1
            if models.due or newcomer or playing.method == GRADIENT:
                self._fitted = self._fit(playing)
            if self.method != "complexity":
                self._kma.judge(block, tick.weights, self._fitted, models.fit, always=self.method == "kma")
            self._chosen = self._choose(playing)
        elif playing is not ONE_SIGNAL:
            self._chosen = playing
        # On a desk, a talker who is panned to the centre or to one side is one signal too, until the other speaks.
        return ONE_SIGNAL if self._front_end.sound is Sound.ONE_SIGNAL and not self._kma.wins else self._chosen

    def _fit(self, playing: Candidate) -> Candidate:
        models, timing = self.models, self._timing
        filters = models.update(playing.filters if playing.separates and playing is not self._fitted else None)
        method, tones = "complexity" if self._front_end.talkers > 1 else LONE, self._front_end.hum.tones
        filters = without_tones(filters, tones, timing.rate, timing.taps)
        return Candidate(method, filters, evidence=models.evidence, hum=bool(tones))

    def _choose(self, playing: Candidate) -> Candidate:
        if self.method == "kma" or (self.method == "auto" and self._kma.wins):
            return self._kma.candidate
        inherited = playing.separates and playing.method != "complexity"
        return playing if inherited and self.models.evidence.mean() < TUNING.ready else self._fitted
