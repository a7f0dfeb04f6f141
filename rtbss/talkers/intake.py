"""Turns ticks of input into moments to learn from: free of hum, and only while someone speaks."""

from collections import deque

import numpy as np

from rtbss.dsp.hum import HumFilter
from rtbss.iva.memory import Moment
from rtbss.talkers.health import Health, Sound
from rtbss.timing import Timing

_LEVEL_TICKS = 32  # 4 s of speech


class Intake:
    def __init__(self, timing: Timing, ticks: int) -> None:
        """Each moment reaches back that many `ticks`."""
        self.sound = Sound.NOTHING
        self.hum = HumFilter(timing.rate)
        self._health = Health()
        self._silence = np.zeros((2, timing.tick), np.float32)
        self._blocks = (self._silence,) * ticks
        self.moments = 0
        self._energies: deque[float] = deque(maxlen=_LEVEL_TICKS)

    def hear(self, frames: np.ndarray) -> Moment | None:
        """Takes one tick (frames, 2)."""
        self.sound = self._health.hear(frames)
        if self.sound in (Sound.SPEECH, Sound.NOTHING):
            self._blocks = (*self._blocks[1:], self.hum.clean(frames))
        else:
            self._blocks = (*self._blocks[1:], self._silence)
            self.hum.skip(len(frames))
        if self.sound is not Sound.SPEECH:
            return None
        self.moments += 1
        self._energies.append(float(np.einsum("ij,ij->", self._blocks[-1], self._blocks[-1])))
        return Moment(self.moments, self._blocks, max(self._energies) + 1e-30)

    def state(self, two_talkers: bool, separating: bool) -> str:
        if self.sound is Sound.ONE_SIGNAL:
            return "one signal"
        if two_talkers:
            return "separating" if separating else "learning"
        return "one talker" if self.moments > 2 else "listening"
