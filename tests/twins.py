"""Between the kernels' layouts and plain numpy's."""

import numpy as np


def complex_normal(rng, *shape):
    return (rng.standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)


def slopes(function, point, step=1e-6):
    moves = np.eye(point.size).reshape(-1, *point.shape) * step
    return np.reshape([(function(point + move) - function(point - move)) / (2 * step) for move in moves], point.shape)


def from_lanes(spectra):
    """(frames, groups, channels, real | imaginary, 16) as (frames, bins, channels)."""
    values = (spectra[..., 0, :] + 1j * spectra[..., 1, :].astype(float)).swapaxes(-1, -2)
    return values.reshape(len(values), -1, values.shape[-1])


def hermitian(parts):
    """(groups, ..., size, size, 16) packed, as (bins, ..., size, size)."""
    square = np.moveaxis(parts, -1, 1).reshape(-1, *parts.shape[1:-1]).astype(float)
    above = np.triu(square, 1) + 1j * np.tril(square, -1).mT
    return above + above.conj().mT + square * np.eye(square.shape[-1])


def packed(full):
    """The reverse of `hermitian`."""
    square = np.triu(full.real) + np.triu(full.imag, 1).mT
    return np.moveaxis(square.reshape(-1, 16, *full.shape[1:]), 1, -1).astype(np.float32, order="C")
