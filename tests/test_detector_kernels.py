"""The detector's and the gains' kernels against plain numpy."""

import itertools

import numba
import numpy as np
import pytest
from helpers import RATE, decibels
from scipy.signal import lfilter, welch
from scipy.special import expit

from rtbss.dsp import gains
from rtbss.dsp.filterbank import BANDS, TOP, new_bank
from rtbss.evaluation import scenes
from rtbss.recording.hindsight import Hindsight
from rtbss.talkers import leak, network
from rtbss.talkers.features import FEATURES, KINDS
from rtbss.talkers.network import UNITS


def resonated(bank, signals):
    """(..., BANDS, frames), through one resonator."""
    poles = bank.poles[0] + 1j * bank.poles[1].astype(float)
    signals = np.broadcast_to(signals, (*signals.shape[:-2], BANDS, signals.shape[-1]))
    return np.stack([lfilter([bank.feeds[b]], [1, -poles[b]], signals[..., b, :]) for b in range(BANDS)], -2)


@numba.njit
def play(state, wanted, microphones, out):
    hop = len(state.glide)
    for number in range(len(wanted)):
        gains.aim(state, wanted[number], True)
        gains.apply(state, microphones, out, number * hop, hop, 0)


@pytest.mark.parametrize("rate", [8000, 48_000])
def test_gains(rate):
    rng, bank, hop = np.random.default_rng(0), new_bank(rate, filling=True), 64
    x, y = rng.standard_normal((2, 3, 20 * hop), np.float32)
    wanted, state, out = rng.random((20, 3, 3, BANDS), np.float32), gains.new_gains(rate, hop, 3), y.copy()
    wanted[:, :, gains.TONE] = 0
    ends = np.concatenate([state.ends[None, :, 1], wanted])
    play(state, wanted, x, out)
    a, b, _ = (
        (ends[:-1, ..., None] + np.diff(ends, axis=0)[..., None] * state.glide)
        .transpose(2, 1, 3, 0, 4)
        .reshape(3, 3, BANDS, -1)
    )
    mixed = a * y[:, None] + b * x[:, None]
    fed = mixed - mixed[:, TOP, None]
    parts = bank.parts[:, None] * (resonated(bank, fed).real - bank.feeds[:, None] * fed / 2)
    np.testing.assert_allclose(out, mixed[:, TOP] + parts.sum(1), atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 16_000, 48_000])
@pytest.mark.parametrize("pole", [0, 0.9])
def test_the_room_tone_has_the_level_and_colour_that_was_measured(rate, pole):
    bank, hops = new_bank(rate), rate // 16
    noise = lfilter([1], [1, -(pole ** (RATE / rate))], np.random.default_rng(0).standard_normal((1, 64 * hops)))
    wanted, out = np.zeros((hops, 1, 3, BANDS), np.float32), np.zeros((1, 64 * hops), np.float32)
    wanted[:, :, gains.TONE] = np.mean(abs(resonated(bank, resonated(bank, noise[None]))) ** 2, -1)
    play(gains.new_gains(rate, 64, 1), wanted, out.copy(), out)
    hz, spectra = welch(np.vstack([noise, out]), rate, nperseg=rate // 50)
    assert abs(decibels(out, noise)) < 1
    assert abs(10 * np.log10(spectra[1] / spectra[0])[(hz > 50) & (hz < min(0.45 * rate, 16_000))]).max() < 4.5


def most_of_others(values):
    return np.array([np.delete(values, k, 0).max(0) for k in range(len(values))])


def test_features():
    x = np.ascontiguousarray(scenes.conversation("array", 3, 3).mixture[RATE : RATE + 40 * 128].T)
    y, bank, hindsight = x - 0.6 * x[::-1], new_bank(RATE), Hindsight(RATE, 3, network.layers_for(3), 40)
    hindsight.take_in(x, y, np.array([3.0, 7.0, 0.0]))
    found = (
        hindsight.chain.detector.recent.features[..., : KINDS * BANDS]
        .reshape(40, 3, KINDS, BANDS)
        .transpose(2, 1, 3, 0)
    )

    def summed(products):
        return lfilter([0.7], [1, -0.3], products[..., 15::16].reshape(3, BANDS, 40, 8).mean(-1))

    u, v = (resonated(bank, resonated(bank, one[:, None])) for one in (x, y))
    microphone, filtered, cross = summed(abs(u) ** 2), summed(abs(v) ** 2), summed(u * (u.sum(0) - u).conj())
    cross /= np.sqrt(microphone * summed(abs(u.sum(0) - u) ** 2))
    expected = {
        2: np.log2(filtered / microphone) / 4 + 0.4,
        3: np.log2(most_of_others(filtered) / most_of_others(microphone)) / 4 + 0.4,
        4: np.log2(microphone / most_of_others(microphone)) / 4,
        5: cross.real,
        6: cross.imag,
        7: summed(u * v.conj()).real / np.sqrt(microphone * filtered) - 0.5,
        8: np.log2(filtered / lfilter([0.08], [1, -0.92], filtered)) / 3 + 0.3,
        9: np.log2(filtered / most_of_others(lfilter([0.08], [1, -0.92], filtered))) / 5 + 0.2,
    }
    for kind, feature in expected.items():
        np.testing.assert_allclose(found[kind, :, : TOP + 1], feature[:, : TOP + 1].clip(-3, 3), atol=0.035)


@numba.njit
def think(state, features, summaries, live, hindsight):
    for hop in range(len(features)):
        network.listen(state, features[hop], summaries[hop])
        network.estimate(state, features[hop], summaries[hop], live[hop])
    for hop in range(len(features) - 1, -1, -1):
        network.estimate_in_hindsight(state, features[hop], summaries[hop], hindsight[hop])


@pytest.mark.parametrize("outputs", [2, 3, 8])
def test_the_network_for_any_count(outputs):
    with np.load(network.weights_for(outputs)) as file:
        arrays = {name: file[name].astype(float) for name in file}

    def dense(name, inputs):
        return inputs @ arrays[name] + arrays[f"{name}_bias"]

    def lstm(name, inputs):
        results, cell = [np.zeros((outputs, UNITS))], 0
        for one in inputs:
            entry, keep, new, out = np.split(dense(name, np.hstack([one, results[-1]])), 4, -1)
            cell = expit(keep) * cell + expit(entry) * np.tanh(new)
            results.append(expit(out) * np.tanh(cell))
        return np.array(results[1:])

    def refined(estimates, weights):
        bands = features[..., : KINDS * BANDS].reshape(12, outputs, KINDS, BANDS)
        units = np.maximum(weights[:, :KINDS] @ bands + estimates[..., network.CONTEXT :, None], 0)
        estimates[..., : 3 * BANDS] += (weights[:, KINDS:].T @ units).reshape(12, outputs, -1)
        return estimates

    features = 0.3 * np.random.default_rng(0).standard_normal((12, outputs, FEATURES), np.float32)
    summaries, live, hindsight = np.zeros((3, 12, outputs, 2 * UNITS), np.float32)
    think(network.new_network(network.layers_for(outputs), outputs), features, summaries, live, hindsight)
    own = lstm("own", np.maximum(dense("first", features), 0))
    both = np.dstack([own, lstm("joint", np.dstack([own, most_of_others(own.swapaxes(0, 1)).swapaxes(0, 1)]))])
    future = np.dstack([both, lstm("backward", both[::-1])[::-1]])
    np.testing.assert_allclose(live, refined(dense("head", both), arrays["bands"][0]), atol=0.02)
    np.testing.assert_allclose(hindsight, refined(dense("hindsight", future), arrays["bands"][1]), atol=0.02)


def test_the_leak_meter(rng):
    @numba.njit
    def meter_all(meter, microphones, out, activity):
        for hop in range(len(activity)):
            leak.add_power(meter, hop, microphones, out, 8 * hop, 8)
            leak.end_hop(meter, hop, activity[hop])

    activity = (np.arange(900)[:, None] // 100 % 3 == np.arange(3)) * rng.uniform(0.9, 1, (900, 3))
    signals = rng.standard_normal((2, 3, 7200)) * (activity.T.repeat(8, 1) + np.reshape([0.3, 0.01], (2, 1, 1)))
    meter_all(meter := leak.new_meter(3), *signals, activity)
    held = np.array(list(itertools.accumulate(activity, lambda last, now: np.maximum(0.93 * last, now))))
    powers, spoke = np.square(signals).reshape(2, 3, 900, 8).sum(3)[..., :-9], activity[:-9].T
    levels = [
        (powers * weights**8).sum(2) / (weights**8).sum(1)
        for weights in (spoke, most_of_others(spoke) * (1 - held[9:].T))
    ]
    np.testing.assert_allclose(leak.leak_db(meter), 10 * np.log10(levels[0] / levels[1]), atol=0.01)
