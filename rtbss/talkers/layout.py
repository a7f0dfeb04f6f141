"""Which microphones are learned from, and at which of them each output's talker is heard."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rtbss.candidate import NO_MICROPHONE, Arrivals, Candidate, untouched
from rtbss.talkers.health import Fault


class Layout(NamedTuple):
    microphones: int
    channels: tuple[int, ...]  # those that carry a signal of their own. A fit knows of no others
    references: tuple[int, ...]  # one for each output

    @classmethod
    def whole(cls, microphones: int, outputs: int) -> Layout:
        return cls(microphones, tuple(range(microphones)), tuple(range(outputs)))

    @property
    def fitted(self) -> list[int]:
        """The outputs that a fit serves. The others play their microphones."""
        return [k for k, microphone in enumerate(self.references) if microphone in self.channels]

    @property
    def own_references(self) -> list[int]:
        """Those of the `fitted` outputs, as a fit counts its microphones."""
        return [self.channels.index(self.references[k]) for k in self.fitted]

    @property
    def spare(self) -> list[int]:
        return [microphone for microphone in self.channels if microphone not in self.references]

    def untouched(self, final: bool = False) -> Candidate:
        return untouched(self.microphones, self.references, final)

    def with_reference(self, output: int, microphone: int) -> Layout:
        return self._replace(references=(*self.references[:output], microphone, *self.references[output + 1 :]))

    def around(self, faults: Sequence[Fault]) -> Layout:
        """An output whose channel has failed takes a spare one. Without any, a mix must not be played."""
        channels = tuple(m for m, fault in enumerate(faults) if fault is Fault.NONE)
        if len(channels) < 2 or len(channels) == len(self.channels) == self.microphones:
            return self
        layout = self._replace(channels=channels)
        for k, microphone in enumerate(self.references):
            if microphone not in layout.channels:
                if spare := layout.spare:
                    layout = layout.with_reference(k, k if k in spare else spare[0])
                elif microphone != NO_MICROPHONE and faults[microphone] is not Fault.SILENT:
                    layout = layout.with_reference(k, NO_MICROPHONE)
        return layout

    def for_all(self, values: np.ndarray) -> np.ndarray:
        """From one row for each `fitted` output, to one for every output."""
        widened = np.zeros((len(self.references), *values.shape[1:]), values.dtype)
        widened[self.fitted] = values
        return widened

    def candidate(
        self, method: str, filters: np.ndarray, delay: int, arrivals: Arrivals, evidence: np.ndarray, hum: bool = False
    ) -> Candidate:
        """From what a fit gives."""
        filters, arrivals = self.widened(filters, delay), arrivals._replace(cross=self.for_all(arrivals.cross))
        return Candidate(method, filters, self.references, self.for_all(evidence), hum=hum, arrivals=arrivals)

    def at_reference(self, fitted: Callable[[int | None], np.ndarray], microphone: int) -> np.ndarray:
        """Filters that give all talkers at that microphone, from those `fitted` to one of a fit's own.

        While it has no signal of its own, each is heard at theirs.
        """
        return self._scattered(fitted(self.channels.index(microphone) if microphone in self.channels else None))

    def narrowed(self, filters: np.ndarray) -> np.ndarray:
        """The part of a candidate's filters that a fit knows of."""
        return filters[np.ix_(self.fitted, self.channels)]

    def widened(self, filters: np.ndarray, delay: int) -> np.ndarray:
        """A fit's filters, for all outputs and microphones."""
        if len(self.channels) == self.microphones:
            return filters
        widened = self._scattered(filters)
        widened[..., delay] += self.untouched().filters * np.isin(self.references, self.channels, invert=True)[:, None]
        return widened

    def _scattered(self, filters: np.ndarray) -> np.ndarray:
        scattered = np.zeros((len(self.references), self.microphones, filters.shape[-1]), np.float32)
        scattered[np.ix_(self.fitted, self.channels)] = filters
        return scattered
