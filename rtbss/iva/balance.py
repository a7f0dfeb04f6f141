"""The change of one microphone's gain that best explains the latest frames. Undoing it keeps all that was learned."""

import numpy as np

from rtbss.iva.estimator import Iva
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, spread, total
from rtbss.timing import WINDOW_TICKS

_DECIBELS = np.linspace(-36, 36, 289)  # the changes that are tried
_UNDO = 10 ** (-_DECIBELS / 20)
_UNCHANGED = len(_DECIBELS) // 2
_HIGHEST_HZ = 4000
_WORTH = 0.5  # nats per band that undoing a change must save
_LARGEST_FACTOR = 1e5  # so that the product over all bands stays finite
_SURE_TICKS = 3
_MEASURED_TICKS = 10


class Balance:
    """Scores the rows on each new frame, with every possible change of gain undone."""

    def __init__(self) -> None:
        self.ticks = 0  # in a row that some change would have explained
        self._costs: list[np.ndarray] = []

    def score(self, fit: Iva, frame: np.ndarray) -> None:
        """Takes the newest frame's cross-spectra."""
        edges = fit.grid.edges[1 : 1 + fit.grid.edges.searchsorted(_HIGHEST_HZ / (WIDTH * fit.grid.bin_hz))]
        costs = _code_lengths(frame, fit.meters, edges, _UNDO)
        costs -= costs.min()
        if self._costs and costs[np.sum(self._costs, 0).argmin()] < _WORTH / 2 < costs[_UNCHANGED]:
            self._costs.append(costs)
        elif costs[_UNCHANGED] > _WORTH:  # a change has begun, or the knob still turns
            self._costs = [costs]
        else:
            self._costs, self.ticks = [], 0
            return
        self.ticks += 1

    @property
    def change(self) -> float | None:
        """The factor on the second microphone, relative to the first, once it is sure."""
        if len(self._costs) < _SURE_TICKS:
            return None
        costs = np.sum(self._costs[1:], 0)
        best = int(np.clip(costs.argmin(), 1, len(costs) - 2))
        before, at, after = costs[best - 1 : best + 2]
        between = (before - after) / (2 * (before - 2 * at + after) + 1e-12)
        return float(10 ** (np.interp(best + between, np.arange(len(costs)), _DECIBELS) / 20))

    @property
    def turning_ticks(self) -> range:
        """How many ticks ago the frames lie that heard both gains."""
        return range(len(self._costs) - 2, self.ticks + WINDOW_TICKS + 1)

    @property
    def measured(self) -> bool:
        return len(self._costs) >= _MEASURED_TICKS


def with_gain(filters: np.ndarray, change: float) -> np.ndarray:
    """The filters (2, 2, taps) that do the same job after `change`, each output following its microphone's level."""
    return filters * np.array([[[1], [1 / change]], [[change], [1]]], filters.dtype)


@kernel
def _code_lengths(frame: np.ndarray, meters: np.ndarray, edges: np.ndarray, undo: np.ndarray) -> np.ndarray:
    """In nats per band, less a constant, with the second microphone multiplied by each of `undo`."""
    products, inverse = np.ones(len(undo)), 1 / undo
    for band in range(len(edges) - 1):
        for k in range(2):
            first = second = cross = spread(0)
            for group in range(edges[band], edges[band + 1]):
                first += load(frame, (group, 0)) * load(meters, (group, k, 0))
                second += load(frame, (group, 1)) * load(meters, (group, k, 1))
                for part in range(2, 4):
                    cross += load(frame, (group, part)) * load(meters, (group, k, part))
            a, b = np.float64(total(first)) + 1e-30, np.float64(total(second)) + 1e-30
            scale = 1 / np.sqrt(a * b)
            a, b, c = a * scale, b * scale, total(cross) * scale
            for i in range(len(undo)):
                products[i] *= min(max(a * inverse[i] + c + b * undo[i], 1e-4), _LARGEST_FACTOR)
    return np.log(products) / (len(edges) - 1)
