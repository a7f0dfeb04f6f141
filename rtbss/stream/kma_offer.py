"""KMA's matrix as an offer, and whether it separates anything.

With close microphones, any matrix that takes out what they have in common codes shorter than the input, yet leaves
both talkers on both outputs. So KMA may play only once it has beaten the input with that saving allowed for.
"""

import numpy as np

from rtbss.dsp.jit import kernel
from rtbss.iva.referee import BAND_BINS, BANDS, Verdict
from rtbss.methods.kma import own_microphone_matrix
from rtbss.offer import INPUT, Offer

_MEMORY = 0.8  # of the input's covariance, per tick
# In nats per cell:
_LEAST_LEAD = 0.3
_CONVINCED = 0.4
_MOST_EVIDENCE = 4.0
_EXACT = 2e-3  # of a microphone's power; with any echo, a matrix leaves more
_LEAST_CANCELLED = 0.4  # share of a tick's cells. A lead without it is chance


class KmaOffer:
    def __init__(self) -> None:
        self.offer = Offer("kma", np.eye(2))
        self.separates = False
        self.exact = False  # it cancels completely, so even a lone talker would come through whole
        self._evidence = 0.0
        self._covariance = np.zeros((4, BANDS))

    @property
    def promising(self) -> bool:
        return self.separates or self._evidence > 0

    def hear(self, verdict: Verdict, beaten: bool) -> None:
        """A lone talker gives no evidence either way, so KMA loses its place only if it is `beaten` too."""
        saving = _decorrelation(verdict.heard[INPUT].bins, verdict.weights, self._covariance)
        hearing = verdict.heard[self.offer]
        lead = min(max(saving - hearing.cost, -1), 3 * (hearing.cancelled.sum() > _LEAST_CANCELLED)) - _LEAST_LEAD
        self._evidence = min(max(self._evidence + verdict.activity * lead, 0), _MOST_EVIDENCE)
        self.separates = self._evidence > _CONVINCED or (self.separates and not (beaten and self._evidence == 0))
        kept = hearing.cells.sum((1, 2)) / verdict.heard[INPUT].cells.sum((1, 2))
        self.exact = self.separates and (self.exact or bool(kept.min() < _EXACT))

    def renew(self, weights: np.ndarray, swapped: bool) -> None:
        self.offer = Offer("kma", own_microphone_matrix(weights, swapped), swapped)


@kernel
def _decorrelation(bins: np.ndarray, weights: np.ndarray, covariance: np.ndarray) -> float:
    """What predicting one microphone from the other, band by band, adds to the code length. Updates `covariance`."""
    saving = 0.0
    for band in range(BANDS):
        for part in range(4):
            latest = bins[part, band * BAND_BINS : (band + 1) * BAND_BINS].sum()
            covariance[part, band] = _MEMORY * covariance[part, band] + latest
        uu, vv, real, imaginary = covariance[0, band], covariance[1, band], covariance[2, band], covariance[3, band]
        saving += weights[:, band].sum() * np.log(max(1 - (real**2 + imaginary**2) / (uu * vv + 1e-200), 1e-3))
    return saving
