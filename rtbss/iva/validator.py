"""Scores candidates by the code length of audio that they have not been fitted to. Only 0 to 4 kHz is judged."""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import fft

from rtbss.candidate import INPUT, Candidate
from rtbss.dsp.fourier import pack, spectra_of, transform
from rtbss.iva.demixing import squared
from rtbss.runtime.jit import kernel, summing
from rtbss.timing import Timing

_TICK = 1024  # samples of one tick at the validator's own rate, about 8 kHz
_FRAME = 256  # 32 ms
_HOP = _FRAME // 2
BANDS = 32  # of 125 Hz
BAND_BINS = _FRAME // 2 // BANDS
_WINDOW = (np.sin(np.pi * np.arange(_FRAME) / _FRAME) ** 2).astype(np.float32)
_QUIET = 0.3  # cells this far under the mean count half, or hiss would decide
_EXACT = 2e-3  # of a microphone's power; with any echo, a matrix leaves more
_DEEPEST = 1e-3  # cancelling by more than 30 dB earns nothing, so it cannot outweigh harm to the talker


class Hearing(NamedTuple):
    """One candidate's outputs over one tick."""

    cells: np.ndarray  # (2 outputs, frames, bands): power
    cost: float  # code length, in nats per loud cell, less the untouched input's


class Scores(NamedTuple):
    heard: dict[Candidate, Hearing]

    def is_exact(self, candidate: Candidate) -> bool:
        """Whether an output has cancelled a talker completely, in some frame."""
        return bool((self.heard[candidate].cells.sum(2) < _EXACT * self.heard[INPUT].cells.sum(2)).any())


class Validator:
    def __init__(self, timing: Timing, taps: int, judged_ticks: int = 1) -> None:
        """For candidates of at most `taps`."""
        self._frames = judged_ticks * _TICK // _HOP
        self.ticks = fft.next_fast_len(judged_ticks + math.ceil(taps / timing.tick + 0.25), real=True)  # that it needs
        self._size, self._bins = self.ticks * timing.tick, self.ticks * _TICK // 2
        bins = np.arange(self._bins)
        self._delay = np.exp(-2j * np.pi * bins * timing.delay / self._size).astype(np.complex64)
        # Hum and offsets go, and the band's upper edge is soft so that it does not ring.
        hz = bins * timing.rate / self._size
        self._band = (((hz - 70) / 60).clip(0, 1) * ((self._bins - bins) / (self._bins / 32)).clip(0, 1)).astype("f")
        self._responses: WeakKeyDictionary[Candidate, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()

    def judge(self, audio: np.ndarray, candidates: list[Candidate]) -> Scores:
        """What the untouched input and each candidate make of the last tick of `audio` (2, samples)."""
        candidates = [INPUT, *candidates]
        responses, volumes = zip(*map(self._response, candidates), strict=True)
        heard, scale = _band_limited(audio, self._band)
        cells = np.empty((len(candidates), 2, self._frames, BANDS))
        for number, response in enumerate(responses):
            _measure_cells(response, heard, 1 / scale**2, cells[number])
        hearings = map(Hearing, cells, _code_lengths(cells, np.array(volumes)).tolist())
        return Scores(dict(zip(candidates, hearings, strict=True)))

    def _response(self, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
        if candidate not in self._responses:
            if candidate.filters.ndim == 2:
                response = candidate.filters.astype(np.complex64)[..., None] * self._delay
            else:
                response = spectra_of(np.ascontiguousarray(candidate.filters, np.float32), self._size, self._bins)
            self._responses[candidate] = response, _volumes(response)
        return self._responses[candidate]


@summing
def _band_limited(audio: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, float]:
    """The spectra (2, bins), at a level that suits float32, and the factor that took."""
    heard, power = spectra_of(audio.reshape(1, 2, -1), audio.shape[1], len(band))[0], 1e-60
    for microphone in range(2):
        for f in range(len(band)):
            power += (np.float64(heard[microphone, f].real) * band[f]) ** 2
    scale = 1 / np.sqrt(power)
    for microphone in range(2):
        for f in range(len(band)):
            heard[microphone, f] *= band[f] * np.float32(scale)
    return heard, scale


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
def _measure_cells(response: np.ndarray, heard: np.ndarray, scale: float, cells: np.ndarray) -> None:
    """Fills in one candidate's `cells`, as in `Hearing`."""
    outputs, count = np.empty((1, 2, heard.shape[1]), np.complex64), cells.shape[1]
    for k in range(2):
        for f in range(heard.shape[1]):
            outputs[0, k, f] = response[k, 0, f] * heard[0, f] + response[k, 1, f] * heard[1, f]
    signal, frames = pack(outputs, 2 * heard.shape[1]), np.empty((count, 2, _FRAME), np.float32)
    transform(signal, signal, False)
    for t in range(count):
        samples = signal[0, signal.shape[1] - (count + 1 - t) * _HOP :]
        for n in range(_FRAME):
            frames[t, 0, n], frames[t, 1, n] = samples[n].real * _WINDOW[n], samples[n].imag * _WINDOW[n]
    spectra = spectra_of(frames, _FRAME, BANDS * BAND_BINS)
    for t in range(count):
        for k in range(2):
            for band in range(BANDS):
                power = np.float32(1e-18)
                for f in range(BAND_BINS):
                    power += squared(spectra[t, k, band * BAND_BINS + f])
                cells[k, t, band] = power * scale


@kernel
def _code_lengths(cells: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Each candidate's cost. The first candidate is the input."""
    first, second = cells[0, 0].mean(), cells[0, 1].mean()
    weights, costs = np.empty(cells.shape[2:]), np.zeros(len(cells))
    for t in range(len(weights)):
        for band in range(BANDS):
            u, v = cells[0, 0, t, band], cells[0, 1, t, band]
            power = (u / first + v / second) / 2  # whichever microphone has the higher gain
            weights[t, band] = power / (power + _QUIET)
            for candidate in range(1, len(cells)):
                kept = cells[candidate, 0, t, band] / u, cells[candidate, 1, t, band] / v
                change = np.log((kept[0] + _DEEPEST) * (kept[1] + _DEEPEST))
                costs[candidate] += weights[t, band] * (change - volumes[candidate, band])
    return costs / weights.sum()
