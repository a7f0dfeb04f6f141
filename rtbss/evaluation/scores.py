"""BSS Eval's SDR and SIR, and SI-SDR, from fast_bss_eval."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from rtbss.errors import RtbssError, optional

_LEAST_FRAMES = 4096  # well over BSS Eval's 512 taps
_MOST_FRAMES = 2_000_000  # at a time, of all outputs together: for two, the library needs 600 bytes a frame
_AUDIBLE = 1e-3  # of a talker's power in their loudest part
_CURVE_SECONDS = 2
_MOST_DB = 120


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
    library = optional("fast_bss_eval", "score").numpy
    found = _audible(outputs.T)
    rows = []
    for microphone in range(images.shape[2]):
        talkers = _audible(images[..., microphone].T)
        try:
            sdr, sir, _, order = library.bss_eval_sources(talkers, found, clamp_db=_MOST_DB)
        except np.linalg.LinAlgError:
            raise RtbssError("the references hold one talker twice: give one for each talker") from None
        si_sdr = -library.si_sdr_loss(found[order], talkers, clamp_db=_MOST_DB, pairwise=True).diagonal()
        rows.append((sdr, sir, si_sdr, order))
    sdr, sir, si_sdr, order = np.stack(rows, 1)  # each (microphones, talkers)
    best = sdr.argmax(0), np.arange(images.shape[1])
    return Scores(sdr[best], sir[best], si_sdr.max(0), order[sdr.sum(1).argmax()].astype(int))


def _audible(signals: np.ndarray) -> np.ndarray:
    """At unit level, over a floor of noise that keeps a silent signal from making the measures undefined."""
    signals = np.nan_to_num(signals.astype(float), posinf=0, neginf=0)
    floor = 1e-8 * np.random.default_rng(0).standard_normal(signals.shape)
    return signals / (signals.std(1, keepdims=True) + 1e-30) + floor
