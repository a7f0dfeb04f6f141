"""The audio that a live fit learns from: a fixed number of blocks, each one tick long."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.dsp.stft import Grid, fill
from rtbss.iva.source_model import Frames, leveled
from rtbss.runtime.simd import WIDTH, aligned_zeros

_OVERLAP = 4  # frames to a window
_BANG_TICKS = 8  # what is far louder than all but this many blocks is no speech, and is turned down


@dataclass(frozen=True, eq=False)
class SpeechBlock:
    number: int  # of those in which someone spoke
    ticks: tuple[np.ndarray, ...]  # its tick and those before it, each (microphones, samples); shared between blocks
    reference: float  # the energy of the loudest recent tick. Against it, a change of level does not bury old blocks
    gains: np.ndarray | None = None  # bring the microphones to their present gains

    def with_gains(self, change: np.ndarray) -> SpeechBlock:
        gains = change if self.gains is None else self.gains * change
        return replace(self, gains=gains, reference=self.reference * float(np.square(change).mean()))

    def of(self, channels: tuple[int, ...]) -> SpeechBlock:
        if len(channels) == len(self.ticks[0]):
            return self
        return replace(self, ticks=tuple(tick[list(channels)] for tick in self.ticks))

    def audio(self, least_samples: int) -> np.ndarray:
        """(microphones, samples), up to the block's end."""
        audio = np.concatenate(self.ticks[-least_samples // self.ticks[0].shape[1] :], axis=1)
        return audio if self.gains is None else audio * self.gains[:, None]


class FrameStore:
    """Blocks as frames of one window size. Whoever adds them says which ones make room."""

    def __init__(self, grid: Grid, tick: int, microphones: int, capacity: int) -> None:
        self.grid = grid
        self.blocks: list[SpeechBlock] = []
        self._tick, self._hop = tick, grid.size // _OVERLAP
        self._spectra = aligned_zeros(capacity, tick // self._hop, grid.groups, microphones, 2, WIDTH)
        self._levels = np.zeros(self._spectra.shape[:2])

    def put(self, block: SpeechBlock, place: int) -> None:
        """In place of another, or after the last."""
        self.blocks[place : place + 1] = [block]
        audio = block.audio(self.grid.size + self._tick - self._hop)
        fill(audio, self.grid.window, self._hop, self._spectra[place], self._levels[place])
        self._levels[place] /= block.reference

    def last_frame(self, place: int) -> np.ndarray:
        return self._spectra[place, -1]

    def drop(self, place: int) -> None:
        """The last block takes its place."""
        last = len(self.blocks) - 1
        self._spectra[place], self._levels[place] = self._spectra[last], self._levels[last]
        self.blocks[place] = self.blocks[last]
        self.blocks.pop()

    def frames(self, weights: np.ndarray) -> Frames:
        """`weights` (blocks,) say how much each counts."""
        count, each = len(self.blocks), len(self._levels[0])
        spectra = self._spectra[:count].reshape(-1, *self._spectra.shape[2:])
        levels = self._levels[:count].ravel()
        return leveled(spectra, levels, weights.repeat(each), _BANG_TICKS * each)
