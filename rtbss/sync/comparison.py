"""Two tracks side by side, as cross-spectra. A lag is the other track's time less the reference's, in seconds."""

import math
from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft

from rtbss.dsp.delays import summit
from rtbss.dsp.stft import hann, stft
from rtbss.runtime.simd import WIDTH
from rtbss.samples import Audio, padded

RATE = 8_000  # all that is compared lies under 4 kHz
FRAME, HOP = 2048, 1024
BINS = FRAME // 2
HZ = np.arange(BINS, dtype=np.float32) * RATE / FRAME
_BAND = ((HZ - 80) / 80).clip(0, 1) * ((3600 - HZ) / 400).clip(0, 1)
_MARGIN = 64  # samples in which the resampler settles


class Track(NamedTuple):
    audio: Audio
    rate: int
    channel: int = 0

    @property
    def seconds(self) -> float:
        return len(self.audio) / self.rate

    def low(self, start: int, count: int) -> np.ndarray:
        """Those samples at `RATE`, with silence around the track."""
        unit = RATE // math.gcd(RATE, self.rate)  # samples after which both rates meet
        first = (start - _MARGIN) // unit * unit
        frames = math.ceil((start + count + _MARGIN - first) * self.rate / RATE)
        samples = padded(self.audio, first * self.rate // RATE, frames, self.channel)
        return (samples if self.rate == RATE else soxr.resample(samples, self.rate, RATE, "LQ"))[start - first :][
            :count
        ]


class Frames(NamedTuple):
    cross: np.ndarray  # (frames, BINS): the other's spectrum times the conjugate of the reference's
    powers: np.ndarray  # (reference | other, frames, BINS)
    peaks: np.ndarray  # by which each was divided, or the quieter would drown in the other's rounding

    @property
    def coherence(self) -> np.ndarray:
        sizes = np.sqrt(self.powers.sum(1)) + np.float32(1e-15)
        return self.cross.sum(0) / sizes[0] / sizes[1] * _BAND

    @property
    def phases(self) -> np.ndarray:
        return self.cross / (abs(self.cross) + np.float32(1e-25)) * _BAND


def compare(reference: Track, other: Track, start: int, count: int, lag: float, drift: float) -> Frames:
    """`count` frames from the reference's sample `start` on, with the `lag` at their centre and the `drift` undone."""
    length, whole = FRAME + (count - 1) * HOP, round(lag * RATE)
    pair = np.array([reference.low(start, length), other.low(start + whole, length)])
    pair /= (peaks := abs(pair).max(1, keepdims=True) + np.float32(1e-30))
    parts, levels = stft(pair, hann(FRAME), HOP, BINS // WIDTH)
    first, second = (parts[..., 0, :] + 1j * parts[..., 1, :]).transpose(2, 0, 1, 3).reshape(2, count, BINS)
    weights, lags = levels.astype(np.float32)[:, None], lag - whole / RATE + drift * frame_times(count)
    return Frames(
        second * first.conj() * weights * turn(lags[:, None]),
        np.array([abs(first), abs(second)]) ** 2 * weights,
        peaks[:, 0],
    )


def frame_times(count: int) -> np.ndarray:
    """From the centre of them all."""
    return (np.arange(count) - (count - 1) / 2) * HOP / RATE


def turn(lag: float | np.ndarray) -> np.ndarray:
    """The factor that takes a lag out of a cross-spectrum."""
    angles = np.float32(2 * np.pi * np.asarray(lag)) * HZ
    return np.cos(angles) + 1j * np.sin(angles)


def by_lag(cross: np.ndarray, finer: int = 1) -> np.ndarray:
    """The correlation over its RMS, at `finer` times the rate, with a lag of 0 in the middle."""
    matches = fft.fftshift(fft.irfft(cross, finer * FRAME))
    return matches / (matches.std() + np.float32(1e-30))


def peak(matches: np.ndarray, within: float = np.inf) -> tuple[float, float]:
    """The lag and the height of the highest of `by_lag`'s matches, `within` so many seconds."""
    middle, rate = len(matches) // 2, len(matches) / FRAME * RATE
    reach = round(min(within * rate, middle - 2))
    best = middle - reach + int(matches[middle - reach : middle + reach + 1].argmax())
    return (summit(matches, best) - middle) / rate, float(matches[best])
