"""The change of one microphone's gain that best explains the latest frames. Undoing it keeps all that was learned."""

import numpy as np

from rtbss.dsp.delays import summit
from rtbss.iva.estimator import Iva
from rtbss.iva.source_model import output
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, spread, total
from rtbss.timing import WINDOW_TICKS

_DECIBELS = np.linspace(-36, 36, 289)  # the changes that are tried
_UNDO = 10 ** (-_DECIBELS / 20)
_UNCHANGED = len(_DECIBELS) // 2
_HIGHEST_HZ = 4000
_WORTH = 0.5  # nats per band that undoing a change must save
_SURE_TICKS = 3
_MEASURED_TICKS = 10


class Balance:
    """Scores the rows on each new frame, with every possible change of gain undone. It needs a talker for each."""

    def __init__(self, microphones: int) -> None:
        self.ticks = 0  # in a row that some change would have explained
        self._costs: list[np.ndarray] = []
        self._microphones = microphones
        self._suspects = range(microphones == 2, microphones)  # of two, either one's change is the other's reversed

    def score(self, fit: Iva, frame: np.ndarray) -> None:
        """Takes the newest frame's spectra."""
        edges = fit.grid.edges[1 : 1 + fit.grid.edges.searchsorted(_HIGHEST_HZ / (WIDTH * fit.grid.bin_hz))]
        costs = np.array([_code_lengths(frame[None], fit.unit_rows, edges, m, _UNDO) for m in self._suspects])
        costs -= costs[:, _UNCHANGED, None]
        costs /= self._microphones - 1  # so many outputs cancel a talker
        saved = -costs.min()
        if self._costs and costs.flat[np.sum(self._costs, 0).argmin()] + saved < _WORTH / 2 < saved:
            self._costs.append(costs)
        elif saved > _WORTH:  # a change has begun, or the knob still turns
            self._costs = [costs]
        else:
            self._costs, self.ticks = [], 0
            return
        self.ticks += 1

    @property
    def change(self) -> np.ndarray | None:
        """The factor on each microphone, once it is sure."""
        if len(self._costs) < _SURE_TICKS:
            return None
        sums = np.sum(self._costs[1:], 0)
        costs, gains = sums[suspect := int(sums.min(1).argmin())], np.ones(self._microphones, np.float32)
        best = summit(-costs, 1 + int(costs[1:-1].argmin()))
        gains[self._suspects[suspect]] = 10 ** (np.interp(best, np.arange(len(costs)), _DECIBELS) / 20)
        return gains

    @property
    def turning_ticks(self) -> range:
        """How many ticks ago the frames lie that heard both gains."""
        return range(len(self._costs) - 2, self.ticks + WINDOW_TICKS + 1)

    @property
    def newly_sure(self) -> bool:
        return len(self._costs) == _SURE_TICKS

    @property
    def measured(self) -> bool:
        return len(self._costs) >= _MEASURED_TICKS


def with_gains(filters: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The filters or rows that do the same job after that change, each output following its microphone's level."""
    return filters * (gains[:, None] / gains)[..., None]


@kernel
def _code_lengths(frame: np.ndarray, rows: np.ndarray, edges: np.ndarray, m: int, undo: np.ndarray) -> np.ndarray:
    """In nats per band, less a constant, with microphone `m` multiplied by each of `undo`."""
    talkers, bands = rows.shape[1], len(edges) - 1
    costs, products, inverse = np.empty(len(undo)), np.empty(len(undo)), np.empty(len(undo))
    for i in range(len(undo)):
        inverse[i], costs[i] = 1 / undo[i], (talkers - 2) * np.log(undo[i]) if talkers > 2 else 0
    for k in range(talkers):
        for i in range(len(undo)):
            products[i] = 1
        for band in range(bands):
            rest = own = cross = spread(0)
            for group in range(edges[band], edges[band + 1]):
                a, b = load(frame, (0, group, m, 0)), load(frame, (0, group, m, 1))
                c, d = load(rows, (group, k, m, 0)), load(rows, (group, k, m, 1))
                a, b = a * c - b * d, a * d + b * c
                c, d = output(frame, 0, group, rows, k)
                c, d = c - a, d - b
                rest, own, cross = rest + c * c + d * d, own + a * a + b * b, cross + a * c + b * d
            first, second = np.float64(total(rest)) + 1e-30, np.float64(total(own)) + 1e-30
            scale = 1 / np.sqrt(first * second)
            first, second, both = first * scale, second * scale, 2 * total(cross) * scale
            unit = 1 / max(first, second)  # so that the product over all bands stays finite
            for i in range(len(undo)):
                products[i] *= max(first * inverse[i] + both + second * undo[i], 1e-4) * unit
        for i in range(len(undo)):
            costs[i] += np.log(products[i]) / bands
    return costs
