"""The true SIR of a running separator: each talker alone, through the filters that it applies."""

from collections import deque
from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

if TYPE_CHECKING:
    from rtbss.separator import Separator

_STEP_SECONDS = 0.25
_RECENT_SECONDS = 4  # as for the blind estimate
_SUMMARY_SECONDS = 10


def energies(filters: np.ndarray, images: np.ndarray, start: int, stop: int) -> np.ndarray:
    """(2 outputs, 2 talkers) over frames `start` to `stop`, for `images` (frames, 2 talkers, 2 microphones)."""
    first = max(0, start - filters.shape[-1])
    size = fft.next_fast_len(stop - first + filters.shape[-1], real=True)
    heard = fft.rfft(images[first:stop].transpose(1, 2, 0), size)
    outputs = fft.irfft(np.einsum("kmf,tmf->ktf", fft.rfft(filters, size), heard), size)
    return (outputs[..., start - first : stop - first].astype(float) ** 2).sum(-1)


def sir_db(energy: np.ndarray) -> tuple[float, float]:
    """Of each output, for whichever talker suits it, from `energies`."""
    ratios = 10 * np.log10((energy[:, 0] + 1e-30) / (energy[:, 1] + 1e-30))
    first, second = ratios * ([1, -1] if ratios[0] >= ratios[1] else [-1, 1])
    return float(first), float(second)


class TrueSir:
    def __init__(self, images: np.ndarray, rate: int) -> None:
        self._images, self._step, self._done = images, round(_STEP_SECONDS * rate), 0
        self._steps: deque[np.ndarray] = deque(maxlen=round(_SUMMARY_SECONDS / _STEP_SECONDS))  # before and after
        self.recent: tuple[float | None, float | None] = None, None

    def follow(self, frames: int, separator: "Separator") -> None:
        """Call it as the separator works through the mixture."""
        while self._done + self._step <= min(frames, len(self._images)):
            span = self._done, self._done + self._step
            both = np.eye(2)[..., None], separator.status().filters
            self._steps.append(np.array([energies(filters, self._images, *span) for filters in both]))
            self._done += self._step
            before, after = np.sum(list(self._steps)[-round(_RECENT_SECONDS / _STEP_SECONDS) :], 0)
            self.recent = sir_db(after) if before.sum(0).min() > 1e-4 * before.max() else (None, None)

    def summary(self) -> str:
        if not self._steps or not np.sum(self._steps, 0)[0].sum(0).all():
            return "The true SIR is not known: the references do not have both talkers in the last seconds."
        before, after = (" / ".join(f"{sir:.1f}" for sir in sir_db(energy)) for energy in np.sum(self._steps, 0))
        seconds = len(self._steps) * _STEP_SECONDS
        return f"True SIR over the last {seconds:.0f} s: {before} dB before, {after} dB after."
