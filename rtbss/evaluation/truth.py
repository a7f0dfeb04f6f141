"""The true SIR of a running separator: each talker alone, through the filters that it applies."""

import functools
import itertools
from collections import deque

import numpy as np

from rtbss.dsp.convolution import convolved
from rtbss.dsp.meters import Decibels
from rtbss.text import decibels
lazy from rtbss.separator import Separator

_STEP_SECONDS = 0.25
_RECENT_SECONDS = 4  # as for the blind estimate
_SUMMARY_SECONDS = 10
_HEARD = 1e-4  # of the loudest talker's energy


def microphones(separator: Separator) -> np.ndarray:
    """Filters that give each output its microphone."""
    return np.equal.outer(np.array(separator.status().microphones), range(separator.microphones)).astype(np.float32)[
        ..., None
    ]


def energies(filters: np.ndarray, images: np.ndarray, start: int, stop: int) -> np.ndarray:
    """(outputs, talkers) over frames `start` to `stop`, for `images` (frames, talkers, microphones)."""
    outputs = (convolved(filters, image, start, stop - start) for image in images.transpose(1, 2, 0))
    return np.transpose([np.square(one, dtype=float).sum(1) for one in outputs])


def sir_db(energy: np.ndarray) -> Decibels:
    """Of each output, for whichever talker suits it, from `energies`. None unless they and another were heard."""
    heard = energy[:, energy.sum(0) > _HEARD * energy.max()]
    ratios, talkers = 10 * np.log10((heard + 1e-30) / (heard.sum(1, keepdims=True) - heard + 1e-30)), heard.shape[1]
    if not 2 <= talkers <= len(energy):
        return (None,) * len(energy) if talkers < 2 else tuple(ratios.max(1).tolist())
    choices = _choices(len(energy), talkers)
    best = choices[ratios[choices, np.arange(talkers)].sum(1).argmax()]
    return tuple(
        map(dict(zip(best.tolist(), ratios[best, np.arange(talkers)].tolist(), strict=True)).get, range(len(energy)))
    )


@functools.cache
def _choices(outputs: int, talkers: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(outputs), talkers)))


class TrueSir:
    def __init__(self, images: np.ndarray, rate: int) -> None:
        self._images, self._step, self._done = images, round(_STEP_SECONDS * rate), 0
        self._steps: deque[np.ndarray] = deque(maxlen=round(_SUMMARY_SECONDS / _STEP_SECONDS))  # before and after
        self.recent: Decibels = ()

    def follow(self, frames: int, separator: Separator) -> None:
        """Call it as the separator works through the mixture."""
        while self._done + self._step <= min(frames, len(self._images)):
            span = self._done, self._done + self._step
            both = microphones(separator), separator.status().filters
            self._steps.append(np.array([energies(filters, self._images, *span) for filters in both]))
            self._done += self._step
            _, after = np.sum(list(self._steps)[-round(_RECENT_SECONDS / _STEP_SECONDS) :], 0)
            self.recent = sir_db(after)

    def summary(self) -> str:
        if not self._steps or not any(sir_db(np.sum(self._steps, 0)[0])):
            return "The true SIR is not known: the references do not have two talkers in the last seconds."
        before, after = (" / ".join(map(decibels, sir_db(energy))) for energy in np.sum(self._steps, 0))
        seconds = len(self._steps) * _STEP_SECONDS
        return f"True SIR over the last {seconds:.0f} s: {before} dB before, {after} dB after."
