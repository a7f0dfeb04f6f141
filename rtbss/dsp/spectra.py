"""Frames of stereo audio as cross-spectra, the form in which the complexity updater remembers them."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import fft

from rtbss.dsp.jit import kernel
from rtbss.dsp.lanes import WIDTH, load, shaped, spread, store, total

_HIGHEST_HZ = 24_000  # nothing is learned about ultrasound; it passes through
_SPEECH_HZ = 8_000  # below it lies nearly all the power that tells when someone speaks
_SPEECH_BANDS = 32
_BAND_GROWTH = 30  # the top band of speech is this many times as wide as the lowest
_WINDOW_POWER = 0.6  # of a sine. Flatter than a sine, a frame holds more of each sound's echo: 0.2 dB better


@dataclass(frozen=True, eq=False)
class Grid:
    """The bins of one window size. Bins come in groups of 16, and groups in bands."""

    size: int
    bin_hz: float
    groups: int
    edges: np.ndarray  # (bands + 1,) in groups
    speech_bands: int
    window: np.ndarray

    @property
    def bins(self) -> int:
        return self.groups * WIDTH


@functools.lru_cache(maxsize=32)
def grid_of(size: int, rate: int) -> Grid:
    group_hz = WIDTH * rate / size
    groups = min(size // 2 // WIDTH, round(_HIGHEST_HZ / group_hz))
    steps = np.arange(2 * _SPEECH_BANDS) / _SPEECH_BANDS
    edges = np.round(_SPEECH_HZ * (_BAND_GROWTH**steps - 1) / (_BAND_GROWTH - 1) / group_hz).astype(np.int64)
    edges = np.unique(edges.clip(max=groups))
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** _WINDOW_POWER
    speech_bands = int(np.count_nonzero(edges[:-1] < round(_SPEECH_HZ / group_hz)))
    return Grid(size, rate / size, groups, edges, speech_bands, window.astype(np.float32))


def low_bins(signals: np.ndarray, bins: int) -> np.ndarray:
    """The first `bins` of the spectrum of each of `signals` (count, samples), where samples is even.

    They are put together from the spectra of every k-th sample: scipy runs four transforms at a time, or else one.
    """
    twiddles = _twiddles(signals.shape[1], bins)
    return _joined(fft.rfft(signals.reshape(len(signals), -1, len(twiddles)).swapaxes(1, 2)), twiddles)


@functools.lru_cache(maxsize=16)
def _twiddles(size: int, bins: int) -> np.ndarray:
    phases = max(k for k in range(2, max(size // (2 * bins), 2) + 1) if size % k == 0)
    return np.exp(-2j * np.pi * np.outer(np.arange(phases), np.arange(bins)) / size).astype(np.complex64)


@kernel
def _joined(parts: np.ndarray, twiddles: np.ndarray) -> np.ndarray:
    spectra, half = np.zeros((len(parts), twiddles.shape[1]), np.complex64), parts.shape[2] - 1
    for signal in range(len(parts)):
        for phase in range(len(twiddles)):
            spectrum, part, turns = spectra[signal], parts[signal, phase], twiddles[phase]
            for f in range(min(half + 1, len(spectrum))):
                spectrum[f] += part[f] * turns[f]
            # Higher bins of a part mirror its lower ones.
            spectrum, part, turns = spectrum[half + 1 :], part[half - 1 :: -1], turns[half + 1 :]
            for f in range(len(spectrum)):
                spectrum[f] += part[f].conjugate() * turns[f]
    return spectra


def cross_spectra(audio: np.ndarray, hop: int, grid: Grid, spectra: np.ndarray, levels: np.ndarray) -> None:
    """Fills `spectra` (frames, groups, 4, 16) and `levels` (frames,) from `audio` (2, samples).

    The last frame ends where the audio does. For spectra u and v, the four parts are |u|², |v|², and the real and
    imaginary parts of u v*. Each frame is divided by its level, so that no input level strains float32.
    """
    frames = np.empty((len(spectra), 2, grid.size), np.float32)
    _cut(audio, hop, grid.window, frames, levels)
    _multiply(low_bins(frames[0], grid.bins)[None] if len(frames) == 1 else fft.rfft(frames), spectra)


@kernel
def _cut(audio: np.ndarray, hop: int, window: np.ndarray, frames: np.ndarray, levels: np.ndarray) -> None:
    size = len(window)
    for t in range(len(frames)):
        start = audio.shape[1] - size - (len(frames) - 1 - t) * hop
        pair = audio[0][start : start + size], audio[1][start : start + size]
        energy = spread(0)
        for samples in pair:
            for n in range(0, size, WIDTH):
                energy += load(samples, (n,)) * load(samples, (n,))
        levels[t] = total(energy)
        scale = 1 / np.sqrt(levels[t]) if levels[t] > 0 else 0
        for channel in range(2):
            for n in range(0, size, WIDTH):
                store(frames, (t, channel, n), load(pair[channel], (n,)) * scale * load(window, (n,)))


@kernel
def _multiply(transforms: np.ndarray, spectra: np.ndarray) -> None:
    spectra = shaped(spectra, (4, WIDTH))
    for t in range(len(spectra)):
        for group in range(spectra.shape[1]):
            left, right = transforms[t, 0, group * WIDTH :], transforms[t, 1, group * WIDTH :]
            parts = spectra[t, group]
            for lane in range(WIDTH):
                u, v = left[lane], right[lane]
                parts[0, lane] = u.real * u.real + u.imag * u.imag
                parts[1, lane] = v.real * v.real + v.imag * v.imag
                parts[2, lane] = u.real * v.real + u.imag * v.imag
                parts[3, lane] = u.imag * v.real - u.real * v.imag
