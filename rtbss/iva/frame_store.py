"""The audio that a live fit learns from: a fixed number of blocks, each one tick long."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.dsp.spectra import Grid, cross_spectra
from rtbss.iva.source_model import Frames, leveled
from rtbss.runtime.simd import WIDTH, aligned_zeros

_OVERLAP = 4  # frames to a window
_BANG_TICKS = 8  # what is far louder than all but this many blocks is no speech, and is turned down


@dataclass(frozen=True, eq=False)
class SpeechBlock:
    number: int  # of those in which someone spoke
    ticks: tuple[np.ndarray, ...]  # its tick and those before it, each (2, samples); shared between blocks
    reference: float  # the energy of the loudest recent tick. Against it, a change of level does not bury old blocks
    gain: float = 1.0  # brings the second microphone to its present gain

    def with_gain(self, change: float) -> "SpeechBlock":
        return replace(self, gain=self.gain * change, reference=self.reference * (1 + change**2) / 2)

    def audio(self, least_samples: int) -> np.ndarray:
        """(2, samples), up to the block's end."""
        audio = np.concatenate(self.ticks[-least_samples // self.ticks[0].shape[1] :], axis=1)
        if self.gain != 1:
            audio[1] *= self.gain
        return audio


class FrameStore:
    """Moments as frames of one window size. Whoever adds them says which ones make room."""

    def __init__(self, grid: Grid, tick: int, capacity: int) -> None:
        self.grid = grid
        self.blocks: list[SpeechBlock] = []
        self._tick, self._hop = tick, grid.size // _OVERLAP
        self._spectra = aligned_zeros(capacity, tick // self._hop, grid.groups, 4, WIDTH)
        self._levels = np.zeros(self._spectra.shape[:2])

    def put(self, block: SpeechBlock, place: int) -> None:
        """In place of another, or after the last."""
        self.blocks[place : place + 1] = [block]
        audio = block.audio(self.grid.size + self._tick - self._hop)
        cross_spectra(audio, self._hop, self.grid, self._spectra[place], self._levels[place])
        self._levels[place] /= block.reference

    def last_frame(self, place: int) -> np.ndarray:
        return self._spectra[place, -1]

    def drop(self, place: int) -> None:
        """The last block takes its place."""
        last = len(self.blocks) - 1
        self._spectra[place], self._levels[place] = self._spectra[last], self._levels[last]
        self.blocks[place] = self.blocks[last]
        self.blocks.pop()

    def frames(self, weights: np.ndarray | None = None) -> Frames:
        """`weights` (blocks,) say how much each counts."""
        count, each = len(self.blocks), len(self._levels[0])
        spectra = self._spectra[:count].reshape(-1, *self._spectra.shape[2:])
        weights = np.ones(count) if weights is None else weights
        return leveled(spectra, self._levels[:count].ravel(), weights.repeat(each), _BANG_TICKS * each)
