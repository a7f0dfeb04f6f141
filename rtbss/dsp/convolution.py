"""Filtering with the whole signal at hand. A stream has `convolver` instead."""

import numpy as np
from scipy import fft

from rtbss.samples import padded

_LEAST_STEP, _STEP_TAPS = 4096, 3  # each transform gives this many frames, and this many times the taps


def convolved(filters: np.ndarray, signals: np.ndarray, start: int = 0, count: int | None = None) -> np.ndarray:
    """(outputs, count): `signals` (inputs, frames) through `filters` (outputs, inputs, taps), from frame `start` on.

    Silence lies around the signals. By overlap-save: scipy.signal's import would double a command's start.
    """
    taps, count = filters.shape[-1], signals.shape[1] - start if count is None else count
    size = fft.next_fast_len(min(count, max(_LEAST_STEP, _STEP_TAPS * taps)) + taps, real=True)
    response, out = fft.rfft(filters, size), np.empty((len(filters), count), np.result_type(filters, signals))
    for done in range(0, count, max(size - taps, 1)):
        heard = fft.rfft(padded(signals.T, start + done - taps, size))
        mixed = sum(response[:, number] * one for number, one in enumerate(heard))
        out[:, done : done + size - taps] = fft.irfft(mixed, size)[:, taps : taps + count - done]
    return out
