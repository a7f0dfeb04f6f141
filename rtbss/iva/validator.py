"""Scores filters by the code length of audio that they have not been fitted to. Only 0 to 4 kHz is judged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft

from rtbss.dsp.convolution import convolved
from rtbss.dsp.stft import spectrogram
from rtbss.iva.source_model import QUIET

_RATE = 8_000
_FRAME = 256  # 32 ms
_BANDS = 32  # of 125 Hz. The lowest, with hum and offsets, is left out
_VOLUME_BINS = 2048  # at which the determinant is taken
_EXACT = 2e-3  # of a microphone's power; with any echo, a matrix leaves more
_DEEPEST = 1e-3  # cancelling by more than 30 dB earns nothing, so it cannot outweigh harm to the talker


class Score(NamedTuple):
    cost: float  # in nats for each loud cell, less that of the microphones as they are
    exact: bool  # an output has cancelled a talker completely, in some frame


class Validator:
    def __init__(
        self, audio: np.ndarray, rate: int, judged: range, references: Sequence[int], weights: np.ndarray
    ) -> None:
        """For the `judged` frames of `audio` (microphones, frames), which should reach past them as far as filters.

        `weights` say how much each of so many equal parts of them counts.
        """
        self._ratio, self._references = _RATE / rate, list(references)
        self._audio = self._resampled(audio / (abs(audio).max() + np.float32(1e-30)))
        self._start, self._count = round(judged.start * self._ratio), round(len(judged) * self._ratio)
        self._cells = _cells(self._audio[self._references, self._start : self._start + self._count])
        power = (self._cells / self._cells.mean((1, 2), keepdims=True)).mean(0)  # whatever each microphone's gain
        self._weights = power / (power + QUIET) * weights[np.arange(len(power)) * len(weights) // len(power), None]

    def judge(self, filters: np.ndarray, delay: int) -> Score:
        """`filters` (talkers, microphones, taps) have that `delay` in them."""
        filters = self._resampled(filters.reshape(-1, filters.shape[-1])).reshape(*filters.shape[:2], -1)
        filters /= np.float32(self._ratio)
        cells = _cells(convolved(filters, self._audio, self._start + round(delay * self._ratio), self._count))
        costs = np.log(cells / self._cells + _DEEPEST).sum(0) - self._volumes(filters)
        exact = (cells.sum(2) < _EXACT * self._cells.sum(2)).any()
        return Score(float((costs * self._weights).sum() / self._weights.sum()), bool(exact))

    def _resampled(self, signals: np.ndarray) -> np.ndarray:
        return signals.copy() if self._ratio == 1 else soxr.resample(signals.T, 1, self._ratio, "MQ").T.copy()

    def _volumes(self, filters: np.ndarray) -> np.ndarray:
        """Each band's mean log |det|². The outputs stand in for their own microphones, and the others stay."""
        stride = -(-filters.shape[-1] // (2 * _VOLUME_BINS))
        response = fft.rfft(filters[:, self._references], 2 * _VOLUME_BINS * stride)[..., :-1:stride]
        volumes = abs(np.linalg.det(response.transpose(2, 0, 1).astype(complex))) ** 2
        return np.log(volumes + 1e-12).reshape(_BANDS, -1).mean(1)[1:-1]


def _cells(audio: np.ndarray) -> np.ndarray:
    """(channels, frames, bands), without the top band either, in which the resampler's edge lies."""
    powers = spectrogram(audio, _FRAME, _FRAME // 2, _FRAME // 2)
    return np.einsum("ctbf->ctb", powers.reshape(*powers.shape[:2], _BANDS, -1))[..., 1:-1] + 1e-18
