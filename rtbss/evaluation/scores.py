"""BSS Eval's SDR and SIR (Vincent, Gribonval and Févotte 2006), and SI-SDR.

They need only 512 lags of each correlation (Scheibler 2022), which short transforms give far sooner than whole ones.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import toeplitz
from scipy.optimize import linear_sum_assignment

from rtbss.errors import RtbssError
from rtbss.samples import padded

_TAPS = 512  # of the filter that is forgiven
_BLOCK, _BATCH = 4096, 16  # frames to a transform, and transforms at a time
_LEAST_FRAMES = 8 * _TAPS
_MOST_FRAMES = 2_000_000  # at a time, of all outputs together
_AUDIBLE = 1e-3  # of a talker's power in their loudest part
_CURVE_SECONDS = 2
_LEAST_SHARE = 1e-12  # 120 dB
_LOADING = 1e-14  # keeps a silent or narrow-band talker from making the measures undefined
_SAME = 1 - 1e-9  # a correlation


class Scores(NamedTuple):
    """Each is (talkers,). Figures are in dB."""

    sdr: np.ndarray
    sir: np.ndarray
    si_sdr: np.ndarray
    outputs: np.ndarray  # which one holds each talker


def score(outputs: np.ndarray, images: np.ndarray) -> Scores:
    """`outputs` (frames, outputs) against `images` (frames, talkers, microphones), at the microphone that fits best.

    A long recording gets the mean over equal parts, of those in which all speak.
    """
    if len(outputs) < _LEAST_FRAMES:
        raise RtbssError(f"there are {len(outputs)} frames to score: give at least {_LEAST_FRAMES}")
    found = [scores for scores in _in_parts(outputs, images, math.ceil(outputs.size / _MOST_FRAMES)) if scores]
    if not found:
        raise RtbssError("a talker is silent in the references: score a part in which all speak")
    sdr, sir, si_sdr, _ = np.mean(found, 0)
    return Scores(sdr, sir, si_sdr, np.array(statistics.mode(tuple(one.outputs) for one in found)))


def learning_curve(outputs: np.ndarray, images: np.ndarray, rate: int) -> np.ndarray:
    """(windows, 3): each one's middle in seconds, and its mean SDR and SIR, which are NaN unless all speak."""
    count = max(1, len(outputs) // (_CURVE_SECONDS * rate))
    means = [(one.sdr.mean(), one.sir.mean()) if one else (np.nan, np.nan) for one in _in_parts(outputs, images, count)]
    return np.column_stack([(np.arange(count) + 0.5) * len(outputs) / rate / count, means])


def _in_parts(outputs: np.ndarray, images: np.ndarray, count: int) -> list[Scores | None]:
    parts = list(zip(np.array_split(outputs, count), np.array_split(images, count), strict=True))
    powers = np.array([np.einsum("ftm,ftm->t", images, images, dtype=float) for _, images in parts])
    all_speak = (powers > _AUDIBLE * powers.max(0)).all(1)
    return [_score(*part) if wanted else None for part, wanted in zip(parts, all_speak, strict=True)]


def _score(outputs: np.ndarray, images: np.ndarray) -> Scores:
    (_, talkers, microphones), count = images.shape, outputs.shape[1]
    signals = np.vstack([_standard(outputs), _standard(images.transpose(0, 2, 1).reshape(len(images), -1))])
    lagged, rows = _correlations(signals), []
    for microphone in range(microphones):
        own = slice(count + microphone * talkers, count + (microphone + 1) * talkers)
        # Shares of each output: that each talker explains through a filter, of what all do, and with no filter.
        among, toward = lagged[own, own], lagged[own, :count]
        single = np.array([_explained(among[k : k + 1, k : k + 1], toward[k : k + 1]) for k in range(talkers)])
        sdr, sir, si_sdr = map(_decibels, (single, single / _explained(among, toward), toward[..., 0] ** 2))
        chosen = linear_sum_assignment(sir, maximize=True)
        rows.append((sdr[chosen], sir[chosen], si_sdr[chosen], chosen[1]))
        if (abs(among[..., 0]) > _SAME).sum() > talkers:
            raise RtbssError("the references hold one talker twice: give one for each talker")
    sdr, sir, si_sdr, order = np.stack(rows, 1)  # each (microphones, talkers)
    best = sdr.argmax(0), np.arange(talkers)
    return Scores(sdr[best], sir[best], si_sdr.max(0), order[sdr.sum(1).argmax()].astype(int))


def _standard(frames: np.ndarray) -> np.ndarray:
    """(signals, frames), each with an energy of 1 unless it is silent."""
    signals = frames.T.astype(float, order="C")
    signals[~np.isfinite(signals)] = 0
    return signals / (np.sqrt(np.vecdot(signals, signals))[:, None] + 1e-150)


def _correlations(signals: np.ndarray) -> np.ndarray:
    """(signals, signals, lags): the sum of the first times the second, taken that much later."""
    step, sums = _BLOCK - _TAPS, np.zeros((_BLOCK // 2 + 1, len(signals), len(signals)), complex)
    for start in range(0, signals.shape[1], _BATCH * step):
        blocks = sliding_window_view(padded(signals.T, start, _BATCH * step + _TAPS), _BLOCK, 1)[:, ::step]
        earlier, later = fft.rfft(blocks[..., :step], _BLOCK).conj(), fft.rfft(blocks)
        sums += earlier.transpose(2, 0, 1).copy() @ later.transpose(2, 1, 0).copy()
    return fft.irfft(sums, axis=0)[:_TAPS].transpose(1, 2, 0)


def _explained(among: np.ndarray, toward: np.ndarray) -> np.ndarray:
    """The energy of each output's projection on the delayed talkers, from their correlations."""
    talkers = range(len(among))
    gram = np.block([[toeplitz(among[j, k], among[k, j]) for k in talkers] for j in talkers])
    gram[np.diag_indices_from(gram)] += _LOADING
    products = toward.transpose(0, 2, 1).reshape(len(gram), -1)
    return (products * np.linalg.solve(gram, products)).sum(0) + 1e-30


def _decibels(share: np.ndarray) -> np.ndarray:
    share = share.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    return 10 * np.log10(share / (1 - share))
