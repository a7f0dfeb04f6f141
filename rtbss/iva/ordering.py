"""Which talker has which output. It is decided here for every method, live and on recordings."""

import itertools

import numpy as np

from rtbss.iva import permutation
from rtbss.iva.estimator import Iva
from rtbss.runtime.jit import kernel
from rtbss.runtime.simd import WIDTH, load, load_complex, spread, store, total

# How much nearer to each other's microphones two talkers must be, to change places. A head's shadow gives about 2.
ANY_CROSSING, LIKELY_CROSSED, SURELY_CROSSED = 0.0, 1.5, 3.0


def matching(fit: Iva, rows: np.ndarray) -> list[int]:
    """For each of `rows`, which are laid out like its `demixing`: the output of `fit` that has the same talker."""
    groups = range(fit.compared.start // WIDTH, fit.compared.stop // WIDTH)
    kinship = _kinship(rows, fit.mixing, fit.power, fit.levels, groups.start, groups.stop)
    order = list(range(len(rows)))
    for _ in rows:
        before = order.copy()
        for j, k in itertools.combinations(range(len(rows)), 2):
            if kinship[j, order[k]] + kinship[k, order[j]] > kinship[j, order[j]] + kinship[k, order[k]]:
                order[j], order[k] = order[k], order[j]
        if order == before:
            break
    return order


def follow(fit: Iva, rows: np.ndarray) -> None:
    """Gives each talker the output that they have in `rows`."""
    fit.reorder(matching(fit, rows))


def seat(fit: Iva, least_crossing: float, talkers: list[int] | None = None) -> list[int]:
    """Moves `talkers` to the outputs whose microphones hear them louder, or sooner. Returns where each came from."""
    order = list(range(len(fit.demixing)))
    pairs = list(itertools.combinations(order if talkers is None else talkers, 2))
    for _ in range(len(order) - 1 if pairs else 0):
        crossings = [permutation.crossing(fit.paths(*pair, fit.compared.stop), fit.compared.start) for pair in pairs]
        if max(crossings) <= least_crossing:
            break
        j, k = pairs[int(np.argmax(crossings))]
        exchange = [k if n == j else j if n == k else n for n in range(len(order))]
        fit.reorder(exchange)
        order = [order[n] for n in exchange]
    return order


@kernel
def _kinship(
    rows: np.ndarray, mixing: np.ndarray, power: np.ndarray, levels: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """(rows, talkers): each talker's share of what each row passes, summed over the bins of those groups."""
    sums, passed = np.zeros((len(rows), len(power))), np.empty((len(power), WIDTH), np.float32)
    for k in range(len(rows)):
        for f in range(start * WIDTH, stop * WIDTH, WIDTH):
            together = spread(1e-30)
            for talker in range(len(power)):
                real = imaginary = spread(0)
                for m in range(len(mixing)):
                    (a, b), (c, d) = load_complex(rows, (k, m, f)), load_complex(mixing, (m, talker, f))
                    real, imaginary = real + a * c - b * d, imaginary + a * d + b * c
                heard = (real * real + imaginary * imaginary) * load(power, (talker, f)) * levels[talker]
                store(passed, (talker,), heard)
                together += heard
            for talker in range(len(power)):
                sums[k, talker] += total(load(passed, (talker,)) / together)
    return sums
