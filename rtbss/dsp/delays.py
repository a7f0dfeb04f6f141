"""By how much one signal lags another, from the phase of their cross-spectrum, so that colouring does not matter."""

import numpy as np
from scipy import fft

_FINER = 8  # delays are tried at this many times the sample rate
_CLEAR = 10  # times a correlation's RMS; chance reaches 5
_LONGEST_SECONDS = 0.01  # between two microphones
_HIGHEST_HZ = 8000


def _matches(cross: np.ndarray, size: int) -> np.ndarray:
    return abs(fft.irfft(cross / (abs(cross) + 1e-30), size))


def summit(values: np.ndarray, highest: int) -> float:
    """Where a parabola through that value and its neighbours peaks."""
    before, at, after = values[highest - 1 : highest + 2].tolist()
    return highest + ((before - after) / (2 * (before - 2 * at + after)) if at > max(before, after) else 0)


def arrival(heard: np.ndarray, sent: np.ndarray) -> int | None:
    """By how many frames `heard` lags `sent`, or None if it does not clearly hold it."""
    size = fft.next_fast_len(len(heard) + len(sent), real=True)
    cross = fft.rfft(np.nan_to_num(heard.astype(float)), size) * fft.rfft(sent, size).conj()
    match = _matches(cross, size)[: len(heard)]
    return int(match.argmax()) if match.max() > _CLEAR * np.sqrt(np.mean(match**2)) else None


def lag_seconds(cross: np.ndarray, bin_hz: float) -> float:
    """By how much one microphone lags another, from the bins of its spectrum times the other's conjugate."""
    cross = cross[: round(_HIGHEST_HZ / bin_hz)]
    size = 2 * _FINER * len(cross)
    reach = round(_LONGEST_SECONDS * size * bin_hz)
    return float(np.roll(_matches(cross, size), reach)[: 2 * reach + 1].argmax() - reach) / (size * bin_hz)
