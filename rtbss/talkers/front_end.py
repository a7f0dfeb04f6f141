"""Turns ticks of input into blocks to learn from: free of hum, and only while someone speaks."""

from collections import deque
from typing import NamedTuple

import numpy as np

from rtbss.dsp.hum import HumFilter
from rtbss.iva.frame_store import SpeechBlock
from rtbss.talkers.health import Health, Sound
from rtbss.talkers.tuning import TUNING
from rtbss.timing import Timing

_LEVEL_TICKS = 32  # 4 s of speech


class Tick(NamedTuple):
    """What a learner is given."""

    frames: np.ndarray  # (frames, microphones)
    health: Health  # which has judged them
    activity: np.ndarray  # (talkers,): the detector's mean chance that each speaks
    staleness: np.ndarray  # (talkers,): the share of each one's model that it finds out of date
    talkers: int  # how many have been met
    weights: np.ndarray  # KMA's matrix at the tick's end


class FrontEnd:
    def __init__(self, timing: Timing, microphones: int, ticks: int) -> None:
        """Each block reaches back that many `ticks`."""
        self.hum, self.sound = HumFilter(timing.rate, microphones), Sound.USABLE
        self._silence = np.zeros((microphones, timing.tick), np.float32)
        self._ticks = (self._silence,) * ticks
        self.blocks = self.talkers = 0
        self._energies: deque[float] = deque(maxlen=_LEVEL_TICKS)

    def take(self, tick: Tick) -> SpeechBlock | None:
        self.sound, self.talkers = tick.health.sound, tick.talkers
        if not (usable := self.sound is Sound.USABLE):
            self.hum.skip(len(tick.frames))
        self._ticks = (*self._ticks[1:], self.hum.clean(tick.frames) if usable else self._silence)
        if not usable or max(tick.activity.tolist()) < TUNING.least_activity:
            return None
        self.blocks += 1
        self._energies.append(sum(self.hum.energies.tolist()))
        return SpeechBlock(self.blocks, self._ticks, max(self._energies) + 1e-30)

    def state(self, separating: bool) -> str:
        if self.sound is Sound.ONE_SIGNAL:
            return "one signal"
        if self.talkers > 1:
            return "separating" if separating else "learning"
        return "one talker" if self.talkers else "listening"
