"""Frames of stereo audio as cross-spectra, the form in which the complexity updater remembers them."""

import functools
from dataclasses import dataclass

import numpy as np

from rtbss.dsp.fourier import spectra_of
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, shaped, spread, store, total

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


def cross_spectra(audio: np.ndarray, hop: int, grid: Grid, spectra: np.ndarray, levels: np.ndarray) -> None:
    """Fills `spectra` (frames, groups, 4, 16) and `levels` (frames,) from `audio` (2, samples).

    The last frame ends where the audio does. For spectra u and v, the four parts are |u|², |v|², and the real and
    imaginary parts of u v*. Each frame is divided by its level, so that no input level strains float32.
    """
    _cross_spectra(audio, hop, grid.window, spectra, levels)


@kernel
def _cross_spectra(audio: np.ndarray, hop: int, window: np.ndarray, spectra: np.ndarray, levels: np.ndarray) -> None:
    size, spectra, frame = len(window), shaped(spectra, (4, WIDTH)), np.empty((1, 2, len(window)), np.float32)
    for t in range(len(spectra)):
        start = audio.shape[1] - size - (len(spectra) - 1 - t) * hop
        pair = audio[0][start : start + size], audio[1][start : start + size]
        energy = spread(0)
        for samples in pair:
            for n in range(0, size, WIDTH):
                energy += load(samples, (n,)) * load(samples, (n,))
        levels[t] = total(energy)
        scale = 1 / np.sqrt(levels[t]) if levels[t] > 0 else 0
        for channel in range(2):
            for n in range(0, size, WIDTH):
                store(frame, (0, channel, n), load(pair[channel], (n,)) * scale * load(window, (n,)))
        both = spectra_of(frame, size, spectra.shape[1] * WIDTH)
        left, right = both[0, 0], both[0, 1]
        for group in range(spectra.shape[1]):
            for lane in range(WIDTH):
                u, v = left[np.uint64(group * WIDTH + lane)], right[np.uint64(group * WIDTH + lane)]
                spectra[t, group, 0, lane] = u.real * u.real + u.imag * u.imag
                spectra[t, group, 1, lane] = v.real * v.real + v.imag * v.imag
                spectra[t, group, 2, lane] = u.real * v.real + u.imag * v.imag
                spectra[t, group, 3, lane] = u.imag * v.real - u.real * v.imag
