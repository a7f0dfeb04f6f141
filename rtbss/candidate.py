"""What the methods hand to the audio path."""

from dataclasses import dataclass, field

import numpy as np

LONE = "lone"  # in place of a method's name: filters that only keep a lone talker on one output


@dataclass(frozen=True, eq=False)
class Candidate:
    """Something that can be played."""

    method: str
    filters: np.ndarray  # (2 outputs, 2 microphones, taps) with the delay in it, or a (2, 2) matrix without
    # KMA plays as it is at each sample, so its `filters` only show how it was. It may need its rows swapped.
    swapped: bool = False
    # What it was learned from, in ticks of each talker's speech. Methods that keep no count have heard plenty.
    evidence: np.ndarray = field(default_factory=lambda: np.full(2, 50.0))
    hum: bool = False  # the filters remove it, so the microphones that are blended in must lose it too
    final: bool = False  # there is no leak to push down, or no way to, so the gains stand aside

    @property
    def separates(self) -> bool:
        """Whether it was made for two talkers."""
        return self.method not in ("input", LONE)


INPUT = Candidate("input", np.eye(2), evidence=np.zeros(2))
ONE_SIGNAL = Candidate("input", np.eye(2), evidence=np.zeros(2), final=True)
KMA = Candidate("kma", np.eye(2))
