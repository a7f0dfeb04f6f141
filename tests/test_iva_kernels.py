"""The estimator's kernels against plain numpy, for square and wide systems."""

import numpy as np
import pytest
from helpers import RATE
from scipy.signal import fftconvolve
from twins import complex_normal, from_lanes, hermitian, packed, slopes

from rtbss.dsp.stft import grid_of, stft
from rtbss.evaluation import scenes
from rtbss.iva import balance, demixing, filters, ordering, permutation, priors, source_model
from rtbss.iva.estimator import Iva

GRID = grid_of(1024, RATE)
SHAPES = pytest.mark.parametrize(("talkers", "microphones"), [(2, 2), (3, 3), (3, 5)])


@pytest.fixture
def frames(rng, talkers, microphones):
    audio = scenes.conversation("array", talkers, microphones).mixture[3 * RATE : 4 * RATE].T
    spectra, levels = stft(audio + 3e-3 * rng.standard_normal(audio.shape), GRID.window, 700, GRID.groups)
    return source_model.leveled(spectra, levels, np.linspace(1, 9, len(levels)), 1)


@pytest.fixture
def fit(rng, frames, talkers, microphones):
    found = Iva(GRID, microphones, range(microphones)[-talkers:])
    found.demixing += 0.2 * complex_normal(rng, *found.demixing.shape)
    found.measure(frames)
    return found


def by_bin(matrices):
    return matrices.transpose(2, 0, 1).astype(complex)


def signal(frames):
    return from_lanes(frames.spectra) * np.sqrt(frames.levels)[:, None, None]


def some_covariances(rng, talkers, microphones, bins=GRID.bins):
    roots = complex_normal(rng, bins, talkers, microphones, 2 * microphones).astype(complex)
    return roots @ roots.conj().mT


@SHAPES
def test_rows_are_scaled_to_their_microphones(frames, fit):
    x, w = signal(frames), by_bin(fit.demixing)
    covariance = np.einsum("t,tfm,tfn->fmn", frames.weights, x, x.conj()) / len(x)
    np.testing.assert_allclose(hermitian(fit.mean), covariance, rtol=1e-3, atol=1e-6)
    outputs = w @ covariance @ w.conj().mT
    mixing = covariance @ w.conj().mT @ np.linalg.inv(outputs)
    np.testing.assert_allclose(by_bin(fit.mixing), mixing, atol=0.02, rtol=0.02)
    np.testing.assert_allclose(mixing[:, fit.references, range(len(w[0]))], 1, atol=0.02)
    np.testing.assert_allclose(fit.power.T * fit.levels, outputs.diagonal(0, 1, 2).real, rtol=0.02)


@SHAPES
@pytest.mark.parametrize("detail", [source_model.BY_FRAME, source_model.BY_BAND, source_model.BY_CELL])
def test_reweighing(frames, fit, detail, talkers, microphones):
    covariances, x = np.ones((GRID.groups, talkers, microphones, microphones, 16), np.float32), signal(frames)
    room = source_model.new_room(fit.unit_rows, GRID, GRID.speech_bands)
    shares = source_model.reweigh(frames, fit.unit_rows, GRID, room, detail, covariances)
    power = abs(np.einsum("kmf,tfm->ktf", fit.demixing, x)) ** 2 / fit.levels[:, None, None]
    np.testing.assert_allclose(source_model.output_powers(frames, fit.unit_rows), power, rtol=1e-3, atol=1e-7)
    starts, widths = 16 * GRID.edges[:-1], 16 * np.diff(GRID.edges)
    bands = np.pad(np.add.reduceat(power, starts, -1) / widths, ((0, 0), (0, 0), (1, 1)), "edge")
    band = np.repeat(bands[..., :-2] + bands[..., 1:-1] + bands[..., 2:], widths, -1) / 3
    frame, cell = power.mean(2, keepdims=True), fftconvolve(power, [[[1, 1, 1, 0, 0, 0, 1, 1, 1]]], "same") / 6
    variance = [frame + 0 * band, (frame * band) ** 0.5, (frame * band) ** 0.125 * abs(cell) ** 0.75][detail]
    expected = np.einsum("ktf,tfm,tfn->fkmn", frames.weights[:, None] / (variance + 1e-4), x, x.conj())
    errors = np.linalg.matrix_norm(hermitian(covariances) - expected) / np.linalg.matrix_norm(expected)
    assert errors.max() < (0.07 if detail == source_model.BY_CELL else 1e-4)  # a cell's power is raised roughly
    np.testing.assert_allclose(shares, np.add.reduceat(power / power.sum(0), starts, -1) / widths, atol=1e-3)


@pytest.mark.parametrize(("talkers", "steps"), [(2, 1), (5, 300)])
def test_updated_rows_are_where_the_gradient_vanishes(rng, talkers, steps):
    covariances, (rows, mixing) = some_covariances(rng, talkers, talkers, 16), np.zeros((2, talkers, talkers, 16), "F")
    mixing[range(talkers), range(talkers)] = 1
    for _ in range(steps):
        demixing.update(packed(covariances), np.transpose(np.triu_indices(talkers, 1)).copy(), rows, mixing)
    np.testing.assert_allclose(by_bin(rows) @ by_bin(mixing), np.eye(talkers) + 0 * covariances[:, 0], atol=1e-3)
    for w, weighted in zip(by_bin(rows), covariances, strict=True):

        def cost(parts, weighted=weighted):
            w = parts @ [1, 1j]
            return np.log(np.einsum("ki,kij,kj->k", w, weighted, w.conj()).real).sum() - 2 * np.linalg.slogdet(w)[1]

        parts = np.stack([w.real, w.imag], -1)
        np.testing.assert_allclose(slopes(cost, parts) * abs(w).max(), 0, atol=0.01)
        assert cost(parts) < cost(parts[::-1])


@SHAPES
def test_priors(rng, fit, talkers, microphones):
    before = some_covariances(rng, talkers, microphones)
    priors.anchor(found := packed(before), 1, fit.mixing, 0.3)
    path = fit.mixing[:, 1].T / np.linalg.norm(fit.mixing[:, 1], axis=0)[:, None]
    added = np.einsum("fkmm,k,fi,fj->fkij", before, 0.3 * (np.arange(talkers) != 1), path, path.conj())
    np.testing.assert_allclose(hermitian(found), before + added, atol=1e-3)

    priors.smooth(found := packed(before), fit.unit_rows, 2, 0.2)
    group = np.arange(GRID.bins) // 16
    near, w = abs(group[:, None] - group) <= 2, by_bin(fit.demixing)
    sums = np.tensordot(near, before, 1)
    own, given = (near @ np.einsum("fki,fkij,fkj->fk", w, one, w.conj()).real for one in (before, sums))
    np.testing.assert_allclose(hermitian(found), before + 0.2 * (own / given)[..., None, None] * sums, atol=1e-3)


@SHAPES
def test_errors_are_weighted_by_the_talkers(rng, fit, talkers):
    added, factors, found = rng.random(talkers), rng.random(GRID.groups) + 1, np.empty_like(fit.mean)
    filters._weigh_errors(fit.mean, fit.mixing, fit.power, added, factors, found)
    expected = hermitian(fit.mean) + np.einsum("k,kf,mkf,nkf->fmn", added, fit.power, fit.mixing, fit.mixing.conj())
    expected = expected * factors.repeat(16)[:, None, None] + 3e-3 * np.eye(len(fit.mixing))
    np.testing.assert_allclose(hermitian(found), expected, rtol=1e-3, atol=1e-5)


@SHAPES
def test_rows_are_matched_to_talkers(rng, fit, talkers):
    order = np.roll(np.arange(talkers), 1)
    rows = fit.demixing[order] * complex_normal(rng, talkers, 1, GRID.bins) + 0.02 * complex_normal(
        rng, *fit.demixing.shape
    )
    passed = abs(np.einsum("kmf,mjf->kjf", rows, fit.mixing)) ** 2 * fit.power * fit.levels[:, None]
    found = ordering._kinship(rows, fit.mixing, fit.power, fit.levels, 1, 9)
    np.testing.assert_allclose(found, (passed / passed.sum(1, keepdims=True))[..., 16:144].sum(2), rtol=1e-3)
    assert ordering.matching(fit, rows) == order.tolist()


@pytest.mark.parametrize(("talkers", "microphones"), [(2, 2), (4, 4)])
def test_code_lengths_with_a_gain_undone(frames, fit, microphones):
    undo, edges = np.array([1, 0.1, 0.7, 5]), GRID.edges[1:9]
    x = from_lanes(frames.spectra)[3] * np.where(np.arange(microphones) == 1, undo[:, None, None], 1)
    powers = abs(np.einsum("kmf,ufm->ukf", fit.demixing, x)[..., : 16 * edges[-1]]) ** 2
    expected = np.log(np.add.reduceat(powers, 16 * edges[:-1], -1)).mean(2).sum(1) - 2 * np.log(undo)
    found = balance._code_lengths(frames.spectra[3:4], fit.unit_rows, edges, 1, undo)
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-3)


def test_the_vote_finds_swapped_bands(rng):
    swapped, weights = rng.random(30) < 0.3, rng.random(80, np.float32)
    leads = np.float32((rng.uniform(-1, 1, (80, 1)) + 0.8 * rng.standard_normal((80, 30))) * np.where(swapped, -1, 1))
    np.testing.assert_array_equal(permutation.swapped_bands(leads, weights, np.zeros(30, np.float32)), swapped)
    products, distances = np.cov(leads.T, aweights=weights), abs(np.subtract.outer(range(30), range(30)))
    correlations = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    expected = correlations * (0.05 + np.exp(-distances / 2.5)) * (distances > 0)
    np.testing.assert_allclose(permutation._agreement(leads, weights), expected, atol=1e-4)


def test_harmonics_find_a_swapped_fundamental(rng):
    bin_hz, swapped = RATE / 4096, np.arange(45, 55)
    powers = np.float32(
        rng.random((2, 40, 1)) ** 3 * rng.uniform(0.5, 1, (2, 40, 16 * permutation.harmonic_groups(bin_hz)))
    )
    powers[..., swapped] = powers[::-1][..., swapped]
    np.testing.assert_array_equal(permutation.swapped_fundamentals(*powers, np.ones(40, np.float32), bin_hz), swapped)
