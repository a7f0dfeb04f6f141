"""Independent vector analysis (Kim, Eltoft and Lee 2006; Hiroe 2006) by auxiliary functions (Ono 2011), at one window.

Its cost is the code length of de la Kethulle de Ryhove et al. (their equation 12) for all outputs at once, in the
frequency domain, with the determinant term that they leave as future work. One step weights the frames by the source
model, updates the rows in pairs, aligns the bands, and scales each output to its microphone.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from rtbss.candidate import Arrivals
from rtbss.dsp.stft import Grid
from rtbss.iva import demixing, permutation, priors, source_model
from rtbss.iva.source_model import Frames
from rtbss.runtime.simd import WIDTH, aligned_zeros

_FIRST_STEPS = 4  # of a fit that starts from nothing, which follow whole frames
_ROUND = 8  # one step in this many follows whole bands, to free bins that are stuck
_UPPER_ROUND = 4  # one step in this many takes in the bands above 8 kHz, which the speech below them guides
_VOTING_ROUND = 3  # with plenty of frames or of pairs, each pair votes in one step of this many, and in the last
_PLENTY_FRAMES = 48  # with this many, which overlap, each step takes every other one
_LEAST_VOTING_FRAMES = 9
_NEIGHBOURHOOD_HZ = 300  # to each side: bins this near are expected to need similar rows
_COMPARED_HZ = 125, 4000
_SETTLING_STEPS = 3  # that follow the vote on fundamentals; a shorter round has none
_VOTING_DOUBT = 0.1  # with more, a talker is too little known for the bands to vote


class Prior(NamedTuple):
    """What is expected of the rows. Each is a weight, beside that of all the frames."""

    smoothness: float = 0  # neighbouring bins have similar rows
    doubts: Sequence[float] = ()  # each talker is heard by their own microphone alone
    anchors: Sequence[float] = ()  # each talker is where the rows have them now
    seats: Iva | None = None  # or where these rows have them


NO_PRIOR = Prior()


class Iva:
    def __init__(self, grid: Grid, microphones: int, references: Sequence[int]) -> None:
        """Each talker is to be heard as at their microphone in `references`."""
        talkers = len(references)
        self.grid, self.references = grid, np.array(references, np.int64)
        self.steps = 0
        self.demixing = np.eye(microphones, dtype=np.complex64)[self.references, :, None].repeat(grid.bins, 2)
        self.mixing = self.demixing.swapaxes(0, 1).copy()
        self.mean = aligned_zeros(grid.groups, microphones, microphones, WIDTH)  # the input's covariance, packed
        self.power = aligned_zeros(talkers, grid.bins)  # the outputs' spectra, each with a mean of 1
        self.levels = np.ones(talkers)  # what they were divided by
        self.unit_rows = aligned_zeros(grid.groups, talkers, microphones, 2, WIDTH)  # give outputs of that power
        self._blind = True

    def on(self, grid: Grid) -> Iva:
        """A fit that goes on from this one, at another window or the same."""
        fit = Iva(grid, len(self.mixing), self.references.tolist())
        fit.demixing, fit._blind = self.demixing_on(grid), False
        return fit

    def improve(self, frames: Frames, steps: int, prior: Prior = NO_PRIOR, thorough_steps: int = 0) -> None:
        """The last `thorough_steps` take all the frames."""
        self.measure(frames)
        anchored = (prior.seats or self).mixing.copy() if any(prior.anchors) else self.mixing
        covariances = aligned_zeros(self.grid.groups, len(self.demixing), *self.mean.shape[1:])
        voters = self._voters(frames, prior)
        counts = self.grid.speech_bands, len(self.grid.edges) - 1
        rooms = {bands: source_model.new_room(self.unit_rows, self.grid, bands) for bands in set(counts)}
        plenty = frames.weights.sum() ** 2 > _PLENTY_FRAMES * np.square(frames.weights).sum()
        for left in reversed(range(steps)):
            bands = counts[left % _UPPER_ROUND == 0]
            groups = self.grid.edges[bands]
            seen = source_model.thinned(frames, self.steps % 2) if plenty and left >= thorough_steps else frames
            shares = self._step(seen, prior, anchored, rooms[bands], covariances[:groups])
            for pair in (
                voters
                if left == 0 or not (plenty or len(voters) > 1)
                else voters[self.steps % _VOTING_ROUND :: _VOTING_ROUND]
            ):
                self._align_bands(seen, shares, pair)
            self.rescale(groups)
            if left == _SETTLING_STEPS and voters:
                self._align_fundamentals(frames, voters)

    @property
    def about_to_shake(self) -> bool:
        """Whether the next step follows whole bands, after which the rows need a few more to settle."""
        return self.steps % _ROUND == 0

    def measure(self, frames: Frames) -> None:
        """Takes the input's covariance from `frames`."""
        source_model.average(frames, self.mean)
        self.rescale()

    def rescale(self, groups: int | None = None) -> None:
        """Brings all else into line with `demixing`, whose rows may have any scale in their first `groups`."""
        if groups is not None and groups < self.grid.groups:
            self.power[:, groups * WIDTH :] *= self.levels[:, None].astype(np.float32)
        demixing.project_back(self.mean[:groups], self.references, self.demixing, self.mixing, self.power)
        demixing.normalize(self.demixing, self.power, self.levels, self.unit_rows)

    def reorder(self, order: Sequence[int]) -> None:
        """Output k takes the talker of output `order[k]`."""
        if list(order) != sorted(order):
            self.demixing = self.demixing[list(order)]
            self.rescale()

    def measured_shares(self, frames: Frames) -> np.ndarray:
        """`cancelled_shares`, for rows that have not been scaled yet."""
        self.measure(frames)
        return self.cancelled_shares(frames)

    def cancelled_shares(self, frames: Frames) -> np.ndarray:
        """For each talker, the share of the loud cells of `frames` that the other outputs cancel."""
        rows = self.unit_rows[: self.compared.stop // WIDTH]
        selection = np.zeros_like(rows)
        selection[:, np.arange(len(self.references)), self.references, 0] = 1
        outputs = source_model.output_powers(frames, rows) * self.levels[:, None, None].astype(np.float32)
        return source_model.cancelled_shares(outputs, source_model.output_powers(frames, selection), frames.weights)

    def _step(
        self, frames: Frames, prior: Prior, anchored: np.ndarray, room: source_model.Room, covariances: np.ndarray
    ) -> np.ndarray:
        grid = self.grid
        if self._blind and self.steps < _FIRST_STEPS:
            detail = source_model.BY_FRAME
        else:
            detail = source_model.BY_BAND if self.about_to_shake else source_model.BY_CELL
        self.steps += 1
        shares = source_model.reweigh(frames, self.unit_rows, grid, room, detail, covariances)
        for k, weight in enumerate(prior.anchors):
            if weight:
                priors.anchor(covariances, k, anchored, float(weight))
        if prior.smoothness:
            priors.smooth(covariances, self.unit_rows, round(_NEIGHBOURHOOD_HZ / grid.bin_hz / WIDTH), prior.smoothness)
        for k, weight in enumerate(prior.doubts):
            if weight > 1e-7:
                priors.doubt(covariances, k, int(self.references[k]), weight)
        if len(self.mixing) > len(prior.doubts) > 0:
            spare = np.setdiff1d(range(len(self.mixing)), self.references)
            priors.keep_whole(covariances, int(np.argmin(prior.doubts)), spare, sorted(prior.doubts)[1])
        demixing.update(covariances, _pairs(len(self.demixing), self.steps % _ROUND), self.demixing, self.mixing)
        return shares

    def _voters(self, frames: Frames, prior: Prior) -> list[list[int]]:
        """The pairs of outputs between which bands may change places."""
        if len(frames.levels) < _LEAST_VOTING_FRAMES or prior.seats:
            return []
        known = [k for k in range(len(self.demixing)) if not prior.doubts or prior.doubts[k] < _VOTING_DOUBT]
        return list(map(list, itertools.combinations(known, 2)))

    def _align_bands(self, frames: Frames, shares: np.ndarray, pair: list[int]) -> None:
        edges = self.grid.edges[: shares.shape[2] + 1] * WIDTH
        count = 1 / np.square(frames.weights / len(frames.weights)).sum()  # what the frames are worth in whole ones
        bearings = permutation.bearing_votes(self.paths(pair[0], pair[1], edges[-1]), edges, count)
        leads, weights = shares[pair[0]] - shares[pair[1]], frames.weights * (frames.levels > 0)
        for band in np.flatnonzero(permutation.swapped_bands(leads, weights, bearings)):
            self._swap(pair, slice(edges[band], edges[band + 1]))
            shares[pair, :, band] = shares[pair[::-1], :, band]

    def _align_fundamentals(self, frames: Frames, voters: list[list[int]]) -> None:
        groups = permutation.harmonic_groups(self.grid.bin_hz)
        powers = source_model.output_powers(frames, self.unit_rows[:groups])
        for pair in voters:
            for f in permutation.swapped_fundamentals(
                powers[pair[0]], powers[pair[1]], frames.weights, self.grid.bin_hz
            ):
                self._swap(pair, slice(f, f + 1))
                powers[pair, :, f] = powers[pair[::-1], :, f]
        self.rescale(groups)

    def _swap(self, pair: list[int], bins: slice) -> None:
        self.demixing[pair, :, bins] = self.demixing[pair[::-1], :, bins]
        self.mixing[:, pair, bins] = self.mixing[:, pair[::-1], bins]

    def paths(self, j: int, k: int, bins: int) -> permutation.Paths:
        """From two talkers to their two microphones."""
        first, second = self.mixing[self.references[j]], self.mixing[self.references[k]]
        return permutation.Paths(first[j, :bins], first[k, :bins], second[j, :bins], second[k, :bins])

    def arrivals(self) -> Arrivals:
        return Arrivals(self.mixing[1] * self.mixing[0].conj(), self.grid.bin_hz)

    @property
    def compared(self) -> range:
        """The bins by which talkers are told apart."""
        low, high = (round(hz / self.grid.bin_hz) for hz in _COMPARED_HZ)
        return range(low, min(high, self.grid.bins))

    def response_of(self, filters: np.ndarray) -> np.ndarray:
        """That of `filters` (outputs, microphones, taps), or of a matrix, at this fit's bins."""
        size, taps = self.grid.size, np.atleast_3d(filters).astype(np.float32)
        folded = np.pad(taps, ((0, 0), (0, 0), (0, -taps.shape[-1] % size))).reshape(*taps.shape[:2], -1, size).sum(2)
        return np.ascontiguousarray(fft.rfft(folded)[..., : self.grid.bins])

    def demixing_on(self, grid: Grid) -> np.ndarray:
        return self.demixing.copy() if grid is self.grid else on_bins(self.demixing, self.grid.bin_hz, grid)


def on_bins(rows: np.ndarray, bin_hz: float, grid: Grid) -> np.ndarray:
    """The same filters, two-sided, at the bins of another window."""
    old = 2 * rows.shape[-1]
    new = round(old * bin_hz / grid.bin_hz)
    response, half = fft.irfft(rows, old), min(old, new) // 2
    taps = np.zeros((*response.shape[:2], new), np.float32)
    taps[..., :half], taps[..., -half:] = response[..., :half], response[..., -half:]
    return fft.rfft(taps).take(np.arange(grid.bins), axis=-1, mode="clip")


@functools.cache
def _pairs(talkers: int, step: int) -> np.ndarray:
    """Each row with two others, which change from step to step."""
    stride = 1 + step % (talkers // 2)
    return np.array(sorted({tuple(sorted((k, (k + stride) % talkers))) for k in range(talkers)}))
