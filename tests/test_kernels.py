"""Each kernel against a plain numpy twin, and each gradient against finite differences."""

import numba
import numpy as np
import pytest
import scipy.linalg
from helpers import RATE, scene
from scipy.signal import fftconvolve, lfilter

from rtbss import Separator
from rtbss.candidate import Candidate
from rtbss.dsp import hum
from rtbss.dsp.causal import fit_causal
from rtbss.dsp.spectra import cross_spectra, grid_of
from rtbss.iva import demixing, permutation, source_model
from rtbss.methods import kma, one_unit
from rtbss.runtime import simd
from rtbss.settings import Settings
from rtbss.stream.processor import Processor, run
from rtbss.timing import Timing


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def slopes(function, point, step=1e-6):
    moves = np.eye(point.size).reshape(-1, *point.shape) * step
    return np.reshape([(function(point + move) - function(point - move)) / (2 * step) for move in moves], point.shape)


def matrices(parts):
    """(groups, 4, 16) cross-spectra as (bins, 2, 2) Hermitian matrices."""
    uu, vv, real, imaginary = np.moveaxis(parts, -2, 0).reshape(4, *parts.shape[:-3], -1).astype(float)
    return np.moveaxis([[uu, real + 1j * imaginary], [real - 1j * imaginary, vv]], (0, 1), (-2, -1))


def test_lanes(rng):
    @numba.njit
    def compute(a, b, out):
        x, y = simd.load(a, (0,)), simd.load(b, (1, 3))
        simd.store(out, (0,), simd.larger(x * y - 2, y) / simd.sqrt(x + 1) + simd.smaller(x, 0.5))
        return simd.total(x)

    a, b, out = rng.random(16, np.float32), 9 * rng.random((2, 19), np.float32), np.zeros(16, np.float32)
    assert compute(a, b, out) == pytest.approx(a.sum(), rel=1e-6)
    np.testing.assert_allclose(out, np.maximum(a * b[1, 3:] - 2, b[1, 3:]) / np.sqrt(a + 1) + np.minimum(a, 0.5), 1e-5)


@pytest.mark.parametrize(("rate", "taps"), [(8000, 1), (8000, 128), (8000, 129), (16_000, 4096), (96_000, 5000)])
def test_convolver_and_crossfade(rng, rate, taps):
    processor = Processor(Timing(rate, 0), Settings(latency_ms=0, suppress=False))
    x = rng.uniform(-1, 1, (20_000, 2)).astype(np.float32)
    filters, y, due = rng.standard_normal((2, 2, taps)) * 0.2 / taps**0.5, np.empty_like(x), 1024
    processor.post(Candidate("complexity", filters), due)
    run(processor.address, x, y)
    share = ((np.arange(len(x)) + 1 - due) / processor.state.fade).clip(0, 1)[:, None]
    filtered = fftconvolve(x.T[None], filters, axes=-1).sum(1).T[: len(x)]
    np.testing.assert_allclose(y, share * filtered + (1 - share) * x, atol=3e-6)


def kurtosis(y):
    return (y**4).mean(-1) / (y**2).mean(-1) ** 2


def test_kma_corrections_are_gradients(rng):
    x, weights = np.array([[1, 0.5], [0.3, 1]]) @ rng.laplace(size=(2, 2000)), np.array([[1, 0.2], [-0.4, 0.8]])
    second, fourth = (tuple((x[0] ** (order - i) * x[1] ** i).mean() for i in range(order + 1)) for order in (2, 4))

    def ours(w):
        return np.log(kurtosis(w @ x)).sum() + 3 * np.log(
            np.linalg.det(np.cov(w @ x, bias=True) + np.outer(*[(w @ x).mean(1)] * 2)) / ((w @ x) ** 2).mean(1).prod()
        )

    both = numba.njit(
        lambda a, b, c, d, s, f: (kma.published_correction(a, b, c, d, s, f), kma.correction(a, b, c, d, s, f))
    )
    published, default = np.reshape(both(*weights.ravel(), second, fourth), (2, 2, 2))
    np.testing.assert_allclose(published, slopes(lambda w: kurtosis(w @ x).sum(), weights), 1e-5)
    np.testing.assert_allclose(default, slopes(ours, weights), 1e-5)


@pytest.mark.parametrize("norm", ["l2", "frobenius", "none"])
def test_published_kma_against_its_equations(rng, norm):
    x = (rng.laplace(size=(400, 2)) @ [[1, 0.5], [0.4, 1]]).astype(np.float32)
    step, forgetting = 2e-6 if norm == "none" else 1e-4, 0.99995
    weights, second, fourth, expected = np.array([[1, 0.1], [0.1, -1]]), 0, 0, []
    for sample in x.astype(float):
        second = forgetting * second + (1 - forgetting) * np.outer(sample, sample)
        fourth = forgetting * fourth + (1 - forgetting) * np.einsum("i,j,k,l", *[sample] * 4)
        y3x, yx = np.einsum("ijkl,ri,rj,rk->rl", fourth, *[weights] * 3), weights @ second
        y4, y2 = (y3x * weights).sum(1, keepdims=True), (yx * weights).sum(1, keepdims=True)
        correction = 4 * (y3x / y2**2 - y4 * yx / y2**3)
        size = {"l2": np.linalg.norm(correction, 2), "frobenius": np.linalg.norm(correction), "none": 1}[norm]
        weights = weights + step * correction / size * bool(expected)  # one sample has no gradient, only rounding
        expected.append(weights @ sample)
    separator = Separator(RATE, "kma", norm=norm, preset="paper")
    np.testing.assert_allclose(separator.process(x), expected, atol=2e-3 if norm != "none" else 1e-5)
    np.testing.assert_allclose(separator.status().weights, weights, atol=3e-4)
    assert abs(weights - [[1, 0.1], [0.1, -1]]).max() > 5e-3


@pytest.fixture
def frames():
    grid, audio = grid_of(1024, RATE), np.ascontiguousarray(scene("room", 8).mixture[RATE : 2 * RATE].T)
    spectra, levels = np.zeros((12, grid.groups, 4, 16), np.float32), np.zeros(12)
    cross_spectra(audio, 700, grid, spectra, levels)
    return (
        grid,
        audio,
        source_model.Frames(spectra, (levels / levels.mean()).astype(np.float32), np.linspace(0.2, 1.8, 12, dtype="f")),
    )


def test_cross_spectra(frames):
    grid, audio, found = frames
    pieces = np.lib.stride_tricks.sliding_window_view(audio, 1024, 1)[:, ::-700][:, 11::-1].astype(float)
    x = np.fft.rfft(pieces * grid.window)[..., :-1] / np.sqrt((pieces**2).sum((0, 2)))[:, None]
    np.testing.assert_allclose(matrices(found.spectra), np.einsum("itf,jtf->tfij", x, x.conj()), atol=1e-3)


@pytest.mark.parametrize("detail", [source_model.BY_FRAME, source_model.BY_BAND, source_model.BY_CELL])
def test_reweighing(rng, frames, detail):
    grid, _, found = frames
    demixing = np.eye(2) + 0.3 * (rng.standard_normal((grid.bins, 2, 2, 2)) @ [1, 1j])
    mean, meters = np.zeros((grid.groups, 4, 16), np.float32), np.zeros((grid.groups, 2, 4, 16), np.float32)
    spectrum, levels, covariances = np.zeros((2, grid.bins), np.float32), np.zeros(2), np.zeros_like(meters)
    source_model.average(found, mean)
    demixing.measure(demixing, mean, meters, spectrum, levels)
    shares = source_model.reweigh(found, meters, grid.edges, grid.speech_bands, detail, covariances)

    cells = matrices(found.spectra) * found.levels[:, None, None, None]
    power = np.einsum("fki,tfij,fkj->ktf", demixing, cells, demixing.conj()).real
    power /= (power * found.weights[:, None]).mean((1, 2), keepdims=True)
    starts, widths = 16 * grid.edges[:-1], 16 * np.diff(grid.edges)
    bands = np.pad(np.add.reduceat(power, starts, -1) / widths, ((0, 0), (0, 0), (1, 1)), "edge")
    band = np.repeat(bands[..., :-2] + bands[..., 1:-1] + bands[..., 2:], widths, -1) / 3
    frame, cell = power.mean(2, keepdims=True), fftconvolve(power, [[[1, 1, 1, 0, 0, 0, 1, 1, 1]]], "same") / 6
    variance = [frame + 0 * band, (frame * band) ** 0.5, (frame * band) ** 0.125 * abs(cell) ** 0.75][detail]
    expected = np.einsum("ktf,tfij->kfij", found.weights[:, None] / (variance + 1e-4), cells)
    np.testing.assert_allclose(matrices(covariances.swapaxes(0, 1)), expected, rtol=2e-3, atol=1e-5)
    np.testing.assert_allclose(spectrum, (power * found.weights[:, None]).mean(1), rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(shares, np.add.reduceat(power[0] / power.sum(0), starts, -1) / widths, atol=1e-3)


def test_solved_rows_are_where_the_gradient_vanishes(rng):
    x = rng.standard_normal((2, 2, 16, 5, 2)) @ [1, 1j]  # rows, microphones, bins, frames
    cross = (x[:, 0] * x[:, 1].conj()).sum(-1)
    parts = np.stack([*(abs(x) ** 2).sum(-1).swapaxes(0, 1), cross.real, cross.imag], 1)[None].astype(np.float32)
    found = np.zeros((16, 2, 2), complex)
    demixing.solve(parts, found)
    for w, covariances in zip(found, matrices(parts.swapaxes(0, 1)).swapaxes(0, 1), strict=True):

        def cost(pairs, covariances=covariances):
            w = pairs @ [1, 1j]
            return np.log(np.einsum("ki,kij,kj->k", w, covariances, w.conj()).real).sum() - np.log(
                abs(np.linalg.det(w)) ** 2
            )

        pairs = np.stack([w.real, w.imag], -1)
        np.testing.assert_allclose(slopes(cost, pairs) * abs(w).max(), 0, atol=1e-3)
        assert cost(pairs) < cost(pairs[::-1])
        np.testing.assert_allclose(np.linalg.inv(w).diagonal(), 1)  # each talker as their own microphone hears them


def test_the_vote_finds_swapped_bands(rng):
    swapped = rng.random(30) < 0.3
    shares = rng.random((80, 1)) + 0.4 * rng.standard_normal((80, 30))
    found = permutation.swapped_bands(
        np.where(swapped, 1 - shares, shares).astype(np.float32), np.ones(80, np.float32), np.zeros(30, np.float32)
    )
    np.testing.assert_array_equal(found, swapped)


def test_harmonics_find_a_swapped_fundamental(rng):
    grid = grid_of(4096, RATE)
    powers, swapped = rng.random((40, 2, 1)) ** 3 * rng.uniform(0.5, 1, (40, 2, grid.bins)), np.arange(45, 55)
    powers[..., swapped] = powers[:, ::-1][..., swapped]
    spectra, meters = np.zeros((40, grid.groups, 4, 16), np.float32), np.zeros((grid.groups, 2, 4, 16), np.float32)
    spectra[:, :, :2], meters[:, :, :2] = powers.reshape(40, 2, -1, 16).swapaxes(1, 2), np.eye(2)[..., None]
    frames = source_model.Frames(spectra, *np.ones((2, 40), np.float32))
    np.testing.assert_array_equal(permutation.swapped_fundamentals(frames, meters, grid.bin_hz), swapped)


def test_causal_fit_is_weighted_least_squares(rng):
    size, taps = 64, 24
    goal = np.fft.rfft(rng.standard_normal((2, 2, size)))
    roots = np.fft.rfft(rng.standard_normal((2, 3, 2, 4)), size)  # outputs, rows of the root, microphones, bins
    full = np.einsum("krif,krjf->kijf", roots.conj(), roots)
    weights = np.stack([full[:, 0, 0].real, full[:, 1, 1].real, full[:, 0, 1].real, full[:, 0, 1].imag], 1)
    found = fit_causal(goal.astype(np.complex64), weights.astype(np.float32), taps, 30, np.zeros((2, 2, 0), np.float32))
    for k in range(2):
        system = np.block([[scipy.linalg.circulant(np.fft.irfft(root)) for root in row] for row in roots[k]])
        causal = np.r_[:taps, size : size + taps]
        expected = np.linalg.lstsq(system[:, causal], system @ np.fft.irfft(goal[k]).ravel())[0]
        np.testing.assert_allclose(found[k].ravel(), expected, atol=1e-3)


def test_hum_filter(rng):
    x = rng.standard_normal((4000, 2)).astype(np.float32)
    speed, twin = np.pi * 8 / RATE, x.astype(float)
    # The tones' followers in parallel, inside one feedback loop.
    followers = [([0, speed], [1, -1])]
    followers += [
        ([0, 2 * speed * c, -2 * speed], [1, -2 * c, 1]) for c in np.cos(2 * np.pi * np.array([50, 60]) / RATE)
    ]
    z = np.exp(-2j * np.pi * np.arange(1, 1 << 16, 2) / (1 << 16))
    loop = 1 + sum(np.polyval(top[::-1], z) / np.polyval(bottom[::-1], z) for top, bottom in followers)
    response = (np.fft.ifft(1 / loop) * np.exp(1j * np.pi * np.arange(1 << 15) / (1 << 15))).real
    np.testing.assert_allclose(hum.HumFilter(RATE).clean(x).T, lfilter(response[:4000], 1, twin, axis=0), atol=1e-4)


def test_one_unit_cost_and_gradient(rng):
    audio, length, taps = rng.laplace(size=(2, 608)).cumsum(1) * 0.1 + rng.laplace(size=(2, 608)), 200, 8
    segments, filters = one_unit.Segments(length, taps, 3), rng.standard_normal((2, taps))
    for stop in 208, 408, 608:
        segments.add(audio[:, :stop])

    def cost(w, mu=0.7):
        y = fftconvolve(audio, w, axes=1).sum(0)[taps:608].reshape(3, length)
        gamma_0, gamma_1 = (y**2).mean(1), (y[:, 1:] * y[:, :-1]).sum(1) / length
        sigma = np.sqrt((gamma_0**2 - gamma_1**2) / gamma_0)
        residual = y[:, 1:] - (gamma_1 / gamma_0)[:, None] * y[:, :-1]
        entropy = np.log(2) / 2 + np.sqrt(2) * abs(residual).mean(1) / sigma + np.log(sigma)
        return entropy.mean() - mu * np.log((y**2).mean()) / 2

    found, gradient, _ = segments.gradient(filters, 0.7)
    assert found == pytest.approx(cost(filters), abs=1e-5)
    np.testing.assert_allclose(gradient, slopes(cost, filters), atol=1e-5)
