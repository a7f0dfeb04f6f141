"""Filtering with the whole signal at hand. A stream has `convolver` instead."""

import numpy as np
from scipy import fft

from rtbss.samples import padded

_USUAL_STEP = 16_384  # frames in a stretch, unless the filters are longer. More would not fit the caches


class Convolution:
    """By overlap-save: scipy.signal's import would double a command's start.

    Two stretches of a signal are transformed as one complex signal, in under half the time of two real transforms.
    """

    def __init__(self, filters: np.ndarray, count: int) -> None:
        """`filters` are (outputs, inputs, taps). It is fastest for results of `count` frames."""
        self.taps = filters.shape[-1]
        pairs = max(count // (2 * max(_USUAL_STEP, self.taps)), 1)
        self._response = fft.fft(filters, fft.next_fast_len(count // (2 * pairs) + 1 + self.taps, real=True))

    def of(self, signals: np.ndarray, start: int, count: int) -> np.ndarray:
        """(outputs, count): `signals` (inputs, frames) through the filters, from frame `start` on, amid silence."""
        (outputs, inputs, size), taps = self._response.shape, self.taps
        step, spectra = size - taps, np.empty((inputs + 2, size), np.result_type(self._response, signals))
        out, (*heard, mixed, more) = np.empty((outputs, count + -count % (2 * step)), spectra.real.dtype), spectra
        for done in range(0, count, 2 * step):
            for signal, spectrum in zip(signals, heard, strict=True):
                both = padded(signal[:, None], start + done - taps, size + step, 0)
                spectrum.real, spectrum.imag = both[:size], both[step:]
                spectrum[:] = fft.fft(spectrum, overwrite_x=True)
            for responses, row in zip(self._response, out, strict=True):
                np.multiply(responses[0], heard[0], out=mixed)
                for response, spectrum in zip(responses[1:], heard[1:], strict=True):
                    mixed += np.multiply(response, spectrum, out=more)
                both = fft.ifft(mixed, overwrite_x=True)[taps:]
                row[done : done + step], row[done + step : done + 2 * step] = both.real, both.imag
        return np.ascontiguousarray(out[:, :count])


def convolved(filters: np.ndarray, signals: np.ndarray, start: int = 0, count: int | None = None) -> np.ndarray:
    count = signals.shape[1] - start if count is None else count
    return Convolution(filters, count).of(signals, start, count)
