"""KMA's matrix as a candidate, and whether it is enough: the channels may be mixed by gains alone, as on a desk.

Then each row wipes out the cells in which its talker is alone. In a room, echoes leave a matrix almost no such cells,
except for one talker who is as far from both microphones. So one row alone must show many more.
"""

from dataclasses import replace

import numpy as np

from rtbss.candidate import KMA, Candidate
from rtbss.dsp.stft import grid_of, stft
from rtbss.iva import ordering
from rtbss.iva.estimator import Iva
from rtbss.iva.frame_store import SpeechBlock
from rtbss.methods.kma import is_crossed, own_microphone_matrix
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH
from rtbss.timing import WINDOW_TICKS, Timing

_JUDGED_BINS = 8, 128  # 250 Hz to 4 kHz. Lower, close microphones hear the same
_CELL_BINS = 4  # a single bin cancels by chance
_CANCELLED, _WIPED_OUT = 1e-2, 1e-3  # of a cell's power
_TELLING_SHARE = 0.01  # of the cells; chance gives up to 0.004
_SURE_SHARE = 0.05  # that one row must wipe out, while the other shows nothing
_EXACT_SHARE = 0.25  # of the cancelled cells, that are wiped out too. A very dry room gives 0.15
_PATIENCE = 16  # blocks in which it plays on without wiping out anything
_EAGER_BLOCKS = 24  # at the start, while it still converges and the filters are no match for it
_REST = 4  # blocks between judgements after that


class KmaCandidate:
    def __init__(self, timing: Timing) -> None:
        self.candidate = replace(KMA)
        self._grid, self._samples = grid_of(timing.tick // 4, timing.rate), WINDOW_TICKS * timing.tick
        self._patience = 0
        self._swapped: bool | None = None  # known only while it plays

    @property
    def wins(self) -> bool:
        return self._patience > 0

    def judge(self, block: SpeechBlock, weights: np.ndarray, rival: Candidate, fit: Iva, always: bool) -> None:
        """Takes KMA's matrix at the end of `block`, and gives it the outputs of `fit`."""
        self._patience = max(self._patience - 1, 0)
        eager = block.number < _EAGER_BLOCKS
        if eager or block.number % _REST == 0:
            spectra, _ = stft(
                block.audio(self._samples), self._grid.window, self._grid.size // 2, _JUDGED_BINS[1] // WIDTH
            )
            cancelled, wiped_out = _shares(spectra, weights)
            exact = (wiped_out > np.maximum(_TELLING_SHARE, _EXACT_SHARE * cancelled * (not eager))).any()
            if exact and (self.wins or cancelled.min() > _TELLING_SHARE or wiped_out.max() > _SURE_SHARE):
                self._patience = _PATIENCE
        if not (self.wins or always):
            self._swapped = None
            return
        swapped = self._swapped = _needs_swap(weights, rival, fit) if self._swapped is None else self._swapped
        self.candidate = Candidate("kma", own_microphone_matrix(weights, swapped), swapped=swapped, final=self.wins)


def _needs_swap(weights: np.ndarray, rival: Candidate, fit: Iva) -> bool:
    if rival.method == "input":
        return is_crossed(weights)
    return ordering.matching(fit, fit.response_of(weights))[0] == 1


@kernel
def _shares(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(cancelled | wiped out, rows): the share of cells."""
    first, last = _JUDGED_BINS
    counts = np.zeros((2, 2))
    for frame in spectra:
        for start in range(first, last, _CELL_BINS):
            uu = vv = uv = 0.0
            for f in range(start, start + _CELL_BINS):
                group, lane = divmod(f, WIDTH)
                for part in range(2):
                    u, v = frame[group, 0, part, lane], frame[group, 1, part, lane]
                    uu, vv, uv = uu + u * u, vv + v * v, uv + u * v
            for k in range(2):
                uncancelled = weights[k, 0] ** 2 * uu + weights[k, 1] ** 2 * vv
                left = uncancelled + 2 * weights[k, 0] * weights[k, 1] * uv
                counts[0, k] += left < _CANCELLED * uncancelled
                counts[1, k] += left < _WIPED_OUT * uncancelled
    return counts * _CELL_BINS / (len(spectra) * (last - first))
