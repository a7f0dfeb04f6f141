"""What is remembered of a room between streams. It is made of averages and filters, and holds no speech."""

from typing import NamedTuple

import numpy as np

from rtbss.dsp.stft import Grid
from rtbss.iva.estimator import Iva, on_bins
from rtbss.iva.source_model import Frames
from rtbss.runtime.simd import WIDTH
from rtbss.talkers.layout import Layout

_JUDGED_FRAMES = 16


class Seating(NamedTuple):
    """A fit, for the `layout`'s channels and fitted outputs."""

    layout: Layout
    bin_hz: float
    demixing: np.ndarray  # (talkers, channels, bins) complex64
    covariance: np.ndarray  # (channels, channels, bins) float32: the input's, packed as `dsp.matrices` has it
    evidence: np.ndarray  # (talkers,): in ticks of their speech
    cancelled: float  # the share of loud cells in which the rows left one talker alone

    @classmethod
    def of(cls, fit: Iva, frames: Frames, layout: Layout, evidence: np.ndarray) -> Seating:
        sample = Frames(*(np.ascontiguousarray(part[:: 1 + len(part) // _JUDGED_FRAMES]) for part in frames))
        covariance = np.moveaxis(fit.mean, 0, 2).copy().reshape(*fit.mean.shape[1:3], -1)
        return cls(
            layout,
            fit.grid.bin_hz,
            fit.demixing.copy(),
            covariance,
            evidence.copy(),
            float(fit.cancelled_shares(sample).sum()),
        )

    def fit_on(self, grid: Grid) -> Iva:
        """Sound above what the old rate held passes through, and counts as faint."""
        fit, (channels, _, bins) = Iva(grid, len(self.covariance), self.layout.own_references), self.covariance.shape
        nearest = np.rint(np.arange(grid.bins) * grid.bin_hz / self.bin_hz).astype(int)
        known = nearest < bins
        fit.demixing[..., known] = on_bins(self.demixing, self.bin_hz, grid)[..., known]
        covariance = self.covariance.take(nearest, axis=-1, mode="clip")
        covariance[..., ~known] *= np.eye(channels, dtype=np.float32)[..., None]
        fit.mean[:] = np.moveaxis(covariance.reshape(channels, channels, -1, WIDTH), 2, 0)
        fit.rescale()
        return fit


class Profile(NamedTuple):
    microphones: int
    order: tuple[int, ...]  # whose talker each output has, after the user's swaps
    kma: np.ndarray  # its matrix
    seating: Seating | None  # None until two talkers have been learned
