"""The audio that a live fit learns from: a fixed number of moments, each one tick long."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.dsp.lanes import WIDTH, aligned_zeros
from rtbss.dsp.spectra import Grid, cross_spectra
from rtbss.iva.coder import Frames, leveled

_OVERLAP = 4  # frames to a window
_BANG_TICKS = 8  # what is far louder than all but this many moments is no speech, and is turned down


@dataclass(frozen=True, eq=False)
class Moment:
    number: int  # of those in which someone spoke
    blocks: tuple[np.ndarray, ...]  # its tick and those before it, each (2, samples); shared between moments
    reference: float  # the energy of the loudest recent tick. Against it, a change of level does not bury old moments
    gain: float = 1.0  # brings the second microphone to its present gain

    def with_gain(self, change: float) -> "Moment":
        return replace(self, gain=self.gain * change, reference=self.reference * (1 + change**2) / 2)

    def audio(self, least_samples: int) -> np.ndarray:
        """(2, samples), up to the moment's end."""
        audio = np.concatenate(self.blocks[-least_samples // self.blocks[0].shape[1] :], axis=1)
        if self.gain != 1:
            audio[1] *= self.gain
        return audio


class Memory:
    """Moments as frames of one window size. Whoever adds them says which ones make room."""

    def __init__(self, grid: Grid, tick: int, capacity: int) -> None:
        self.grid = grid
        self.moments: list[Moment] = []
        self._tick, self._hop = tick, grid.size // _OVERLAP
        self._spectra = aligned_zeros(capacity, tick // self._hop, grid.groups, 4, WIDTH)
        self._levels = np.zeros(self._spectra.shape[:2])

    def put(self, moment: Moment, place: int) -> None:
        """In place of another, or after the last."""
        self.moments[place : place + 1] = [moment]
        audio = moment.audio(self.grid.size + self._tick - self._hop)
        cross_spectra(audio, self._hop, self.grid, self._spectra[place], self._levels[place])
        self._levels[place] /= moment.reference

    def last_frame(self, place: int) -> np.ndarray:
        return self._spectra[place, -1]

    def drop(self, place: int) -> None:
        """The last moment takes its place."""
        last = len(self.moments) - 1
        self._spectra[place], self._levels[place] = self._spectra[last], self._levels[last]
        self.moments[place] = self.moments[last]
        self.moments.pop()

    def frames(self, weights: np.ndarray | None = None) -> Frames:
        """`weights` (moments,) say how much each counts."""
        count, each = len(self.moments), len(self._levels[0])
        spectra = self._spectra[:count].reshape(-1, *self._spectra.shape[2:])
        weights = np.ones(count) if weights is None else weights
        return leveled(spectra, self._levels[:count].ravel(), weights.repeat(each), _BANG_TICKS * each)
