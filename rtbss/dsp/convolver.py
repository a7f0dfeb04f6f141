"""A 2x2 FIR of any length that adds no delay and gives the same bits however its input is cut.

The first `size` taps run in direct form. The rest run in partitions of `size` taps against a delay line of
spectra, which all filters share. The transform is a DFT of 2 * size points at odd half-bins: that leaves
exactly `size` complex bins, with no real ones at the ends. Spectra are (groups of 16 bins, real | imaginary, 16).
"""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined, realtime
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, shaped, spread, store, total

_NEGLIGIBLE_TAP = 1e-12  # smaller taps would make denormal products, which are many times slower


class Convolver(NamedTuple):
    basis: np.ndarray  # (size, groups, 2, 16): the DFT as a matrix
    turn: np.ndarray  # (16,): 1, -1, ...; times i, it moves a spectrum back by one partition
    recent: np.ndarray  # (2 microphones, 2 * size): the last partition of input, then the one being filled
    halves: np.ndarray  # (2, 2 microphones, groups, 2, 16): spectra of the last two partitions, each alone
    line: np.ndarray  # (groups, partitions, 2 microphones, 2, 16): the delay line, a ring
    filled: np.ndarray  # (1,): partitions of input so far
    # One of each for every slot that can hold a filter:
    heads: np.ndarray  # (slots, 2 outputs, 2 microphones, size): the first taps, reversed
    tails: np.ndarray  # (slots, groups, partitions, 2 outputs, 2 microphones, 2, 16): spectra of the others
    lengths: np.ndarray  # (slots,): partitions in use
    sums: np.ndarray  # (slots, 2 outputs, groups, 2, 16): what the tail adds to the partition being filled


def new_convolver(size: int, most_taps: int, slots: int) -> Convolver:
    groups, partitions = size // WIDTH, max(1, (most_taps - 1) // size)
    angles = np.outer(np.arange(size), np.arange(size) + 0.5).reshape(size, groups, WIDTH) * np.pi / size
    basis = aligned_zeros(size, groups, 2, WIDTH)
    basis[:, :, 0], basis[:, :, 1] = np.cos(angles), -np.sin(angles)
    return Convolver(
        basis=basis,
        turn=np.resize(np.array([1, -1], np.float32), WIDTH),
        recent=aligned_zeros(2, 2 * size),
        halves=aligned_zeros(2, 2, groups, 2, WIDTH),
        line=aligned_zeros(groups, partitions, 2, 2, WIDTH),
        filled=np.zeros(1, np.int64),
        heads=aligned_zeros(slots, 2, 2, size),
        tails=aligned_zeros(slots, groups, partitions, 2, 2, 2, WIDTH),
        lengths=np.zeros(slots, np.int64),
        sums=aligned_zeros(slots, 2, groups, 2, WIDTH),
    )


def set_filters(convolver: Convolver, slot: int, filters: np.ndarray) -> None:
    """Loads `filters` (2 outputs, 2 microphones, taps) into a slot that is not playing."""
    size, taps = len(convolver.basis), filters.shape[-1]
    partitions = (taps - 1) // size
    assert partitions <= convolver.line.shape[1], "the kernels check no bounds"
    padded = np.zeros((2, 2, (partitions + 1) * size), np.float32)
    np.multiply(filters, abs(filters) > _NEGLIGIBLE_TAP, out=padded[..., :taps])
    convolver.heads[slot] = padded[..., size - 1 :: -1]
    convolver.lengths[slot] = partitions
    _transform_tail(convolver.basis, padded, convolver.tails[slot])


@inlined
def _transform(basis: np.ndarray, pair: np.ndarray, start: int, group: int) -> tuple:
    """One group of bins of `size` samples of both rows of `pair`: real and imaginary, first row first."""
    a_real = a_imaginary = b_real = b_imaginary = spread(0)
    basis, first, second = shaped(basis, (2, WIDTH)), pair[0, start:], pair[1, start:]
    for n in range(len(basis)):
        cosine, sine = load(basis, (n, group, 0)), load(basis, (n, group, 1))
        a_real += cosine * first[n]
        a_imaginary += sine * first[n]
        b_real += cosine * second[n]
        b_imaginary += sine * second[n]
    return a_real, a_imaginary, b_real, b_imaginary


@realtime
def _transform_tail(basis: np.ndarray, filters: np.ndarray, tail: np.ndarray) -> None:
    size = len(basis)
    for group in range(len(tail)):
        for partition in range(filters.shape[2] // size - 1):
            for output in range(2):
                parts = _transform(basis, filters[output], (partition + 1) * size, group)
                for part in range(4):
                    store(tail, (group, partition, output, part // 2, part % 2), parts[part] * (1 / size))


@inlined
def take(convolver: Convolver, samples: np.ndarray, offset: int, count: int) -> None:
    """Adds `count` columns of `samples` (2, frames) at `offset` in the partition being filled."""
    for microphone in range(2):
        room = convolver.recent[microphone, len(convolver.basis) + offset :]
        for n in range(count):
            room[n] = samples[microphone, n]


@inlined
def render(convolver: Convolver, slot: int, offset: int, count: int, out: np.ndarray) -> None:
    """Writes the output of one slot's filters, for the frames just taken, into `out` (2, frames)."""
    basis, sums = shaped(convolver.basis, (2, WIDTH)), shaped(convolver.sums, (2, WIDTH))
    recent, heads = convolver.recent, convolver.heads
    for n in range(count):
        now = offset + n
        head_0 = head_1 = tail_0 = tail_1 = spread(0)
        for group in range(basis.shape[1]):
            tap = group * WIDTH
            left, right = load(recent, (0, now + 1 + tap)), load(recent, (1, now + 1 + tap))
            head_0 += left * load(heads, (slot, 0, 0, tap)) + right * load(heads, (slot, 0, 1, tap))
            head_1 += left * load(heads, (slot, 1, 0, tap)) + right * load(heads, (slot, 1, 1, tap))
            cosine, sine = load(basis, (now, group, 0)), load(basis, (now, group, 1))
            tail_0 += cosine * load(sums, (slot, 0, group, 0)) + sine * load(sums, (slot, 0, group, 1))
            tail_1 += cosine * load(sums, (slot, 1, group, 0)) + sine * load(sums, (slot, 1, group, 1))
        out[0, n], out[1, n] = total(head_0 + tail_0), total(head_1 + tail_1)


@inlined
def close_partition(convolver: Convolver) -> None:
    """Moves the partition that has just been filled into the delay line."""
    basis, recent, halves, line = convolver.basis, convolver.recent, convolver.halves, convolver.line
    size, turn = len(basis), load(convolver.turn, (0,))
    convolver.filled[0] += 1
    new, place = convolver.filled[0] % 2, -convolver.filled[0] % line.shape[1]
    for group in range(len(line)):
        parts = _transform(basis, recent, size, group)
        for microphone in range(2):
            real, imaginary = parts[2 * microphone], parts[2 * microphone + 1]
            store(halves, (new, microphone, group, 0), real)
            store(halves, (new, microphone, group, 1), imaginary)
            store(line, (group, place, microphone, 0), real - turn * load(halves, (1 - new, microphone, group, 1)))
            store(line, (group, place, microphone, 1), imaginary + turn * load(halves, (1 - new, microphone, group, 0)))
            store(recent, (microphone, group * WIDTH), load(recent, (microphone, size + group * WIDTH)))


@inlined
def sum_tail(convolver: Convolver, slot: int) -> None:
    """Readies a slot for the next partition."""
    line, tails = shaped(convolver.line, (2, 2, WIDTH)), shaped(convolver.tails, (2, 2, 2, WIDTH))
    newest = -convolver.filled[0] % line.shape[1]
    for group in range(len(line)):
        real_0 = imaginary_0 = real_1 = imaginary_1 = spread(0)
        place = newest
        for age in range(convolver.lengths[slot]):
            for microphone in range(2):
                real, imaginary = load(line, (group, place, microphone, 0)), load(line, (group, place, microphone, 1))
                a = load(tails, (slot, group, age, 0, microphone, 0))
                b = load(tails, (slot, group, age, 0, microphone, 1))
                real_0 += real * a - imaginary * b
                imaginary_0 += real * b + imaginary * a
                a = load(tails, (slot, group, age, 1, microphone, 0))
                b = load(tails, (slot, group, age, 1, microphone, 1))
                real_1 += real * a - imaginary * b
                imaginary_1 += real * b + imaginary * a
            place = place + 1 if place + 1 < line.shape[1] else 0
        store(convolver.sums, (slot, 0, group, 0), real_0)
        store(convolver.sums, (slot, 0, group, 1), imaginary_0)
        store(convolver.sums, (slot, 1, group, 0), real_1)
        store(convolver.sums, (slot, 1, group, 1), imaginary_1)
