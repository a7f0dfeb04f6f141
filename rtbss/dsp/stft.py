"""The short-time Fourier transform: the one place where audio is cut into frames."""

import functools
from dataclasses import dataclass

import numpy as np

from rtbss.dsp.fourier import transform, unpacked
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, spread, store, store_complex, total

_HIGHEST_HZ = 16_000  # speech has next to nothing above it, so the filters pass that through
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


def stft(audio: np.ndarray, window: np.ndarray, hop: int, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The spectra and levels of `fill`, for all the frames that `audio` holds."""
    count = max((audio.shape[1] - len(window)) // hop + 1, 0)
    spectra, levels = aligned_zeros(count, groups, len(audio), 2, WIDTH), np.zeros(count)
    fill(np.ascontiguousarray(audio, np.float32), window, hop, spectra, levels)
    return spectra, levels


def spectrogram(audio: np.ndarray, size: int, hop: int, bins: int) -> np.ndarray:
    """(channels, frames, bins): the power of `audio` (channels, samples) in a Hann window."""
    spectra, levels = stft(audio, hann(size), hop, -(-bins // WIDTH))
    powers = np.einsum("tgcpl,tgcpl->ctgl", spectra, spectra)
    return powers.reshape(*powers.shape[:2], spectra.shape[1] * WIDTH)[..., :bins] * levels[:, None]


@functools.lru_cache(maxsize=8)
def hann(size: int) -> np.ndarray:
    return (np.sin(np.pi * np.arange(size) / size) ** 2).astype(np.float32)


@kernel
def fill(audio: np.ndarray, window: np.ndarray, hop: int, spectra: np.ndarray, levels: np.ndarray) -> None:
    """Sets `spectra` (frames, groups, channels, real | imaginary, 16) from `audio` (channels, samples).

    The last frame ends where the audio does. Each is divided by the root of its energy, which goes to `levels`, so
    that no input level strains float32.
    """
    size, last = len(window), len(audio) - 1
    pairs = np.empty((last // 2 + 1, size + WIDTH), np.complex64)
    for t in range(len(spectra)):
        start, energy = audio.shape[1] - size - (len(spectra) - 1 - t) * hop, spread(0)
        for channel in range(len(audio)):
            for n in range(start, start + size, WIDTH):
                energy += load(audio, (channel, n)) * load(audio, (channel, n))
        levels[t] = total(energy)
        scale = 1 / np.sqrt(levels[t]) if levels[t] > 0 else 0
        for pair in range(len(pairs)):
            for n in range(0, size, WIDTH):
                first, second = load(audio, (2 * pair, start + n)), load(audio, (min(2 * pair + 1, last), start + n))
                shape = load(window, (n,)) * scale
                store_complex(pairs, (pair, n), first * shape, second * shape)
        transform(pairs, pairs, True)
        for group in range(spectra.shape[1]):
            for pair in range(len(pairs)):
                parts = unpacked(pairs, pair, group * WIDTH)
                for part in range(4):
                    store(spectra, (t, group, min(2 * pair + part // 2, last), part % 2), parts[part])
