"""Each kernel against a plain numpy twin, and each gradient against finite differences."""

import numba
import numpy as np
import pytest
import scipy.linalg
from helpers import RATE
from scipy.signal import fftconvolve, lfilter
from twins import complex_normal, from_lanes, hermitian, packed, slopes

from rtbss import Separator
from rtbss.candidate import Candidate
from rtbss.dsp import hum, limiter, matrices
from rtbss.dsp.causal import fit_causal
from rtbss.dsp.convolution import convolved
from rtbss.dsp.stft import stft
from rtbss.methods import kma, one_unit
from rtbss.runtime import simd
from rtbss.settings import Settings
from rtbss.stream import kma_candidate, switches
from rtbss.stream.processor import Processor, run
from rtbss.talkers import health
from rtbss.timing import Timing


def test_lanes(rng):
    @numba.njit
    def compute(a, b, out):
        x, y = simd.load(a, (0,)), simd.load(b, (1, 3))
        simd.store(out, (0,), simd.larger(x * y - 2, y) / simd.sqrt(x + 1) + simd.smaller(x, 0.5))
        return simd.total(x)

    a, b, out = rng.random(16, np.float32), 9 * rng.random((2, 19), np.float32), np.zeros(16, np.float32)
    assert compute(a, b, out) == pytest.approx(a.sum(), rel=1e-6)
    np.testing.assert_allclose(out, np.maximum(a * b[1, 3:] - 2, b[1, 3:]) / np.sqrt(a + 1) + np.minimum(a, 0.5), 1e-5)


def test_matrices(rng):
    roots, other = complex_normal(rng, 16, 5, 7), complex_normal(rng, 5, 3, 16)
    full, (matrix, right, product, turned) = (
        roots @ roots.conj().mT,
        (np.empty((*shape, 2, 16)) for shape in [(5, 5), (5, 3), (5, 3), (3, 5)]),
    )
    matrices.unpack(packed(full)[0], matrix)
    matrices.invert(matrix)
    matrices.read(other, 0, right)
    matrices.multiply(matrix, right, product)
    matrices.adjoint(product, turned)
    matrices.write(turned, found := np.empty((3, 5, 16), np.complex64), 0)
    np.testing.assert_allclose(found.T, np.linalg.solve(full, other.transpose(2, 0, 1)).conj(), atol=1e-4)
    matrices.pack(matrix, inverse := np.empty((5, 5, 16), np.float32))
    np.testing.assert_allclose(hermitian(inverse[None]), np.linalg.inv(full), atol=1e-4)


@pytest.mark.parametrize(
    ("rate", "shape"),
    [(8000, (2, 2, 1)), (8000, (2, 2, 128)), (8000, (3, 3, 129)), (16_000, (3, 8, 4096)), (96_000, (2, 5, 5000))],
)
def test_convolver_and_crossfade(rng, rate, shape):
    outputs, microphones, taps = shape
    processor = Processor(Timing(rate, 0), Settings(suppress=False, microphones=microphones, talkers=outputs))
    x, y = rng.uniform(-1, 1, (20_000, microphones)).astype(np.float32), np.empty((20_000, outputs), np.float32)
    filters, due = rng.standard_normal(shape) * 0.2 / taps**0.5, 1024
    processor.post(Candidate("complexity", filters, tuple(range(outputs))), due)
    run(processor.address, x, y)
    share = ((np.arange(len(x)) + 1 - due) / processor.state.fade).clip(0, 1)[:, None]
    filtered = fftconvolve(x.T[None], filters, axes=-1).sum(1).T[: len(x)]
    np.testing.assert_allclose(y, share * filtered + (1 - share) * x[:, :outputs], atol=5e-6)


@pytest.mark.parametrize(("start", "count"), [(0, 30_000), (-50, 70), (29_990, 400), (7, 0)])
def test_offline_convolution(rng, start, count):
    x, filters = rng.standard_normal((3, 30_000)), rng.standard_normal((2, 3, 300))
    expected = np.pad(fftconvolve(x[None], filters, axes=-1).sum(1), ((0, 0), (100, 200)))
    np.testing.assert_allclose(convolved(filters, x, start, count), expected[:, 100 + start :][:, :count], atol=1e-9)


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_stft(rng, channels):
    audio, window = rng.standard_normal((channels, 3000), np.float32), rng.random(480, np.float32)
    spectra, levels = stft(audio, window, 700, 15)
    pieces = np.lib.stride_tricks.sliding_window_view(audio, 480, 1)[:, ::-700][:, ::-1].astype(float)
    np.testing.assert_allclose(levels, (pieces**2).sum((0, 2)), 1e-5)
    expected = np.fft.rfft(pieces * window)[..., :-1] / np.sqrt(levels)[:, None]
    np.testing.assert_allclose(from_lanes(spectra), expected.transpose(1, 2, 0), atol=1e-5)


def test_limiter(rng):
    heard, out = (
        rng.standard_normal((4, 3000), np.float32) * np.geomspace(1, 1e-3, 3000, dtype="f"),
        rng.laplace(size=(3, 3000)).astype("f"),
    )
    state, expected, peak, gains = limiter.new_limiter(8000, 3), out.copy(), 0, np.ones(3)
    for n in range(3000):
        peak = max(peak * state.fade, float(abs(heard[:, n]).max()))
        gains = np.minimum(np.minimum(gains + state.release, 1), limiter.HEADROOM * peak / abs(out[:, n]))
        expected[:, n] *= gains
    limiter.limit(state, heard, out, 0, 3000)
    np.testing.assert_allclose(out, expected, 1e-5)
    assert gains.max() < 0.5


def test_switches(rng):
    @numba.njit
    def apply(state, talkers, heard, out):
        switches.route(state, talkers, out, out.shape[1])
        switches.monitor(state, heard, out, out.shape[1])

    state, (talkers, heard, out) = (
        switches.new_switches(8000, np.arange(3)),
        rng.standard_normal((3, 3, 300), np.float32),
    )
    state.order[:], state.muted[1], state.bypass[0] = (2, 1, 0), True, 1
    apply(state, talkers, heard, out)
    share = np.minimum(np.arange(1, 301) / 160, 1)
    routed = (share * talkers[::-1] + (1 - share) * talkers) * (1 - np.outer([0, 1, 0], share))
    np.testing.assert_allclose(out, share * routed + (1 - share) * heard, atol=1e-5)


def test_health_products_and_clipping(rng):
    block, found = rng.standard_normal((3, 2048), np.float32), np.empty((4, 3, 3))
    health._change_products(block, found)
    changes = np.diff(block.reshape(3, 4, -1))[..., :496].swapaxes(0, 1)
    np.testing.assert_allclose(found, changes @ changes.mT, atol=1e-2)
    assert [health.is_clipped(one) for one in (block[0], block[0].clip(-2, 2), np.sign(block[0]))] == [
        False,
        True,
        False,
    ]


def test_the_cells_that_a_matrix_cancels(rng):
    talkers = complex_normal(rng, 2, 9, 128) * (rng.random((2, 9, 32)) < 0.5).repeat(4, -1)
    x, weights = np.einsum("mk,ktf->mtf", [[1, 0.5], [0.4, 1]], talkers), np.array([[1, -0.5], [-0.44, 1]])
    spectra = np.float32([x.real, x.imag]).reshape(2, 2, 9, 8, 16).transpose(2, 3, 1, 0, 4).copy()
    left, uncancelled = (
        powers.reshape(2, 9, 32, 4).sum(-1)[..., 2:]
        for powers in (abs(np.tensordot(weights, x, 1)) ** 2, np.tensordot(weights**2, abs(x) ** 2, 1))
    )
    expected = [(left < share * uncancelled).mean((1, 2)) for share in (1e-2, 1e-3)]
    np.testing.assert_allclose(kma_candidate._shares(spectra, weights), expected)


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


@pytest.mark.parametrize("inputs", [2, 3])
def test_causal_fit_is_weighted_least_squares(rng, inputs):
    size, taps = 64, 16
    goal = np.fft.rfft(rng.standard_normal((inputs, size)))
    roots = np.fft.rfft(rng.standard_normal((inputs + 2, inputs, 4)), size)  # rows of the root, inputs, bins
    roots[..., -1] = 0  # the last bin is left out
    weights = packed(np.einsum("rif,rjf->fij", roots, roots.conj())[:-1])
    found = fit_causal(goal[:, :-1].astype(np.complex64), weights, taps, 40, None)
    system = np.block([[scipy.linalg.circulant(np.fft.irfft(root)) for root in row] for row in roots])
    causal = (size * np.arange(inputs)[:, None] + np.arange(taps)).ravel()
    expected = np.linalg.lstsq(system[:, causal], system @ np.fft.irfft(goal).ravel())[0]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-3)


def test_hum_filter(rng):
    x = rng.standard_normal((4000, 3)).astype(np.float32)
    speed, twin = np.pi * 8 / RATE, x.astype(float)
    # The tones' followers in parallel, inside one feedback loop.
    followers = [([0, speed], [1, -1])]
    followers += [
        ([0, 2 * speed * c, -2 * speed], [1, -2 * c, 1]) for c in np.cos(2 * np.pi * np.array([50, 60]) / RATE)
    ]
    z = np.exp(-2j * np.pi * np.arange(1, 1 << 16, 2) / (1 << 16))
    loop = 1 + sum(np.polyval(top[::-1], z) / np.polyval(bottom[::-1], z) for top, bottom in followers)
    response = (np.fft.ifft(1 / loop) * np.exp(1j * np.pi * np.arange(1 << 15) / (1 << 15))).real
    np.testing.assert_allclose(hum.HumFilter(RATE, 3).clean(x).T, lfilter(response[:4000], 1, twin, axis=0), atol=1e-4)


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
