"""The one-unit algorithm of de la Kethulle de Ryhove, Mukai, Sawada and Makino. Equation numbers are theirs.

One pair of FIR filters w makes one output y, and descends the gradient of y's code length. That gradient is taken
with respect to y first, and carried back to w by correlating with the input: the same sums as in equations 14, 20
and 21, in an order that FFTs can do.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rtbss.errors import RtbssError
from rtbss.runtime.jit import kernel
from rtbss.samples import as_frames, sane
from rtbss.settings import check_choice, check_range, checked_rate

SEGMENT_SECONDS = 0.125  # each has a predictor of its own
FILTER_SECONDS = 0.032  # 256 taps at 8 kHz
STEP = 1e-3
NORMALIZATIONS = ("control-loop", "unconstrained")
# What the paper leaves open:
_ITERATIONS = {"control-loop": 3000, "unconstrained": 700}
_LOOP_GAIN = 0.5
_ALL = slice(None)


class Segments:
    """Input, cut into segments that each carry the samples before them, as spectra (equations 16 and 17)."""

    def __init__(self, length: int, taps: int, capacity: int) -> None:
        self.length, self.taps = length, taps
        self._size = fft.next_fast_len(length + taps, real=True)
        self._spectra = np.zeros((capacity, 2, self._size // 2 + 1), np.complex64)
        self._count = 0

    def add(self, audio: np.ndarray) -> None:
        """Takes the last segment of `audio` (2, samples). When full, it replaces the oldest."""
        self._spectra[self._count % len(self._spectra)] = fft.rfft(audio[:, -(self.length + self.taps) :], self._size)
        self._count += 1

    def gradient(self, filters: np.ndarray, mu: float = 0, chosen: slice = _ALL) -> tuple[float, np.ndarray, float]:
        """Equation 15 as a mean over the `chosen` segments, its gradient (2, taps), and the output's variance."""
        spectra = np.ascontiguousarray(self._spectra[: self._count][chosen])
        outputs = fft.irfft(_filter(spectra, fft.rfft(filters.astype(np.float32), self._size)), self._size)
        cost, variance = _slopes(outputs, self.taps, self.length, mu)
        return cost, fft.irfft(_correlate(spectra, fft.rfft(outputs)), self._size)[:, : self.taps], variance


def initial_filters(taps: int) -> np.ndarray:
    filters = np.zeros((2, taps))
    filters[:, taps // 2] = 1, -1
    return filters


def extract(
    audio: ArrayLike, rate: int, normalization: str = "control-loop", iterations: int | None = None, step: float = STEP
) -> np.ndarray:
    """Filters (2 microphones, taps) whose summed outputs are one talker of `audio` (frames, 2), as published."""
    check_choice("normalization", normalization, NORMALIZATIONS)
    iterations = _ITERATIONS[normalization] if iterations is None else iterations
    check_range("iterations", iterations, 0, 1e9)
    check_range("step", step, 0, 1)
    length, taps = round(SEGMENT_SECONDS * checked_rate(rate)), round(FILTER_SECONDS * rate)
    samples = sane(as_frames(audio)).astype(float)
    difference = (samples[:, 0] - samples[:, 1]).std() if len(samples) >= length else 0
    if not difference:
        raise RtbssError(f"there is nothing to separate: give at least {SEGMENT_SECONDS} s of two different channels")
    # The initial output has the unit variance that the control loop aims at.
    padded = np.pad(samples.T / difference, ((0, 0), (taps, 0)))
    segments = Segments(length, taps, len(samples) // length)
    for stop in range(taps + length, padded.shape[1] + 1, length):
        segments.add(padded[:, :stop])
    filters, variance = initial_filters(taps), 1.0
    for _ in range(int(iterations)):
        # At mu = 1 the cost ignores the output's scale; above it, the scale grows.
        mu = 1 - _LOOP_GAIN * math.log(variance) if normalization == "control-loop" else 0
        _, gradient, variance = segments.gradient(filters, mu)
        filters -= step * gradient
    return filters


@kernel
def _filter(spectra: np.ndarray, response: np.ndarray) -> np.ndarray:
    outputs = np.empty((len(spectra), spectra.shape[2]), np.complex64)
    for i in range(len(spectra)):
        for f in range(spectra.shape[2]):
            outputs[i, f] = response[0, f] * spectra[i, 0, f] + response[1, f] * spectra[i, 1, f]
    return outputs


@kernel
def _correlate(spectra: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The sum over the segments of equation 18."""
    sums = np.zeros(spectra.shape[1:], np.complex64)
    for i in range(len(spectra)):
        for microphone in range(2):
            for f in range(spectra.shape[2]):
                sums[microphone, f] += slopes[i, f] * spectra[i, microphone, f].conjugate()
    return sums


@kernel
def _slopes(outputs: np.ndarray, start: int, length: int, mu: float) -> tuple[float, float]:
    """Replaces each row's segment by the cost's slope along it, and the rest by zeros. Returns cost and variance."""
    variance, cost, slope = 1e-30, 0.0, np.empty(length)
    for row in outputs:
        for sample in row[start : start + length]:
            variance += np.float64(sample) ** 2 / (length * len(outputs))
    for row in outputs:
        y = row[start : start + length]
        cost += segment_cost(y, slope, 1e-9 * variance) / len(outputs)
        for t in range(length):
            y[t] = (slope[t] - mu * y[t] / (variance * length)) / len(outputs)
        row[:start], row[start + length :] = 0, 0
    return cost - mu * np.log(variance) / 2, variance


@kernel
def segment_cost(y: np.ndarray, slope: np.ndarray, silence: float) -> float:
    """Equation 12 for one segment, with a Laplacian G. Writes its derivative by each sample to `slope`."""
    n = len(y)
    gamma_0, gamma_1 = np.float64(y[0]) ** 2 / n + silence, 0.0
    for t in range(1, n):
        gamma_0 += np.float64(y[t]) ** 2 / n
        gamma_1 += np.float64(y[t]) * y[t - 1] / n
    alpha = gamma_1 / gamma_0
    sigma = np.sqrt(gamma_0 - alpha * gamma_1)  # the residual's standard deviation, which the paper calls a variance

    # The first term of equation 14, with the factor 1 / sigma that its print lacks.
    unit, size, lagged = math.sqrt(2) / (sigma * (n - 1)), 0.0, 0.0
    slope[0] = 0
    for t in range(1, n):
        residual = y[t] - alpha * y[t - 1]
        g = math.copysign(unit, residual)
        size += g * residual
        lagged += g * y[t - 1]
        slope[t] = g
        slope[t - 1] -= alpha * g

    # The second and third terms, through the derivatives of sigma (equation 20) and alpha (equation 21).
    by_sigma = (1 - size) / sigma
    by_gamma_0 = by_sigma * (1 + alpha**2) / (2 * sigma) + lagged * alpha / gamma_0
    by_gamma_1 = -by_sigma * alpha / sigma - lagged / gamma_0
    for t in range(n):
        neighbours = (y[t - 1] if t else 0.0) + (y[t + 1] if t + 1 < n else 0.0)
        slope[t] += (2 * by_gamma_0 * y[t] + by_gamma_1 * neighbours) / n
    return math.log(2) / 2 + size + np.log(sigma)
