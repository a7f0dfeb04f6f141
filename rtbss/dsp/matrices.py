"""Small complex matrices, for a group of 16 bins at once: (rows, columns, real | imaginary, 16) float64.

A Hermitian matrix is stored packed, as (size, size, 16) float32: the real parts are on and above the diagonal, and
below it are the imaginary parts of the entries above.
"""

from typing import Any

import numpy as np

from rtbss.runtime.complex_simd import conjugate, get, imaginary, joined, narrowed, put, real, widened
from rtbss.runtime.jit import inlined, realtime
from rtbss.runtime.simd import load, load_complex, spread, store, store_complex

_LOADING = 5e-7  # of each diagonal entry, for each row: just above the rounding of float32 sums
_LEAST_SHARE, _TINY = 1e-12, 1e-30  # of the trace, and outright, that a silent channel is given


@inlined
def at(array: np.ndarray, index: tuple) -> Any:
    """Sixteen bins of a complex64 array whose last axis is the bins."""
    parts = load_complex(array, index)
    return joined(parts[0], parts[1])


@inlined
def set_at(array: np.ndarray, index: tuple, value: Any) -> None:
    store_complex(array, index, narrowed(real(value)), narrowed(imaginary(value)))


@realtime
def read(array: np.ndarray, first_bin: int, matrix: np.ndarray) -> None:
    """From (rows, columns, bins) complex64."""
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            put(matrix, (row, column), at(array, (row, column, first_bin)))


@realtime
def write(matrix: np.ndarray, array: np.ndarray, first_bin: int) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            set_at(array, (row, column, first_bin), get(matrix, (row, column)))


@realtime
def unpack(packed: np.ndarray, matrix: np.ndarray) -> None:
    """A covariance, loaded so that it can be inverted."""
    trace = spread(0)
    for row in range(len(packed)):
        trace += load(packed, (row, row))
    least = widened(trace) * _LEAST_SHARE + _TINY
    for row in range(len(packed)):
        put(matrix, (row, row), widened(load(packed, (row, row))) * (1 + _LOADING * len(packed)) + least)
        for column in range(row + 1, len(packed)):
            entry = joined(load(packed, (row, column)), load(packed, (column, row)))
            put(matrix, (row, column), entry)
            put(matrix, (column, row), conjugate(entry))


@realtime
def pack(matrix: np.ndarray, packed: np.ndarray) -> None:
    for row in range(len(packed)):
        for column in range(row, len(packed)):
            store(packed, (column, row), narrowed(imaginary(get(matrix, (row, column)))))
            store(packed, (row, column), narrowed(real(get(matrix, (row, column)))))


@realtime
def add_outer(packed: np.ndarray, vectors: np.ndarray, number: int, first_bin: int, weight: Any) -> None:
    """Adds weight * a aᴴ, where a is that column of `vectors` (size, columns, bins) complex64."""
    for row in range(len(packed)):
        a, b = load_complex(vectors, (row, number, first_bin))
        a, b = a * weight, b * weight
        for column in range(row, len(packed)):
            c, d = load_complex(vectors, (column, number, first_bin))
            above = load(packed, (row, column)) + a * c + b * d
            store(packed, (column, row), load(packed, (column, row)) + b * c - a * d)
            store(packed, (row, column), above)


@realtime
def invert(matrix: np.ndarray) -> None:
    """In place, by Gauss and Jordan. It must be positive definite, and so needs no pivoting."""
    size = len(matrix)
    for pivot in range(size):
        scale = 1 / real(get(matrix, (pivot, pivot)))
        put(matrix, (pivot, pivot), 1.0)
        for column in range(size):
            put(matrix, (pivot, column), get(matrix, (pivot, column)) * scale)
        for row in range(size):
            if row != pivot:
                factor = get(matrix, (row, pivot))
                put(matrix, (row, pivot), 0.0)
                for column in range(size):
                    put(matrix, (row, column), get(matrix, (row, column)) - factor * get(matrix, (pivot, column)))


@realtime
def multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    for row in range(len(left)):
        for column in range(right.shape[1]):
            put(product, (row, column), dot(left, row, right, column))


@inlined
def dot(left: np.ndarray, row: int, right: np.ndarray, column: int) -> Any:
    entry = joined(0, 0)
    for n in range(len(right)):
        entry += get(left, (row, n)) * get(right, (n, column))
    return entry


@realtime
def adjoint(matrix: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            put(result, (column, row), conjugate(get(matrix, (row, column))))
