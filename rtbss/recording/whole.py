"""The complexity fit of a whole signal, with the window that suits it."""

from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np

from rtbss.candidate import Candidate
from rtbss.dsp.hum import HumFilter, without_tones
from rtbss.dsp.spectra import cross_spectra, grid_of
from rtbss.iva.estimator import SURELY_CROSSED, Iva, Prior
from rtbss.iva.filters import causal_filters
from rtbss.iva.source_model import Frames, leveled
from rtbss.iva.validator import Scores, Validator
from rtbss.methods.kma import own_microphone_matrix
from rtbss.runtime.simd import WIDTH, aligned_zeros
from rtbss.timing import Timing

_WINDOW_TICKS = 0.25, 0.5, 1, 2, 4, 8, 16  # 32 ms to 2 s
_FIRST_WINDOW = 3  # the index of the one that finds the talkers most surely
_OVERLAP = 4  # frames to a window
_FIRST_STEPS, _STEPS, _LAST_STEPS = 12, 4, 12
_FILTER_STEPS, _TRIAL_FILTER_STEPS = 14, 2
_SMOOTHNESS = 4.0  # frames' worth, for the first fit
_LOOKAHEAD_TICKS = 4  # a quarter of the longest window
_HELD_OUT = 4  # one part in this many
_BANG_SECONDS = 1
_LEAST_WEIGHT = 1e-3  # so that some frame always counts
_LEAST_TICKS = 8  # a shorter signal is padded
_ONE_FOLD_SECONDS = 30  # from then on one held-out part is enough
# In nats per cell:
_LONGER_BONUS = 0.15  # for each doubling of the window, since the final fit has more frames than the trials
_MATRIX_BONUS = 0.5  # where a matrix is enough, it is far more exact than the cost shows


class Guide(NamedTuple):
    """What is known of the talkers."""

    weights: np.ndarray  # how much each piece of the signal counts; all have one length
    doubts: Sequence[float]  # see `Prior`


_UNGUIDED = Guide(np.ones(1), (0, 0))


class Whole(NamedTuple):
    filters: np.ndarray  # (2 outputs, 2 microphones, taps)
    delay: int  # in frames
    fit: Iva
    exact: bool  # the filters are a matrix
    hum: bool  # they remove it


def fit_whole(
    audio: np.ndarray, rate: int, guide: Guide = _UNGUIDED, like: Iva | None = None, matrix: np.ndarray | None = None
) -> Whole:
    """Filters for all of `audio` (frames, 2) float32. Talkers take the outputs that they have in `like`.

    The window is the one whose fit best codes the first and the last quarter, each left out in turn. A `matrix` is
    taken instead if it codes them nearly as well.
    """
    tick = Timing(rate, 0).tick
    timing = Timing(rate, _LOOKAHEAD_TICKS * tick)
    hum, padded = HumFilter(rate), np.pad(audio, ((0, max(0, _LEAST_TICKS * tick - len(audio))), (0, 0)))
    signal = np.hstack([hum.clean(part) for part in np.array_split(padded, _LEAST_TICKS)])
    trials = [_Trial(signal, timing, fold, guide.doubts) for fold in range(1 + (len(audio) < _ONE_FOLD_SECONDS * rate))]
    frames, costs = {}, {}
    for indices in range(_FIRST_WINDOW, len(_WINDOW_TICKS)), range(_FIRST_WINDOW - 1, -1, -1):
        for index in indices:
            size = round(_WINDOW_TICKS[index] * tick)
            frames[size] = _framed(signal, size, rate, guide, len(audio))
            costs[size] = mean(trial.cost(frames[size], size) for trial in trials) - _LONGER_BONUS * (
                index - _FIRST_WINDOW
            )
            if costs[size] > min(costs.values()):
                break
        if min(costs, key=costs.__getitem__) != _WINDOW_TICKS[_FIRST_WINDOW] * tick:
            break  # longer was better, so shorter will not be
    best = min(costs, key=costs.__getitem__)
    fit = min(trials, key=lambda trial: trial.costs[best]).fits[best]
    fit.improve(frames[best], _LAST_STEPS, Prior(doubts=guide.doubts))
    if _is_crossed(fit, like):
        fit.swap()
    exact = matrix is not None and _is_enough(matrix, trials, best)
    if matrix is not None and exact:
        filters = own_microphone_matrix(matrix, fit.is_opposite(fit.rows_of(matrix))).astype(np.float32)
        filters = np.pad(filters[..., None], ((0, 0), (0, 0), (timing.delay, 0)))
    else:
        filters = causal_filters(fit, timing.delay, _FILTER_STEPS)
    taps = max(filters.shape[-1], 2 * timing.delay)
    return Whole(without_tones(filters, hum.tones, rate, taps), timing.delay, fit, exact, bool(hum.tones))


def _is_enough(matrix: np.ndarray, trials: list["_Trial"], size: int) -> bool:
    """Whether it cancels completely, and codes about as well as the fits at that window `size`."""
    candidate = Candidate("kma", own_microphone_matrix(matrix))
    verdicts = [trial.judge(candidate) for trial in trials]
    lag = mean(
        verdict.heard[candidate].cost - trial.costs[size] for verdict, trial in zip(verdicts, trials, strict=True)
    )
    return lag < _MATRIX_BONUS and any(verdict.is_exact(candidate) for verdict in verdicts)


def _is_crossed(fit: Iva, like: Iva | None) -> bool:
    """Talkers with a microphone each go to their own. Others keep their outputs, or go where they are nearer."""
    crossing = fit.crossing()
    if like is None or abs(crossing) > SURELY_CROSSED:
        return crossing > 0
    return fit.is_opposite(like.rows_on(fit.grid))


class _Trial:
    """Fits that never see one end of the signal, and are judged on it."""

    def __init__(self, signal: np.ndarray, timing: Timing, fold: int, doubts: Sequence[float]) -> None:
        self._timing, self._fold, self._doubts = timing, fold, doubts
        self.fits: dict[int, Iva] = {}  # by window
        self.costs: dict[int, float] = {}
        judged = max(1, signal.shape[1] // timing.tick // _HELD_OUT)
        self._validator = Validator(timing, round(0.75 * _WINDOW_TICKS[-1] * timing.tick), judged)
        # The outputs lag, so the audio that they show ends that much before the audio that is passed.
        stop = (signal.shape[1] if fold else judged * timing.tick) + timing.delay
        length = self._validator.ticks * timing.tick
        self._unseen = np.pad(signal, ((0, 0), (length, timing.delay)))[:, stop : stop + length].copy()

    def cost(self, frames: Frames, size: int) -> float:
        skipped = len(frames.levels) // _HELD_OUT + _OVERLAP // 2
        part = slice(None, -skipped) if self._fold else slice(skipped, None)
        start = self.fits.get(size // 2) or self.fits.get(size * 2)
        fit = self.fits[size] = Iva(grid_of(size, self._timing.rate), start)
        seen = Frames(*(array[part] for array in frames))
        smoothness = 0 if start else _SMOOTHNESS / len(seen.levels)
        fit.improve(seen, _STEPS if start else _FIRST_STEPS, Prior(smoothness, self._doubts))
        candidate = Candidate("complexity", causal_filters(fit, self._timing.delay, _TRIAL_FILTER_STEPS))
        self.costs[size] = self.judge(candidate).heard[candidate].cost
        return self.costs[size]

    def judge(self, candidate: Candidate) -> Scores:
        return self._validator.judge(self._unseen, [candidate])


def _framed(signal: np.ndarray, size: int, rate: int, guide: Guide, length: int) -> Frames:
    grid, hop = grid_of(size, rate), size // _OVERLAP
    padded = np.pad(signal, ((0, 0), (size // 2, size // 2)))
    count = (padded.shape[1] - size) // hop + 1
    spectra, levels = aligned_zeros(count, grid.groups, 4, WIDTH), np.zeros(count)
    cross_spectra(padded, hop, grid, spectra, levels)
    centres = signal.shape[1] - np.arange(count)[::-1] * hop
    weights = guide.weights.take(centres * len(guide.weights) // max(length, 1), mode="clip")
    return leveled(spectra, levels, weights + _LEAST_WEIGHT, max(_OVERLAP, _BANG_SECONDS * rate // hop))
