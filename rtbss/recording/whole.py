"""The complexity fit of a whole signal, with the window that suits it."""

import functools
import math
from collections.abc import Callable, Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np

from rtbss.candidate import Candidate
from rtbss.dsp.hum import HumFilter, without_tones
from rtbss.dsp.stft import fill, grid_of
from rtbss.iva import ordering
from rtbss.iva.estimator import Iva, Prior
from rtbss.iva.filters import causal_filters
from rtbss.iva.source_model import Frames, leveled
from rtbss.iva.validator import Score, Validator
from rtbss.methods.kma import own_microphone_matrix
from rtbss.runtime.simd import WIDTH, aligned_zeros
from rtbss.samples import padded
from rtbss.talkers import guidance
from rtbss.talkers.tuning import TUNING
from rtbss.timing import Timing

_WINDOW_TICKS = 0.25, 0.5, 1, 2, 4, 8, 16  # 32 ms to 2 s
_FIRST_WINDOW = 3  # the index of the one that finds the talkers most surely
_OVERLAP = 4  # frames to a window
_BATCH_SECONDS = 4  # so that the signal need not be copied whole
_FIRST_STEPS, _STEPS, _LAST_STEPS, _THOROUGH_STEPS = 12, 4, 12, 5
_FILTER_STEPS, _TRIAL_FILTER_STEPS = 14, 2
_SMOOTHNESS = 4.0  # frames' worth, for the first fit
_LOOKAHEAD_TICKS = 4  # a quarter of the longest window
_HELD_OUT = 4  # one part in this many
_BANG_SECONDS = 1
_LEAST_WEIGHT = 1e-3  # so that some frame always counts
_LEAST_TICKS = 8  # a shorter signal is padded
_ONE_FOLD_SECONDS = 30  # from then on one held-out part is enough, and trials need half the frames
# In nats per cell:
_LONGER_BONUS = 0.15  # for each doubling of the window, since the final fit has more frames than the trials
_TELLING = 0.5  # that a fit must save beside the microphones, for its window to be judged
_MATRIX_BONUS = 0.5  # where a matrix is enough, it is far more exact than the cost shows


class Guide(NamedTuple):
    """What is known of the talkers, for pieces of the signal that all have one length."""

    references: Sequence[int]  # the microphone at which each is to be heard
    weights: np.ndarray  # (pieces,): how much each counts
    spoken: np.ndarray  # (pieces, talkers): the evidence that each is worth

    @property
    def evidence(self) -> np.ndarray:
        return self.weights.astype(float) @ self.spoken

    def quarter(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The weights of the first part that may be held out, or of the last, and each talker's evidence in it."""
        count = max(1, len(self.weights) // _HELD_OUT)
        part = slice(-count, None) if fold else slice(count)
        return self.weights[part], self.weights[part].astype(float) @ self.spoken[part]


_TWO_THROUGHOUT = Guide((0, 1), np.ones(100), np.ones((100, 2)))


class Whole(NamedTuple):
    fit: Iva
    evidence: np.ndarray  # of each talker
    matrix: np.ndarray | None  # if that is enough
    tones: tuple[int, ...]  # of hum
    timing: Timing

    def filters(self, microphone: int | None = None) -> np.ndarray:
        """(talkers, microphones, taps), with the timing's delay. Each is at their own microphone, or all at that."""
        delay = self.timing.delay
        if self.matrix is None:
            filters = causal_filters(self.fit, delay, _FILTER_STEPS, microphone=microphone)
        else:
            filters = _delayed(Candidate("kma", self.matrix).heard_at(microphone).filters, delay)
        return without_tones(filters, self.tones, self.timing.rate, max(filters.shape[-1], 2 * delay))


def fit_whole(
    signal: np.ndarray,
    rate: int,
    guide: Guide = _TWO_THROUGHOUT,
    like: Whole | None = None,
    matrix: np.ndarray | None = None,
) -> Whole:
    """For all of `signal` (microphones, frames) float32, which loses its hum. Talkers keep their outputs in `like`.

    The window is the one whose fit best codes the first and the last quarter, each left out in turn. A `matrix` is
    taken instead if it codes them nearly as well.
    """
    tick = Timing(rate, 0).tick
    timing = Timing(rate, _LOOKAHEAD_TICKS * tick)
    hum, length = HumFilter(rate, len(signal)), signal.shape[1]
    signal = signal if length >= _LEAST_TICKS * tick else padded(signal.T, 0, _LEAST_TICKS * tick)
    for part in np.array_split(signal, _LEAST_TICKS, axis=1):
        part[:] = hum.clean(part.T)
    # A part tells most if it has much of each talker, and leaves as much to learn from.
    told = [np.sqrt(np.minimum(one := guide.quarter(fold)[1], abs(guide.evidence - one))).sum() for fold in range(2)]
    folds = range(2) if length < _ONE_FOLD_SECONDS * rate else [int(np.argmax(told))]
    trials = [_Trial(signal, timing, fold, guide) for fold in folds]
    framed = _Framer(signal, rate, guide, length).frames
    size = _best_window(trials, functools.partial(framed, _OVERLAP if len(trials) > 1 else _OVERLAP // 2), tick)
    fit = min(trials, key=lambda trial: trial.costs[size]).fits[size]
    fit.improve(framed(_OVERLAP, size), _LAST_STEPS, Prior(doubts=trials[0].doubts), _THOROUGH_STEPS)
    heard, crossing = np.flatnonzero(guide.evidence > TUNING.placing).tolist(), ordering.ANY_CROSSING
    if like:
        ordering.follow(fit, like.fit.demixing_on(fit.grid))
        # The rows of a talker who was hardly heard may have led to the wrong output.
        crossing = ordering.SURELY_CROSSED if (like.evidence[heard] > TUNING.seated).all() else ordering.LIKELY_CROSSED
    ordering.seat(fit, crossing, heard if len(heard) > 1 else None)
    if matrix is None or not _is_enough(matrix, trials, size, timing.delay):
        return Whole(fit, guide.evidence, None, hum.tones, timing)
    swapped = ordering.matching(fit, fit.response_of(matrix))[0] == 1
    return Whole(fit, guide.evidence, own_microphone_matrix(matrix, swapped), hum.tones, timing)


def _best_window(trials: list[_Trial], framed: Callable[[int], Frames], tick: int) -> int:
    costs = {}
    for indices in range(_FIRST_WINDOW, len(_WINDOW_TICKS)), range(_FIRST_WINDOW - 1, -1, -1):
        for index in indices:
            frames = framed(size := round(_WINDOW_TICKS[index] * tick))
            costs[size] = mean(trial.cost(frames, size) for trial in trials) - _LONGER_BONUS * index
            if costs[size] > min(costs.values()):
                break
        if len(trials) == 1 and min(trials[0].costs.values()) > -_TELLING:
            return max(costs)  # the trials have missed a talker of the held-out part, and the weakest filters would win
        if min(costs, key=costs.__getitem__) != _WINDOW_TICKS[_FIRST_WINDOW] * tick:
            break  # longer was better, so shorter will not be
    return min(costs, key=costs.__getitem__)


def _delayed(matrix: np.ndarray, delay: int) -> np.ndarray:
    return np.pad(matrix[..., None].astype(np.float32), ((0, 0), (0, 0), (delay, 0)))


def _is_enough(matrix: np.ndarray, trials: list[_Trial], size: int, delay: int) -> bool:
    """Whether it cancels completely, and codes about as well as the fits at that window `size`."""
    filters = np.pad(_delayed(own_microphone_matrix(matrix), delay), ((0, 0), (0, 0), (0, delay)))
    scores = [trial.judge(filters) for trial in trials]
    lag = mean(score.cost - trial.costs[size] for score, trial in zip(scores, trials, strict=True))
    return lag < _MATRIX_BONUS and any(score.exact for score in scores)


class _Trial:
    """Fits that never see one end of the signal, and are judged on it."""

    def __init__(self, signal: np.ndarray, timing: Timing, fold: int, guide: Guide) -> None:
        self._timing, self._fold, self._references = timing, fold, guide.references
        self.doubts = guidance.doubts(guide.evidence)
        self.fits: dict[int, Iva] = {}  # by window
        self.costs: dict[int, float] = {}
        count, reach = max(1, signal.shape[1] // timing.tick // _HELD_OUT) * timing.tick, 2 * timing.delay
        unseen = padded(signal.T, (signal.shape[1] - count) * fold - reach, count + 2 * reach)
        weights = guide.quarter(fold)[0] + _LEAST_WEIGHT  # speech from another seat would favour the weakest filters
        self._validator = Validator(unseen, timing.rate, range(reach, reach + count), guide.references, weights)

    def cost(self, frames: Frames, size: int) -> float:
        skipped = len(frames.levels) // _HELD_OUT + _OVERLAP // 2
        part = slice(None, -skipped) if self._fold else slice(skipped, None)
        start, grid = self.fits.get(size // 2) or self.fits.get(size * 2), grid_of(size, self._timing.rate)
        fit = self.fits[size] = start.on(grid) if start else Iva(grid, frames.spectra.shape[2], self._references)
        seen = Frames(*(array[part] for array in frames))
        smoothness = 0 if start else _SMOOTHNESS / len(seen.levels)
        fit.improve(seen, _STEPS if start else _FIRST_STEPS, Prior(smoothness, self.doubts))
        self.costs[size] = self.judge(causal_filters(fit, self._timing.delay, _TRIAL_FILTER_STEPS)).cost
        return self.costs[size]

    def judge(self, filters: np.ndarray) -> Score:
        return self._validator.judge(filters, self._timing.delay)


class _Framer:
    """Its frames, at whatever window, all lie in one place: new ones overwrite the last."""

    def __init__(self, signal: np.ndarray, rate: int, guide: Guide, length: int) -> None:
        """The `guide` covers the first `length` frames of `signal`."""
        self._signal, self._rate, self._guide, self._length = signal, rate, guide, length
        sizes = (round(ticks * Timing(rate, 0).tick) for ticks in _WINDOW_TICKS)
        self._room = aligned_zeros(max(math.prod(self._shape(_OVERLAP, size)) for size in sizes))

    def _shape(self, overlap: int, size: int) -> tuple[int, ...]:
        channels, frames = self._signal.shape
        return frames // (size // overlap) + 1, grid_of(size, self._rate).groups, channels, 2, WIDTH

    def frames(self, overlap: int, size: int) -> Frames:
        signal, guide, shape, hop = self._signal, self._guide, self._shape(overlap, size), size // overlap
        spectra, levels = self._room[: math.prod(shape)].reshape(shape), np.zeros(shape[0])
        step = max(_BATCH_SECONDS * self._rate // hop, 1)
        for first in range(0, len(levels), step):
            batch, start = slice(first, first + step), signal.shape[1] % hop + first * hop - size // 2
            audio = padded(signal.T, start, size + (len(levels[batch]) - 1) * hop)
            fill(audio, grid_of(size, self._rate).window, hop, spectra[batch], levels[batch])
        centres = (signal.shape[1] - np.arange(len(levels))[::-1] * hop) * len(guide.weights) // max(self._length, 1)
        weights = guide.weights.take(centres, mode="clip") + _LEAST_WEIGHT
        return leveled(spectra, levels, weights, max(_OVERLAP, _BANG_SECONDS * self._rate // hop))
