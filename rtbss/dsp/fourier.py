"""FFTs inside kernels, through rocket-fft.

Signals come in pairs here, so each pair is one complex signal, first + i second. That takes a third less time than
two real transforms.
"""

import numpy as np
from rocket_fft import c2c

from rtbss.runtime.jit import inlined, kernel


@kernel
def transform(signals: np.ndarray, out: np.ndarray, forward: bool) -> None:
    """Of each row of `signals` (count, size) complex64, into `out`, which may be the same array."""
    c2c(signals, out, np.ones(1, np.int64), forward, 1.0 if forward else 1 / signals.shape[1], 1)


@inlined
def unpacked(own: complex, mirror: complex) -> tuple[complex, complex]:
    """Both spectra of a pair at one bin, from the complex signal's at that bin and at its negative."""
    half = np.float32(0.5)
    first = complex((own.real + mirror.real) * half, (own.imag - mirror.imag) * half)
    return first, complex((own.imag + mirror.imag) * half, (mirror.real - own.real) * half)


@inlined
def packed(first: complex, second: complex) -> tuple[complex, complex]:
    """The reverse of `unpacked`."""
    own = complex(first.real - second.imag, first.imag + second.real)
    return own, complex(first.real + second.imag, second.real - first.imag)


@kernel
def spectra_of(pairs: np.ndarray, size: int, bins: int) -> np.ndarray:
    """The first `bins` (count, 2, bins) of `pairs` (count, 2, at most `size` samples) float32."""
    signals, spectra = np.empty((len(pairs), size), np.complex64), np.empty((len(pairs), 2, bins), np.complex64)
    for number in range(len(pairs)):
        signal, first, second = signals[number], pairs[number, 0], pairs[number, 1]
        for n in range(len(first)):
            signal[n] = complex(first[n], second[n])
        signal[len(first) :] = 0
    transform(signals, signals, True)
    for number in range(len(pairs)):
        signal, first, second = signals[number], spectra[number, 0], spectra[number, 1]
        first[0], second[0] = unpacked(signal[0], signal[0])
        for f in range(1, bins):
            first[f], second[f] = unpacked(signal[f], signal[np.uint64(size - f)])
    return spectra


@kernel
def pack(spectra: np.ndarray, size: int) -> np.ndarray:
    """The complex signals' spectra (count, size), from the pairs' (count, 2, bins). Higher bins are zero."""
    whole = np.zeros((len(spectra), size), np.complex64)
    for number in range(len(spectra)):
        signal, first, second = whole[number], spectra[number, 0], spectra[number, 1]
        for f in range(1, len(first)):
            signal[f], signal[np.uint64(size - f)] = packed(first[f], second[f])
        for f in range(0, len(first), size // 2):
            signal[f] = complex(first[f].real, second[f].real)
    return whole
