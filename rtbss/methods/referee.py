"""Scores offers by the code length of audio that they have not been fitted to. Only 0 to 4 kHz is judged."""

import math
from collections import deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import fft

from rtbss.dsp.jit import kernel
from rtbss.dsp.spectra import low_bins
from rtbss.methods.rows import squared
from rtbss.offer import INPUT, Offer
from rtbss.timing import Timing

_TICK = 1024  # samples of one tick at the referee's own rate, about 8 kHz
_FRAME = 256  # 32 ms
_HOP = _FRAME // 2
BANDS = 32  # of 125 Hz
BAND_BINS = _FRAME // 2 // BANDS
_WINDOW = (np.sin(np.pi * np.arange(_FRAME) / _FRAME) ** 2).astype(np.float32)
_QUIET = 0.3  # cells this far under the mean count half, or hiss would decide
_PAUSE = 0.1  # a tick this far under the usual level counts half
_USUAL_TICKS = 24
_CANCELLED = 0.06  # 12 dB under the microphone
_DEEPEST = 1e-3  # cancelling by more than 30 dB earns nothing, so it cannot outweigh harm to the talker


class Hearing(NamedTuple):
    """One offer's outputs over one tick."""

    cells: np.ndarray  # (2 outputs, frames, bands): power
    bins: np.ndarray  # (4, bins): cross-spectra, summed over the frames
    cost: float  # code length, in nats per loud cell, less the untouched input's
    cancelled: np.ndarray  # (2 outputs,): the share of loud cells in which the output has cancelled whoever speaks


class Verdict(NamedTuple):
    heard: dict[Offer, Hearing]
    weights: np.ndarray  # (frames, bands), summing to 1: how much each cell counts
    activity: float  # from 0 to 1: how much the tick counts


class Referee:
    def __init__(self, timing: Timing, taps: int, judged_ticks: int = 1) -> None:
        """For offers of at most `taps`."""
        self._frames = judged_ticks * _TICK // _HOP
        self.ticks = fft.next_fast_len(judged_ticks + math.ceil(taps / timing.tick + 0.25), real=True)  # that it needs
        self._size, self._bins = self.ticks * timing.tick, self.ticks * _TICK // 2
        bins = np.arange(self._bins)
        self._delay = np.exp(-2j * np.pi * bins * timing.delay / self._size).astype(np.complex64)
        # Hum and offsets go, and the band's upper edge is soft so that it does not ring.
        hz = bins * timing.rate / self._size
        self._band = (((hz - 70) / 60).clip(0, 1) * ((self._bins - bins) / (self._bins / 32)).clip(0, 1)).astype("f")
        self._responses: WeakKeyDictionary[Offer, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()
        self._levels: deque[float] = deque(maxlen=_USUAL_TICKS)

    def judge(self, audio: np.ndarray, offers: list[Offer]) -> Verdict:
        """What the untouched input and each offer make of the last tick of `audio` (2, samples)."""
        offers = [INPUT, *offers]
        heard = low_bins(audio, self._bins)
        outputs = np.empty((len(offers), 2, self._bins + 1), np.complex64)
        scale = _band_limit(heard, self._band)
        volumes = np.empty((len(offers), BANDS))
        for number, offer in enumerate(offers):
            response, volumes[number] = self._response(offer)
            _filter(response, heard, outputs[number])
        cells, bins = _powers(
            fft.rfft(_last_frames(fft.irfft(outputs, overwrite_x=True), _WINDOW, self._frames)), 1 / scale**2
        )
        weights, costs, cancelled, level = _code_lengths(cells, volumes)
        self._levels.append(level)
        activity = level / (level + _PAUSE * sum(self._levels) / len(self._levels))
        hearings = map(Hearing, cells, bins, costs.tolist(), cancelled)
        return Verdict(dict(zip(offers, hearings, strict=True)), weights, activity)

    def _response(self, offer: Offer) -> tuple[np.ndarray, np.ndarray]:
        if offer not in self._responses:
            if offer.filters.ndim == 2:
                response = offer.filters.astype(np.complex64)[..., None] * self._delay
            else:
                response = np.zeros((4, self._size), np.float32)
                response[:, : offer.filters.shape[-1]] = offer.filters.reshape(4, -1)
                response = low_bins(response, self._bins).reshape(2, 2, -1)
            self._responses[offer] = response, _volumes(response)
        return self._responses[offer]


@kernel
def _band_limit(heard: np.ndarray, band: np.ndarray) -> float:
    """Also brings `heard` to a level that suits float32, and returns the factor."""
    power = 1e-60
    for microphone in range(2):
        for f in range(len(band)):
            power += (np.float64(heard[microphone, f].real) * band[f]) ** 2
    scale = 1 / np.sqrt(power)
    for microphone in range(2):
        for f in range(len(band)):
            heard[microphone, f] *= band[f] * np.float32(scale)
    return scale


@kernel
def _volumes(response: np.ndarray) -> np.ndarray:
    """Each band's mean log |det|²."""
    width, volumes = response.shape[2] // BANDS, np.zeros(BANDS)
    for start in range(0, response.shape[2], 16):  # one logarithm serves a product of 16
        product = 1.0
        for f in range(start, start + 16):
            volume = squared(response[0, 0, f] * response[1, 1, f] - response[0, 1, f] * response[1, 0, f])
            product *= min(volume + 1e-12, 1e12)
        volumes[start // width] += np.log(product) / width
    return volumes


@kernel
def _filter(response: np.ndarray, heard: np.ndarray, output: np.ndarray) -> None:
    for k in range(2):
        for f in range(response.shape[2]):
            output[k, f] = response[k, 0, f] * heard[0, f] + response[k, 1, f] * heard[1, f]
        output[k, -1] = 0


@kernel
def _last_frames(signals: np.ndarray, window: np.ndarray, count: int) -> np.ndarray:
    frames = np.empty((len(signals), 2, count, _FRAME), np.float32)
    for offer in range(len(signals)):
        for k in range(2):
            for t in range(count):
                samples, frame = signals[offer, k, signals.shape[2] - (count + 1 - t) * _HOP :], frames[offer, k, t]
                for n in range(_FRAME):
                    frame[n] = samples[n] * window[n]
    return frames


@kernel
def _powers(spectra: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    cells = np.full((len(spectra), 2, spectra.shape[2], BANDS), 1e-18 * scale)
    bins = np.zeros((len(spectra), 4, BANDS * BAND_BINS))
    for offer in range(len(spectra)):
        for t in range(spectra.shape[2]):
            for f in range(BANDS * BAND_BINS):
                u, v = spectra[offer, 0, t, f], spectra[offer, 1, t, f]
                uu, vv, uv = squared(u) * scale, squared(v) * scale, u * v.conjugate()
                cells[offer, 0, t, f // BAND_BINS] += uu
                cells[offer, 1, t, f // BAND_BINS] += vv
                bins[offer, 0, f] += uu
                bins[offer, 1, f] += vv
                bins[offer, 2, f] += uv.real * scale
                bins[offer, 3, f] += uv.imag * scale
    return cells, bins


@kernel
def _code_lengths(cells: np.ndarray, volumes: np.ndarray) -> tuple:
    """The cells' weights, each offer's cost and cancelled shares, and the level. The first offer is the input."""
    first, second = cells[0, 0].mean(), cells[0, 1].mean()
    weights, costs, cancelled = np.empty(cells.shape[2:]), np.zeros(len(cells)), np.zeros((len(cells), 2))
    for t in range(len(weights)):
        for band in range(BANDS):
            u, v = cells[0, 0, t, band], cells[0, 1, t, band]
            power = (u / first + v / second) / 2  # whichever microphone has the higher gain
            weights[t, band] = power / (power + _QUIET)
            for offer in range(1, len(cells)):
                kept = cells[offer, 0, t, band] / u, cells[offer, 1, t, band] / v
                change = np.log((kept[0] + _DEEPEST) * (kept[1] + _DEEPEST))
                costs[offer] += weights[t, band] * (change - volumes[offer, band])
                for k in range(2):
                    cancelled[offer, k] += weights[t, band] * (kept[k] < _CANCELLED)
    scale = 1 / weights.sum()
    return weights * scale, costs * scale, cancelled * scale, np.sqrt(first * second)
