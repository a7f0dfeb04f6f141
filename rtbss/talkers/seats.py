"""Where the talkers sat while all that was known of them held, and who is still there after that was lost.

When people mostly speak at once, the detector can tell that a model is out of date, but often not whose, and to forget
one talker's frames is to forget everyone's. The old rows can tell: they still cancel whoever has stayed.
"""

import numpy as np

from rtbss.iva.estimator import Iva
from rtbss.iva.source_model import Frames
from rtbss.talkers.tuning import TUNING


class Seats:
    def __init__(self, talkers: int) -> None:
        self.fit: Iva | None = None  # only while the talkers share their frames
        self.stayed = np.zeros(talkers)  # after a move: the evidence of old, of each talker who is still there
        self._evidence = np.zeros(talkers)
        self._most_held = np.zeros(talkers)
        self._kept_at = 0  # the number of a block

    def keep(self, fit: Iva, evidence: np.ndarray, spoken: np.ndarray, now: int) -> None:
        """Copies `fit`, unless its frames are being forgotten. `spoken` (ticks, talkers) is the evidence in them."""
        held = spoken.sum(0)
        recent = now - self._kept_at < TUNING.relearning  # frames that go more slowly are making room for newer ones
        self._most_held = np.maximum(self._most_held * recent, held)
        if (held >= TUNING.intact * self._most_held).all():
            self._kept_at = now
            second, first = np.sort(spoken).sum(0)[-2:]
            at_once = second > TUNING.shared * first
            self.fit, self._evidence = fit.on(fit.grid) if at_once else None, evidence.copy()

    def are_lost(self, held: np.ndarray) -> bool:
        """Whether everyone's frames are being forgotten."""
        return self.fit is not None and bool((held <= TUNING.lost * self._most_held).all())

    def compare(self, frames: Frames, like: Iva) -> Iva:
        """Finds who has `stayed` in `frames`, and returns the old rows on their grid, which is that of `like`."""
        if self.fit is None or self.fit.grid is not like.grid:
            self.fit = (self.fit or like).on(like.grid)
        shares = self.fit.measured_shares(frames)
        self.stayed = self._evidence * (shares > max(shares.min(), TUNING.staying))
        return self.fit
