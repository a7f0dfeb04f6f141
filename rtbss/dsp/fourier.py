"""FFTs inside kernels, through rocket-fft.

Each two real signals are one complex signal, first + i second, which takes a third less time than two real
transforms. Such signals are rows of `size` + 16 values: the place after the last lets bin 0 have a mirror image.
"""

import numpy as np
from rocket_fft import c2c

from rtbss.runtime.jit import inlined, kernel
from rtbss.runtime.simd import WIDTH, flipped, load_complex, store_complex


@kernel
def transform(signals: np.ndarray, out: np.ndarray, forward: bool) -> None:
    """Of each row of `signals` complex64, into `out`, which may be the same array."""
    size = signals.shape[1] - WIDTH
    if not forward:
        for row in range(len(signals)):  # real signals have no imaginary part at bin 0, and we leave out the last
            signals[row, 0], signals[row, size // 2] = (signals[row, 0] + signals[row, size]) * 0.5, 0
    c2c(signals[:, :size], out[:, :size], np.ones(1, np.int64), forward, 1.0 if forward else 1 / size, 1)
    for row in range(len(signals)):
        out[row, size] = out[row, 0]


@inlined
def unpacked(spectra: np.ndarray, row: int, first_bin: int) -> tuple:
    """Sixteen bins of both signals in a row: real and imaginary, the first signal first."""
    real, imaginary = load_complex(spectra, (row, first_bin))
    mirror = load_complex(spectra, (row, spectra.shape[1] - 2 * WIDTH + 1 - first_bin))
    mirror_real, mirror_imaginary = flipped(mirror[0]), flipped(mirror[1])
    return (
        (real + mirror_real) * 0.5,
        (imaginary - mirror_imaginary) * 0.5,
        (imaginary + mirror_imaginary) * 0.5,
        (mirror_real - real) * 0.5,
    )


@inlined
def set_packed(spectra: np.ndarray, row: int, first_bin: int, parts: tuple) -> None:
    """The reverse of `unpacked`."""
    store_complex(spectra, (row, first_bin), parts[0] - parts[3], parts[1] + parts[2])
    mirror = spectra.shape[1] - 2 * WIDTH + 1 - first_bin
    store_complex(spectra, (row, mirror), flipped(parts[0] + parts[3]), flipped(parts[2] - parts[1]))
