"""Demixing rows that minimize the outputs' code length, at one window size.

This is the cost of de la Kethulle de Ryhove et al. (their equation 12) for both outputs at once, in the frequency
domain, with the determinant term that they leave as future work. One step re-weights the frames by the coder's
variances, moves each bin to where the gradient vanishes, and aligns the bands.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtbss.dsp.spectra import Grid
from rtbss.iva import demixing, permutation, source_model
from rtbss.iva.source_model import Frames
from rtbss.runtime.simd import WIDTH, aligned_zeros

_FIRST_STEPS = 4  # of a fit that starts from nothing, which follow whole frames
_ROUND = 8  # one step in this many follows whole bands, to free bins that are stuck
_UPPER_ROUND = 4  # one step in this many takes in the bands above 8 kHz, which the speech below them guides
_LEAST_VOTING_FRAMES = 9
_NEIGHBOURHOOD_HZ = 300  # to each side: bins this near are expected to need similar rows
_COMPARED_HZ = 125, 4000
LIKELY_CROSSED, SURELY_CROSSED = 1.5, 3.0  # a `crossing` that means a microphone each. A head's shadow gives about 2
_SETTLING_STEPS = 3  # that follow the vote on fundamentals; a shorter round has none
_VOTING_DOUBT = 0.1  # with more, a talker is too little known for the bands to vote


class Prior(NamedTuple):
    """What is expected of the rows. Each is a weight, beside that of all the frames."""

    smoothness: float = 0  # neighbouring bins have similar rows
    doubts: Sequence[float] = (0, 0)  # each talker is heard by their own microphone alone
    anchors: Sequence[float] = (0, 0)  # each talker is where the rows have them now
    seats: "Iva | None" = None  # or where these rows have them


NO_PRIOR = Prior()


def _can_vote(frames: Frames, prior: Prior) -> bool:
    return len(frames.levels) >= _LEAST_VOTING_FRAMES and max(prior.doubts) < _VOTING_DOUBT and prior.seats is None


class Iva:
    def __init__(self, grid: Grid, start: "Iva | None" = None) -> None:
        self.grid = grid
        self.steps = 0
        self.rows = np.tile(np.eye(2, dtype=complex), (grid.bins, 1, 1)) if start is None else start.rows_on(grid)
        self.power = aligned_zeros(2, grid.bins)  # the outputs' spectra, each with a mean of 1
        self.levels = np.ones(2)  # what they were divided by
        self.meters = aligned_zeros(grid.groups, 2, 4, WIDTH)  # turn a cross-spectrum into that power
        self.shares = np.zeros((0, 0), np.float32)  # (frames, bands): the first output's share of the power
        self._blind = start is None
        self._mean = aligned_zeros(grid.groups, 4, WIDTH)
        self._covariances = aligned_zeros(grid.groups, 2, 4, WIDTH)

    def improve(self, frames: Frames, steps: int, prior: Prior = NO_PRIOR) -> None:
        source_model.average(frames, self._mean)
        self._measure()
        anchors = [
            (k, weight * (prior.seats or self)._direction(k)) for k, weight in enumerate(prior.anchors) if weight
        ]
        for left in reversed(range(steps)):
            self._step(frames, prior, anchors, upper=left % _UPPER_ROUND == 0)
            if _can_vote(frames, prior):
                self._align(frames)
            self._measure()
            if left == _SETTLING_STEPS and _can_vote(frames, prior):
                for f in permutation.swapped_fundamentals(frames, self.meters, self.grid.bin_hz):
                    demixing.swap(self.rows, f, f + 1)
                self._measure()

    @property
    def about_to_shake(self) -> bool:
        """Whether the next step follows whole bands, after which the rows need a few more to settle."""
        return self.steps % _ROUND == 0

    def average(self, frames: Frames) -> np.ndarray:
        """Takes the input's spectrum from `frames`, and returns their mean cross-spectra (4, bins)."""
        source_model.average(frames, self._mean)
        return self._mean.transpose(1, 0, 2).reshape(4, -1).astype(float)

    def cancelled_shares(self, frames: Frames) -> np.ndarray:
        """For each output, the share of the loud cells of `frames` in which it cancels whoever speaks."""
        source_model.average(frames, self._mean)
        self._measure()
        return source_model.cancelled_shares(frames, self.meters, self.levels, self._compared.stop // WIDTH)

    def adopt(self, other: np.ndarray) -> None:
        """Takes rows that were found some other way, at any scale."""
        self.rows[:] = other[:, ::-1]
        self.swap()

    def _step(self, frames: Frames, prior: Prior, anchors: list[tuple[int, np.ndarray]], upper: bool) -> None:
        grid = self.grid
        edges = grid.edges if upper else grid.edges[: grid.speech_bands + 1]
        covariances, meters = self._covariances[: edges[-1]], self.meters[: edges[-1]]
        if self._blind and self.steps < _FIRST_STEPS:
            detail = source_model.BY_FRAME
        else:
            detail = source_model.BY_BAND if self.about_to_shake else source_model.BY_CELL
        self.steps += 1
        self.shares = source_model.reweigh(frames, meters, edges, grid.speech_bands, detail, covariances)
        for k, direction in anchors:  # a row's covariance is ruled by the talker whom it cancels
            covariances[:, 1 - k] += direction[: edges[-1]] * (covariances[:, 1 - k, :1] + covariances[:, 1 - k, 1:2])
        if prior.smoothness:
            source_model.borrow(covariances, meters, round(_NEIGHBOURHOOD_HZ / grid.bin_hz / WIDTH), prior.smoothness)
        for k, doubt in enumerate(prior.doubts):
            covariances[:, 1 - k, k] *= 1 + doubt
        demixing.solve(covariances, self.rows[: edges[-1] * WIDTH])

    def _align(self, frames: Frames) -> None:
        edges = self.grid.edges[: self.shares.shape[1] + 1] * WIDTH
        count = 1 / np.square(frames.weights / len(frames.weights)).sum()  # what the frames are worth in whole ones
        bearings = permutation.bearing_votes(self.rows, edges, count)
        swapped = permutation.swapped_bands(self.shares, frames.weights * (frames.levels > 0), bearings)
        for band in np.flatnonzero(swapped):
            demixing.swap(self.rows, edges[band], edges[band + 1])

    def _measure(self) -> None:
        demixing.measure(self.rows, self._mean, self.meters, self.power, self.levels)

    def swap(self) -> None:
        """Gives each output the other's talker."""
        demixing.swap(self.rows, 0, len(self.rows))
        self._measure()

    def crossing(self) -> float:
        """Positive if each output holds the talker whom the other microphone hears louder, or sooner."""
        return permutation.crossing(self.rows[: self._compared.stop], self._compared.start)

    def rows_of(self, filters: np.ndarray) -> np.ndarray:
        """The response at this fit's bins of `filters` (2, 2, taps), or of a matrix."""
        size, taps = self.grid.size, filters.reshape(2, 2, -1)
        folded = np.pad(taps, ((0, 0), (0, 0), (0, -taps.shape[-1] % size))).reshape(2, 2, -1, size).sum(2)
        response = fft.rfft(folded)[..., : self.grid.bins]
        return np.ascontiguousarray(response.transpose(2, 0, 1), complex)

    def is_opposite(self, other: np.ndarray) -> bool:
        """Whether `other` rows give the talkers to the opposite outputs."""
        first, second = demixing.kinship(
            other, self.rows, self.power, self.levels, self._compared.start, self._compared.stop
        )
        return bool(first < second)

    @property
    def _compared(self) -> range:
        low, high = (round(hz / self.grid.bin_hz) for hz in _COMPARED_HZ)
        return range(low, min(high, self.grid.bins))

    def rows_on(self, grid: Grid) -> np.ndarray:
        """The same filters, two-sided, at the bins of another window."""
        if grid is self.grid:
            return self.rows.copy()
        old = 2 * self.grid.bins
        new = round(old * self.grid.bin_hz / grid.bin_hz)
        response, half = fft.irfft(self.rows.transpose(1, 2, 0).astype(np.complex64), old), min(old, new) // 2
        taps = np.zeros((2, 2, new), np.float32)
        taps[..., :half], taps[..., -half:] = response[..., :half], response[..., -half:]
        resized = fft.rfft(taps).take(np.arange(grid.bins), axis=-1, mode="clip")
        return np.ascontiguousarray(resized.transpose(2, 0, 1), complex)

    def _direction(self, talker: int) -> np.ndarray:
        """(groups, 4, 16): the cross-spectra of one talker alone, with a trace of 1."""
        # They come from where the other row cancels, so that row's meter holds them, turned by a right angle.
        parts = self.meters[:, 1 - talker, [1, 0, 2, 3]] * np.array([[1], [1], [-0.5], [-0.5]], np.float32)
        return parts / (parts[:, :1] + parts[:, 1:2] + 1e-30)
