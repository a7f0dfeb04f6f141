"""KMA's matrix as an offer, and whether it is enough: the channels may be mixed by gains alone, as on a desk.

With close microphones, any matrix that takes out what they have in common codes shorter than the input, yet leaves
both talkers on both outputs. So KMA may play only once it has beaten the input with that saving allowed for.
"""

import numpy as np

from rtbss.dsp.jit import kernel
from rtbss.iva.fit import Fit
from rtbss.iva.memory import Moment
from rtbss.iva.referee import BAND_BINS, BANDS, Referee
from rtbss.methods.kma import own_microphone_matrix
from rtbss.offer import INPUT, Offer
from rtbss.timing import Timing

_MEMORY = 0.8  # of the input's covariance, per tick
_EAGER_TICKS = 24  # at the start, in which it is always heard
_HOPELESS_TICKS = 8  # between hearings after that, while it shows no promise
# In nats per cell:
_LEAST_LEAD = 0.3
_CONVINCED, _SURE, _MOST_EVIDENCE = 0.4, 2.0, 4.0  # it must be sure before a second talker is known
_BONUS = 0.6  # where a matrix is enough, it is far more exact than long filters whose cost is much the same
_LEAST_CANCELLED = 0.4  # share of a tick's cells. A lead without it is chance


class KmaOffer:
    def __init__(self, timing: Timing) -> None:
        self._referee = Referee(timing, timing.taps)
        self.ticks = max(self._referee.ticks, 4)  # that each moment must reach back
        self.offer = Offer("kma", np.eye(2))
        self.wins = False
        self._exact = False  # it cancels completely, and leaves the gains nothing to do
        self._evidence = 0.0
        self._covariance = np.zeros((4, BANDS))

    def hear(self, moment: Moment, weights: np.ndarray, rival: Offer, fit: Fit, always: bool) -> None:
        """Judges the last matrix on a `moment` that it has not heard, and takes the next, with the outputs of `fit`."""
        eager = always or self.wins or self._evidence > 0 or moment.number < _EAGER_TICKS
        if eager or moment.number % _HOPELESS_TICKS == 0:
            self._judge(moment, rival)
        if eager or (moment.number + 1) % _HOPELESS_TICKS == 0:
            swapped = self.offer.swapped if self.wins or always else _needs_swap(weights, rival, fit)
            self.offer = Offer("kma", own_microphone_matrix(weights, swapped), swapped, final=self._exact)

    def _judge(self, moment: Moment, rival: Offer) -> None:
        audio = np.concatenate(moment.blocks[-self._referee.ticks :], axis=1)
        verdict = self._referee.judge(audio, [self.offer] + [rival] * rival.separates)
        saving = _decorrelation(verdict.heard[INPUT].bins, verdict.weights, self._covariance)
        hearing = verdict.heard[self.offer]
        lead = min(max(saving - hearing.cost, -1), 3 * (hearing.cancelled.sum() > _LEAST_CANCELLED)) - _LEAST_LEAD
        beaten = rival.separates and verdict.heard[rival].cost + _BONUS < hearing.cost
        self._evidence = min(max(self._evidence + verdict.activity * lead, 0), _MOST_EVIDENCE)
        # A lone talker gives no evidence either way, so KMA loses its place only if it is beaten too.
        separates = self._evidence > _CONVINCED or (self.wins and not (beaten and self._evidence == 0))
        self._exact = separates and (self._exact or verdict.is_exact(self.offer))
        self.wins = separates and (
            self._exact or (rival.separates and not beaten) or self.wins or self._evidence > _SURE
        )


def _needs_swap(weights: np.ndarray, rival: Offer, fit: Fit) -> bool:
    if rival is INPUT:
        return bool(abs(weights[0, 0] * weights[1, 1]) < abs(weights[0, 1] * weights[1, 0]))
    return fit.is_opposite(fit.rows_of(weights))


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
