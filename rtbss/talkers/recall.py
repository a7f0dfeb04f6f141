"""Plays a profile's filters while they hold, and until the room has been learned afresh."""

import numpy as np

from rtbss.dsp.stft import grid_of, stft
from rtbss.iva.filters import causal_filters
from rtbss.iva.frame_store import SpeechBlock
from rtbss.iva.source_model import leveled
from rtbss.talkers.profile import Seating
from rtbss.talkers.tuning import TUNING
from rtbss.timing import WINDOW_TICKS, Timing

METHOD = "profile"
_FILTER_STEPS = 24


class Recall:
    def __init__(self, seating: Seating, timing: Timing) -> None:
        self._layout, self._evidence = seating.layout, seating.evidence
        self._fit = seating.fit_on(grid_of(WINDOW_TICKS * timing.tick, timing.rate))
        self._enough = TUNING.recognized * seating.cancelled + 1e-9
        self._misses = 0.0  # ticks of speech that the rows have not explained, lately
        filters = causal_filters(self._fit, timing.delay, _FILTER_STEPS, evidence=seating.evidence)
        self.candidate = self._layout.candidate(METHOD, filters, timing.delay, self._fit.arrivals(), self._evidence)

    def holds(self, block: SpeechBlock, activity: np.ndarray) -> bool:
        """Whether the rows still cancel whoever speaks."""
        grid = self._fit.grid
        spectra, levels = stft(block.of(self._layout.channels).audio(grid.size), grid.window, grid.size, grid.groups)
        shares = self._fit.cancelled_shares(leveled(spectra, levels, np.ones(1), 1))
        self._misses = max(self._misses + min(activity.sum(), 1) * (1 - shares.sum() / self._enough), 0)
        return self._misses < TUNING.misses

    def is_overtaken(self, evidence: np.ndarray) -> bool:
        """Whether a new fit with that `evidence`, for each output, knows as much."""
        return bool((evidence >= np.minimum(self._layout.for_all(self._evidence), TUNING.relearned)).all())
