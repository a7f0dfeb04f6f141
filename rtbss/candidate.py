"""What the methods hand to the audio path."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LONE = "lone"  # in place of a method's name: filters that only keep a lone talker on one output
NO_MICROPHONE = -1  # the reference of an output that is silent
_PLENTY = 50.0  # ticks of evidence, for methods that keep no count


class Arrivals(NamedTuple):
    cross: np.ndarray  # (outputs, bins): each talker's path to the second microphone, over that to the first
    bin_hz: float


@dataclass(frozen=True, eq=False)
class Candidate:
    """Something that can be played."""

    method: str
    filters: np.ndarray  # (outputs, microphones, taps) with the delay in it, or a matrix without
    references: tuple[int, ...] = (0, 1)  # for each output, the microphone at which its talker is heard
    evidence: np.ndarray | float = _PLENTY  # what it was learned from, in ticks of each talker's speech
    # KMA plays as it is at each sample, so its `filters` only show how it was. It may need its rows swapped.
    swapped: bool = False
    hum: bool = False  # the filters remove it, so the microphones that are blended in must lose it too
    final: bool = False  # there is no leak to push down, or no way to, so the gains stand aside
    arrivals: Arrivals | None = None

    @property
    def separates(self) -> bool:
        """Whether it was made for more than one talker."""
        return self.method not in ("input", LONE)

    def count(self, met: np.ndarray) -> int:
        """The talkers among those `met` on the outputs. A mix is heard for a moment before it is recognized."""
        return sum(bool(one) for one, m in zip(met, self.references, strict=True) if m != NO_MICROPHONE)


@functools.cache
def untouched(microphones: int, references: tuple[int, ...], final: bool, /) -> Candidate:
    """Each output is its microphone. The same arguments give the same object."""
    return Candidate("input", np.equal.outer(references, range(microphones)).astype(float), references, 0, final=final)


KMA = Candidate("kma", np.eye(2))
