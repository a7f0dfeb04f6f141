"""The trained network: from one hop's features to each output's estimates. tools/train makes its weights.

Every output runs the same weights. A dense layer feeds an LSTM; a second LSTM also hears the most of the other
outputs' first, so that they agree on who has a voice. For recordings, a third runs backward in time. Last, a
small layer that all bands share refines each band's estimates from its own features.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtbss.dsp.filterbank import BANDS
from rtbss.runtime.jit import inlined, realtime
from rtbss.runtime.simd import WIDTH, aligned_zeros, clamped, larger, load, load_shorts, shaped, spread, store
from rtbss.talkers.features import KINDS

UNITS = 4 * WIDTH  # in each layer of memory
# Where each estimate starts. The first three have a value for each band.
OPEN, BLEND, TONE, ACTIVITY = range(0, 4 * BANDS, BANDS)
STALENESS, CONTEXT = ACTIVITY + 1, ACTIVITY + WIDTH
BAND_UNITS = WIDTH  # of the small layer that all bands share. Each unit has a bias among the estimates, from CONTEXT on
ESTIMATES = 2 * UNITS
_BLOCK = 2 * WIDTH  # outputs whose sums fit the registers


class Dense(NamedTuple):
    matrix: np.ndarray  # (outputs / _BLOCK, inputs, _BLOCK) int16, so that all layers fit the second-level cache
    scale: float
    bias: np.ndarray


class Layers(NamedTuple):
    first: Dense
    own: Dense  # an LSTM's takes its input, then its own last output, and gives four gates in torch's order
    joint: Dense
    head: Dense
    backward: Dense
    hindsight: Dense  # the head for recordings
    # (live | in hindsight, BAND_UNITS, KINDS + 3): each unit's weights from a band's features, then to its estimates
    bands: np.ndarray


class Network(NamedTuple):
    """Each LSTM's memory is (outputs, input | output | cell), with an input of two layers' width."""

    layers: Layers
    own: np.ndarray
    joint: np.ndarray
    backward: np.ndarray
    gates: np.ndarray  # (outputs, 4 * UNITS)


def weights_for(microphones: int) -> Path:
    """One set for all counts costs two microphones 2 dB of leak."""
    return Path(__file__).with_name("weights-two.npz" if microphones == 2 else "weights-more.npz")


def layers_for(microphones: int) -> Layers:
    return load_layers(weights_for(microphones))


@functools.lru_cache(maxsize=2)
def load_layers(path: Path) -> Layers:
    """The file has NAME (inputs, outputs) and NAME_bias for each dense layer."""

    def dense(matrix: np.ndarray, bias: np.ndarray) -> Dense:
        blocks = matrix.astype(np.float32).reshape(len(matrix), -1, _BLOCK).swapaxes(0, 1)
        scale, shorts = float(abs(blocks).max()) / 32_767, aligned_zeros(*blocks.shape[:2], _BLOCK // 2).view(np.int16)
        shorts[:] = np.rint(blocks / scale)
        return Dense(shorts, scale, bias.astype(np.float32))

    with np.load(path) as arrays:
        layers = {name: dense(arrays[name], arrays[f"{name}_bias"]) for name in Layers._fields[:-1]}
        return Layers(**layers, bands=arrays["bands"].astype(np.float32))


def new_network(layers: Layers, outputs: int) -> Network:
    return Network(layers, *aligned_zeros(4, outputs, 4 * UNITS))


@inlined
def listen(network: Network, features: np.ndarray, summary: np.ndarray) -> None:
    """Takes one hop's `features` (outputs, FEATURES), and writes both LSTMs' outputs to `summary`."""
    own, joint, outputs = network.own, network.joint, len(features)
    _dense(network.layers.first, features, own)
    for k in range(outputs):
        for start in range(0, 2 * UNITS, WIDTH):
            store(own, (k, start), larger(load(own, (k, start)), 0))
    _remember(network.layers.own, own, network.gates)
    for k in range(outputs):
        for start in range(0, UNITS, WIDTH):
            others = spread(-1)
            for other in range(1, outputs):
                others = larger(others, load(own, ((k + other) % outputs, 2 * UNITS + start)))
            store(joint, (k, start), load(own, (k, 2 * UNITS + start)))
            store(joint, (k, UNITS + start), others)
    _remember(network.layers.joint, joint, network.gates)
    _copy(own, 2 * UNITS, summary, 0, UNITS)
    _copy(joint, 2 * UNITS, summary, UNITS, UNITS)


@inlined
def estimate(network: Network, features: np.ndarray, summary: np.ndarray, estimates: np.ndarray) -> None:
    """Fills `estimates` (outputs, ESTIMATES) from the past alone."""
    _dense(network.layers.head, summary, estimates)
    _refine_bands(network.layers.bands[0], features, estimates)


@inlined
def estimate_in_hindsight(network: Network, features: np.ndarray, summary: np.ndarray, estimates: np.ndarray) -> None:
    """The same from the future too: it is called for a recording's hops from the last to the first."""
    _copy(summary, 0, network.backward, 0, 2 * UNITS)
    _remember(network.layers.backward, network.backward, network.gates)
    _dense(network.layers.hindsight, network.backward, estimates)
    _refine_bands(network.layers.bands[1], features, estimates)


@realtime
def _refine_bands(weights: np.ndarray, features: np.ndarray, estimates: np.ndarray) -> None:
    for k in range(len(features)):
        for start in range(0, BANDS, WIDTH):
            opening, blend = load(estimates, (k, OPEN + start)), load(estimates, (k, BLEND + start))
            tone = load(estimates, (k, TONE + start))
            for unit in range(BAND_UNITS):
                value = spread(estimates[k, CONTEXT + unit])
                for kind in range(KINDS):
                    value += load(features, (k, kind * BANDS + start)) * weights[unit, kind]
                value = larger(value, 0)
                opening += value * weights[unit, KINDS]
                blend += value * weights[unit, KINDS + 1]
                tone += value * weights[unit, KINDS + 2]
            store(estimates, (k, OPEN + start), opening)
            store(estimates, (k, BLEND + start), blend)
            store(estimates, (k, TONE + start), tone)


@inlined
def wipe(memory: np.ndarray) -> None:
    for k in range(len(memory)):
        for start in range(0, memory.shape[1], WIDTH):
            store(memory, (k, start), spread(0))


@inlined
def sigmoid(value: Any) -> Any:
    return _tanh(value * 0.5) * 0.5 + 0.5


@inlined
def _tanh(value: Any) -> Any:
    """A Padé approximation, right to 1e-4."""
    x = clamped(value, -4.97, 4.97)
    square = x * x
    return (
        x
        * (((square + 378) * square + 17325) * square + 135135)
        / (((square * 28 + 3150) * square + 62370) * square + 135135)
    )


@inlined
def _copy(source: np.ndarray, start: int, target: np.ndarray, place: int, count: int) -> None:
    for k in range(len(source)):
        for step in range(0, count, WIDTH):
            store(target, (k, place + step), load(source, (k, start + step)))


@inlined
def _remember(layer: Dense, memory: np.ndarray, gates: np.ndarray) -> None:
    _dense(layer, memory, gates)
    for k in range(len(memory)):
        for start in range(0, UNITS, WIDTH):
            cell = load(memory, (k, 3 * UNITS + start)) * sigmoid(load(gates, (k, UNITS + start)))
            cell += sigmoid(load(gates, (k, start))) * _tanh(load(gates, (k, 2 * UNITS + start)))
            cell = (cell + 1) - 1  # rounds what would become a denormal to zero
            store(memory, (k, 3 * UNITS + start), cell)
            store(memory, (k, 2 * UNITS + start), _tanh(cell) * sigmoid(load(gates, (k, 3 * UNITS + start))))


@realtime
def _dense(layer: Dense, inputs: np.ndarray, results: np.ndarray) -> None:
    """Two outputs at a time, since fetching the weights takes longer than using them."""
    matrix = shaped(layer.matrix, (_BLOCK,))
    for k in range(0, len(inputs), 2):
        other = min(k + 1, len(inputs) - 1)
        for block in range(len(matrix)):
            low = high = other_low = other_high = spread(0)
            for i in range(matrix.shape[1]):
                first, second = load_shorts(matrix, (block, i)), load_shorts(matrix, (block, i, WIDTH))
                low, high = low + first * inputs[k, i], high + second * inputs[k, i]
                other_low, other_high = other_low + first * inputs[other, i], other_high + second * inputs[other, i]
            for start, own, others in (block * _BLOCK, low, other_low), (block * _BLOCK + WIDTH, high, other_high):
                store(results, (k, start), own * layer.scale + load(layer.bias, (start,)))
                store(results, (other, start), others * layer.scale + load(layer.bias, (start,)))
