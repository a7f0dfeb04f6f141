"""BSS Eval's SDR and SIR, and SI-SDR, from fast_bss_eval."""

from typing import NamedTuple

import numpy as np

from rtbss.errors import RtbssError, optional

_LEAST_FRAMES = 4096  # well over BSS Eval's 512 taps
_MOST_DB = 120


class Scores(NamedTuple):
    """Each is (2 talkers,). Figures are in dB."""

    sdr: np.ndarray
    sir: np.ndarray
    si_sdr: np.ndarray
    outputs: np.ndarray  # which one holds each talker


def score(outputs: np.ndarray, images: np.ndarray) -> Scores:
    """`outputs` (frames, 2) against `images` (frames, 2 talkers, microphones), at the microphone that fits best."""
    library = optional("fast_bss_eval", "score").numpy
    if len(outputs) < _LEAST_FRAMES:
        raise RtbssError(f"there are {len(outputs)} frames to score: give at least {_LEAST_FRAMES}")
    if not images.any((0, 2)).all():
        raise RtbssError("a talker is silent in the references: score a part in which both speak")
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
    best = sdr.argmax(0), (0, 1)
    return Scores(sdr[best], sir[best], si_sdr.max(0), order[sdr.sum(1).argmax()].astype(int))


def _audible(signals: np.ndarray) -> np.ndarray:
    """At unit level, over a floor of noise that keeps a silent signal from making the measures undefined."""
    signals = np.nan_to_num(signals.astype(float), posinf=0, neginf=0)
    floor = 1e-8 * np.random.default_rng(0).standard_normal(signals.shape)
    return signals / (signals.std(1, keepdims=True) + 1e-30) + floor
