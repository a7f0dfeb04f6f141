"""The updater: reads each tick from the path's ring, has it learned, and posts the answer one tick ahead."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from rtbss.candidate import KMA, Candidate
from rtbss.methods.complexity_gradient import GradientLearner
from rtbss.methods.kma import own_microphone_matrix
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe, publish
from rtbss.settings import Settings
from rtbss.stream.learner import Learner
from rtbss.stream.postfilter import chances
from rtbss.stream.processor import Processor
from rtbss.talkers.detector import ACTIVITY, STALENESS
from rtbss.talkers.fault_log import FaultLog
from rtbss.talkers.front_end import Tick
from rtbss.talkers.health import Health
from rtbss.talkers.layout import Layout
from rtbss.talkers.profile import Seating
from rtbss.timing import TICK_HOPS, Timing

_POLL_SECONDS = 0.005  # the audio thread may not signal, so the updater looks
_MOST_BEHIND = 16  # ticks; further back, an updater that cannot keep up skips to the present
_FORGETTING_TICKS = 3  # until the detector has started afresh too
_TIMED_TICKS = 512


class Method(Protocol):
    @property
    def state(self) -> str: ...

    def tick(self, tick: Tick, playing: Candidate) -> Candidate:
        """Learns from `tick`, and says what should play. Talkers keep the outputs that `playing` gives them."""


# `Learner` serves the rest, so that changes among them keep what was learned.
_OTHER_LEARNERS: dict[str, Callable[[Timing, int | None], Method]] = {"complexity-gradient": GradientLearner}


def new_learner(
    timing: Timing, method: str, layout: Layout, seating: Seating | None = None, reference: int | None = None
) -> Method:
    kind = _OTHER_LEARNERS.get(method)
    return kind(timing, reference) if kind else Learner(timing, method, layout, seating, reference)


class Updater:
    """Other threads may set `method` and `forget`; both take effect at the next tick."""

    def __init__(self, processor: Processor, settings: Settings, seating: Seating | None = None) -> None:
        self.method = settings.method
        self.forget = False
        self.failure: str | None = None  # why learning has stopped
        self.seconds: deque[float] = deque(maxlen=_TIMED_TICKS)  # of processor time, for each recent tick
        self._processor, self._settings = processor, settings
        self._layout = Layout.whole(settings.microphones, settings.outputs)
        self._health, self.faults = Health(settings.microphones), FaultLog(settings.microphones)
        self._remembered = seating
        self._done = 0  # ticks
        self._restart = False
        self._forgotten_at = -_FORGETTING_TICKS  # the tick
        self._candidate = processor.playing
        self.learner: Method | None = None
        self._learners: dict[object, Method] = {}  # those not in use wait, with what they have learned
        self._choose_learner()
        if isinstance(self.learner, Learner) and (recalled := self.learner.recalled):
            self._candidate = recalled
            processor.post(recalled, 0, settings.suppresses(self.method))

    @property
    def seating(self) -> Seating | None:
        """The best that is known of the room."""
        learner = self._learners.get(None)
        return learner.seating if isinstance(learner, Learner) else self._remembered

    @property
    def idle(self) -> bool:
        """KMA by itself needs no updater."""
        return self.learner is None and self.method == "kma" and self._candidate is KMA and not self.forget

    def catch_up(self) -> None:
        processor, tick = self._processor, self._processor.state.tick
        while self._done < (ticks := processor.frames // tick):
            behind = ticks - self._done > (_MOST_BEHIND if self.learner else 1)
            self._done = ticks if behind else self._done + 1
            started = time.thread_time()
            self._update()
            processor.post(self._candidate, (self._done + 1) * tick, self._settings.suppresses(self.method))
            publish(processor.state.mailbox.answered, self._done)
            self.seconds.append(time.thread_time() - started)

    def _update(self) -> None:
        state = self._processor.state
        if self.forget:
            self.forget, self._forgotten_at, self.learner = False, self._done, None
            self._candidate = self._layout.untouched()
            self._learners.clear()
            self._health, self._remembered = Health(self._layout.microphones), None
            self._restart = True
            return
        if self._restart:  # a tick later, once KMA has been faded out
            self._restart = False
            publish(state.forgotten, observe(state.forgotten) + 1)
        self._choose_learner()
        if self.learner is None:
            self._candidate = KMA
        elif (
            self._done >= self._forgotten_at + _FORGETTING_TICKS
            and (tick := self._read_tick())
            and not observe(state.frozen)
        ):
            playing = self._candidate
            if playing is KMA:
                playing = replace(KMA, filters=own_microphone_matrix(tick.weights))
            self._candidate = self.learner.tick(tick, playing)

    def _read_tick(self) -> Tick | None:
        """The detector hears the input as late as the outputs have it, and so does the learner."""
        state = self._processor.state
        stop = self._done * state.tick - state.delay
        frames = ring.read(state.heard, stop - state.tick, stop)
        if frames is None:
            return None
        self._health.judge(frames)
        self.faults.follow(self._health, self._done * state.tick)
        told = chances(state.postfilter, (self._done - 1) * TICK_HOPS, self._done * TICK_HOPS)
        met = state.postfilter.met[(self._done * TICK_HOPS - 1) % len(state.postfilter.met)]
        return Tick(
            frames,
            self._health,
            told[..., ACTIVITY].sum(0) / TICK_HOPS,
            told[-1, :, STALENESS],
            self._candidate.count(met),
            self._processor.kma_weights(self._done),
        )

    def _choose_learner(self) -> None:
        method, timing = self.method, self._processor.timing
        if method != "kma" or self._learners:
            kind = _OTHER_LEARNERS.get(method)
            if kind not in self._learners:
                self._learners[kind] = new_learner(
                    timing, method, self._layout, self._remembered, self._settings.reference_microphone
                )
            self.learner = self._learners[kind]
        if isinstance(self.learner, Learner):
            self.learner.method = method
        if self.learner:
            publish(self._processor.state.learning, 1)

    def run(self, stop: threading.Event) -> None:
        """The background thread. If learning fails, the audio goes on with the last filters."""
        try:
            while not stop.wait(_POLL_SECONDS):
                self.catch_up()
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"
