"""The audio that a live fit learns from: a fixed number of moments, each one tick long."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.dsp.lanes import WIDTH, aligned_zeros
from rtbss.dsp.spectra import Grid, cross_spectra
from rtbss.iva.coder import Frames, leveled

_OVERLAP = 4  # frames to a window
_SILENT = 3e-3  # of the mean loudness
_ALONE = 10  # a talker who is this many times louder than the other speaks alone
_LATELY_TICKS = 24
_BANG_TICKS = 8  # what is far louder than all but this many moments is no speech, and is turned down


@dataclass(frozen=True, eq=False)
class Moment:
    number: int  # the tick at which it ends
    blocks: tuple[np.ndarray, ...]  # that tick and those before it, each (2, samples); shared between moments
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
    """When it is full, the oldest moment of the commonest kind makes room: silence, one talker, the other, or both.

    A long monologue therefore cannot push out what is known of the silent talker.
    """

    def __init__(self, grid: Grid, tick: int, capacity: int) -> None:
        self.grid = grid
        self.moments: list[Moment] = []
        self._numbers = np.zeros(capacity, np.int64)
        self._tick = tick
        self._hop = grid.size // _OVERLAP
        self._spectra = aligned_zeros(capacity, tick // self._hop, grid.groups, 4, WIDTH)
        self._levels = np.zeros(self._spectra.shape[:2])
        self._kinds = np.zeros(capacity, np.int64)
        self.lead = 1.0  # how much more than usual the first talker has lately spoken, beside the second

    def add(self, moment: Moment) -> None:
        if len(self.moments) < len(self._numbers):
            place = len(self.moments)
            self.moments.append(moment)
        else:
            commonest = np.flatnonzero(self._kinds == np.bincount(self._kinds).argmax())
            place = commonest[self._numbers[commonest].argmin()]
            self.moments[place] = moment
            self._kinds[place] = self._kinds[self._numbers.argmax()]  # until it is sorted, like the one before it
        self._numbers[place] = moment.number
        audio = moment.audio(self.grid.size + self._tick - self._hop)
        cross_spectra(audio, self._hop, self.grid, self._spectra[place], self._levels[place])
        self._levels[place] /= moment.reference

    @property
    def newest_frame(self) -> np.ndarray:
        return self._spectra[self._numbers.argmax(), -1]

    def frames(self) -> Frames:
        count, each = len(self.moments), len(self._levels[0])
        spectra = self._spectra[:count].reshape(-1, *self._spectra.shape[2:])
        return leveled(spectra, self._levels[:count].ravel(), _BANG_TICKS * each)

    def sort_out(self, loudness: np.ndarray) -> None:
        """Notes each moment's kind, from the outputs' `loudness` in its frames (frames, 2)."""
        first, second = loudness.reshape(len(self.moments), -1, 2).mean(1).T
        latest = self._numbers[: len(first)] > self._numbers.max() - _LATELY_TICKS
        self.lead = float((first[latest].mean() + 0.05) / (second[latest].mean() + 0.05)) ** 0.5
        speaking = 2 + (first > _ALONE * second) - (second > _ALONE * first)
        self._kinds[: len(self.moments)] = np.where(first + second < 2 * _SILENT, 0, speaking)
