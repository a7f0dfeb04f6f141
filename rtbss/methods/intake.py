"""Turns ticks of input into moments to learn from: free of hum, and only while someone speaks."""

import numpy as np

from rtbss.dsp.hum import HumFilter
from rtbss.methods.health import Health, Sound
from rtbss.methods.memory import Moment
from rtbss.timing import Timing


class Intake:
    def __init__(self, timing: Timing, ticks: int) -> None:
        """Each moment reaches back that many `ticks`."""
        self.sound = Sound.NOTHING
        self.hum = HumFilter(timing.rate)
        self._health = Health()
        self._silence = np.zeros((2, timing.tick), np.float32)
        self._blocks = (self._silence,) * ticks
        self._moments = 0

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
        self._moments += 1
        return Moment(self._moments, self._blocks)

    def state(self, two_talkers: bool, separating: bool) -> str:
        if self.sound is Sound.ONE_SIGNAL:
            return "one signal"
        if separating:
            return "separating"
        return "learning" if two_talkers else "one talker" if self._moments > 2 else "listening"
