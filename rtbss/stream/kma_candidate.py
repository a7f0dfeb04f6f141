"""KMA's matrix as a candidate, and whether it is enough: the channels may be mixed by gains alone, as on a desk.

Then each row wipes out the cells in which its talker is alone. In a room, echoes leave a matrix almost no such cells,
except for one talker who is as far from both microphones. So one row alone must show many more.
"""

import numpy as np

from rtbss.candidate import INPUT, Candidate
from rtbss.dsp.spectra import Grid, cross_spectra, grid_of
from rtbss.iva.estimator import Iva
from rtbss.iva.frame_store import SpeechBlock
from rtbss.methods.kma import own_microphone_matrix
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, aligned_zeros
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
        self.candidate = Candidate("kma", np.eye(2))
        self._grid = grid_of(timing.tick // 4, timing.rate)
        self._patience = 0

    @property
    def wins(self) -> bool:
        return self._patience > 0

    def judge(self, block: SpeechBlock, weights: np.ndarray, rival: Candidate, fit: Iva, always: bool) -> None:
        """Takes KMA's matrix at the end of `block`, and gives it the outputs of `fit`."""
        swapped = self.candidate.swapped if self.wins or always else None
        self._patience = max(self._patience - 1, 0)
        eager = block.number < _EAGER_BLOCKS
        if eager or block.number % _REST == 0:
            cancelled, wiped_out = _shares(_spectra(block, self._grid), weights)
            exact = (wiped_out > np.maximum(_TELLING_SHARE, _EXACT_SHARE * cancelled * (not eager))).any()
            if exact and (self.wins or cancelled.min() > _TELLING_SHARE or wiped_out.max() > _SURE_SHARE):
                self._patience = _PATIENCE
        if swapped is None:
            swapped = _needs_swap(weights, rival, fit)
        self.candidate = Candidate("kma", own_microphone_matrix(weights, swapped), swapped, final=self.wins)


def _needs_swap(weights: np.ndarray, rival: Candidate, fit: Iva) -> bool:
    if rival is INPUT:
        return bool(abs(weights[0, 0] * weights[1, 1]) < abs(weights[0, 1] * weights[1, 0]))
    return fit.is_opposite(fit.rows_of(weights))


def _spectra(block: SpeechBlock, grid: Grid) -> np.ndarray:
    audio, hop = np.concatenate(block.ticks[-WINDOW_TICKS:], axis=1), grid.size // 2
    count = (audio.shape[1] - grid.size) // hop + 1
    spectra = aligned_zeros(count, grid.groups, 4, WIDTH)
    cross_spectra(audio, hop, grid, spectra, np.zeros(count))
    return spectra


@kernel
def _shares(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(cancelled | wiped out, rows): the share of cells."""
    first, last = _JUDGED_BINS[0], min(_JUDGED_BINS[1], spectra.shape[1] * WIDTH)
    counts = np.zeros((2, 2))
    for frame in spectra:
        for start in range(first, last, _CELL_BINS):
            uu = vv = uv = 0.0
            for f in range(start, start + _CELL_BINS):
                group, lane = divmod(f, WIDTH)
                uu, vv, uv = uu + frame[group, 0, lane], vv + frame[group, 1, lane], uv + frame[group, 2, lane]
            for k in range(2):
                uncancelled = weights[k, 0] ** 2 * uu + weights[k, 1] ** 2 * vv
                left = uncancelled + 2 * weights[k, 0] * weights[k, 1] * uv
                counts[0, k] += left < _CANCELLED * uncancelled
                counts[1, k] += left < _WIPED_OUT * uncancelled
    return counts * _CELL_BINS / (len(spectra) * (last - first))
