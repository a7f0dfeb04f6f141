"""What the methods hand to the audio path."""

import functools
from dataclasses import dataclass, replace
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
    at_reference: np.ndarray | None = None  # filters that give all talkers as one microphone has them, if that is asked

    def heard_at(self, microphone: int | None) -> Candidate:
        """What is played, if that is the reference microphone. The detector goes on hearing this one."""
        if microphone is None:
            return self
        references = tuple(m if m == NO_MICROPHONE else microphone for m in self.references)
        filters = self.at_reference
        if filters is None:
            filters = untouched(self.filters.shape[1], references, False).filters
            if self.method != "input":  # a matrix: the other talker is what the microphone's own leaves of it
                filters = filters - self.filters[microphone]
                filters[microphone] = self.filters[microphone]
        return replace(self, filters=filters, references=references)

    @property
    def separates(self) -> bool:
        """Whether it was made for more than one talker."""
        return self.method not in ("input", LONE)

    def count(self, met: np.ndarray) -> int:
        """The talkers among those `met` on the outputs. A mix is heard for a moment before it is recognized."""
        return sum(bool(one) for one, m in zip(met, self.references, strict=True) if m != NO_MICROPHONE)


def stacked(filters: np.ndarray, more: np.ndarray | None) -> np.ndarray:
    """The rows of both, at the greater length."""
    if more is None:
        return filters
    taps = max(filters.shape[-1], more.shape[-1])
    return np.vstack([np.pad(one, ((0, 0), (0, 0), (0, taps - one.shape[-1]))) for one in (filters, more)])


@functools.cache
def untouched(microphones: int, references: tuple[int, ...], final: bool, /) -> Candidate:
    """Each output is its microphone. The same arguments give the same object."""
    return Candidate("input", np.equal.outer(references, range(microphones)).astype(float), references, 0, final=final)


KMA = Candidate("kma", np.eye(2))
